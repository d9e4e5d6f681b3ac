"""Tensors that an op was not given. A kernel that writes past its own memory hits one of those."""

from __future__ import annotations

import collections
import threading

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ..calls import is_plain, storage_key, view_on
from ..compare.call import Call
from ..compare.finding import finding
from ..compare.memory import ReadError, bytes_of
from ..devices import synchronize
from ..protocol.events import FindingData

MOST_WATCHED = 8
LARGEST_BYTES = 256 << 10


class OtherTensors:
    """The small storages on the device that were used last."""

    def __init__(self) -> None:
        self._recent: collections.OrderedDict[int, StorageWeakRef] = collections.OrderedDict()

    def remember(self, tensors: list[torch.Tensor]) -> None:
        for key in [key for key, weak in self._recent.items() if weak.expired()]:
            del self._recent[key]
        for tensor in tensors[:MOST_WATCHED]:
            if (
                is_plain(tensor)
                and not tensor.is_cpu
                and 0 < tensor.untyped_storage().nbytes() <= LARGEST_BYTES
            ):
                self._recent[storage_key(tensor)] = StorageWeakRef(tensor.untyped_storage())
                self._recent.move_to_end(storage_key(tensor))
        while len(self._recent) > MOST_WATCHED:
            self._recent.popitem(last=False)

    def read(self, call: Call) -> list[tuple[torch.Tensor, bytes]]:
        """Each storage that the call has no business with, and what it holds."""
        if threading.active_count() > 1:  # another thread's work need not pass through the watcher
            return []
        own = [tensor.untyped_storage() for tensor in call.tensors if is_plain(tensor)]
        live = (torch.UntypedStorage._new_with_weak_ptr(weak.cdata) for weak in self._recent.values())
        others = [each for each in live if each is not None and not any(_alias(each, used) for used in own)]
        if not others:
            return []
        synchronize(call.device_name)
        flats = [view_on(storage, torch.uint8, 0, (storage.nbytes(),), (1,)) for storage in others]
        try:
            return [(flat, bytes_of(flat)) for flat in flats]
        except ReadError:
            return []


def overwritten(before: list[tuple[torch.Tensor, bytes]]) -> FindingData | None:
    try:
        pairs = [(held, now) for flat, held in before if (now := bytes_of(flat)) != held]
    except ReadError:
        return None
    count = sum(old != new for held, now in pairs for old, new in zip(held, now))
    return (
        finding("outside", f"overwrites {count:,} bytes of a tensor that it was not given") if count else None
    )


def _alias(one: torch.UntypedStorage, other: torch.UntypedStorage) -> bool:
    """Two storages can show one memory, as they do after DLPack."""
    start, other_start = one.data_ptr(), other.data_ptr()
    return bool(start < other_start + other.nbytes() and other_start < start + one.nbytes())
