"""Read tensors without trusting the device with strides: storage is copied flat, and viewed on the host."""

from __future__ import annotations

import math
from typing import Any, Iterable, NamedTuple

import torch

from ..calls import is_plain, memory_of, storage_key, view_on, with_bits
from .call import Call

MARGIN = 4 << 20
"""Bytes read on each side of a view. So a small storage is read whole, and a stray write nearby is seen."""
HELD_BYTES = 64 << 20
"""Up to this size all of a call's inputs are copied first. Beyond it, the small and the written ones."""
SMALL_BYTES = 1 << 20
_ALIGNMENT = 16
_STRETCH_BYTES = 4 << 20
_FRESH_BYTES = 32 << 20
"""From this size on, `malloc` never reuses memory."""


class ReadError(Exception):
    """The device failed to copy memory to the host. The cause is its own exception."""


class Window(NamedTuple):
    """A host copy of a stretch of a storage."""

    start: int
    flat: torch.Tensor

    def view(self, tensor: torch.Tensor) -> torch.Tensor:
        """What `tensor` shows of this copy, with the same strides."""
        if not tensor.numel():
            return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
        offset = tensor.storage_offset() - self.start // tensor.element_size()
        twin = view_on(self.flat.untyped_storage(), tensor.dtype, offset, tensor.shape, tensor.stride())
        return with_bits(twin, tensor.is_conj(), tensor.is_neg())


def span(tensor: torch.Tensor) -> tuple[int, int]:
    """The first byte of its storage that a tensor shows, and one past the last."""
    size, first = tensor.element_size(), tensor.storage_offset()
    if not tensor.numel():
        return 0, 0
    last = first + sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride()))
    return first * size, (last + 1) * size


def weight(tensors: Iterable[torch.Tensor]) -> int:
    """The bytes that dense copies would take."""
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def read_bytes(tensor: torch.Tensor, start: int, end: int) -> torch.Tensor:
    """A host copy of part of a tensor's storage."""
    if end <= start:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    flat = view_on(tensor.untyped_storage(), torch.uint8, start, (end - start,), (1,))
    try:
        if flat.is_cpu:
            return flat.clone()
        if end - start < _FRESH_BYTES:
            return flat.cpu()
        # All cores then take the page faults, which cost ten times as much as the copy.
        return torch.zeros(end - start, dtype=torch.uint8, device="cpu").copy_(flat)
    except Exception as error:
        raise ReadError from error


def flat_view(tensor: torch.Tensor) -> torch.Tensor:
    """The bytes of its storage from a tensor's first element to its last."""
    start, end = span(tensor)
    return view_on(tensor.untyped_storage(), torch.uint8, start, (end - start,), (1,))


def bytes_of(tensor: torch.Tensor) -> bytes:
    """What `flat_view` holds now."""
    flat = read_bytes(tensor, *span(tensor))
    return memory_of(flat).tobytes()


def read_window(tensors: list[torch.Tensor], margin: int = MARGIN) -> Window:
    """Copy what some tensors on one storage show of it."""
    size = tensors[0].untyped_storage().nbytes()
    spans = [span(tensor) for tensor in tensors]
    start, end = min(first for first, _ in spans), max(last for _, last in spans)
    if end > size:
        raise ValueError("a tensor reaches beyond its storage")
    start = max(0, start - margin) // _ALIGNMENT * _ALIGNMENT
    return Window(start, read_bytes(tensors[0], start, min(size, end + margin)))


def _window_to_read(tensors: list[torch.Tensor]) -> Window:
    """A large storage on the CPU that nothing writes needs no copy."""
    storage = tensors[0].untyped_storage()
    if tensors[0].is_cpu and storage.nbytes() > SMALL_BYTES:
        return Window(0, view_on(storage, torch.uint8, 0, (storage.nbytes(),), (1,)))
    return read_window(tensors)


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor's present values, with its strides. Not to be written: it may be the tensor itself."""
    return tensor if tensor.device.type == "cpu" else read_window([tensor], margin=0).view(tensor)


def gathered(tensor: torch.Tensor) -> torch.Tensor:
    """As `on_host`, but elements that lie far apart are read a stretch at a time, and made dense."""
    start, end = span(tensor)
    if end - start <= max(_STRETCH_BYTES, 2 * weight([tensor])):
        return on_host(tensor)
    dim = max(range(tensor.dim()), key=lambda dim: (tensor.shape[dim] - 1) * tensor.stride(dim))
    first, last = span(tensor.narrow(dim, 0, 1))
    step = math.ceil(max(_STRETCH_BYTES, last - first) / (tensor.stride(dim) * tensor.element_size()))
    return torch.cat([dense(on_host(stretch)) for stretch in tensor.split(step, dim)], dim)


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """A row-major copy. Unlike `contiguous`, this also resets the strides of dimensions of size 1."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)


def same_layout_copy(tensor: torch.Tensor) -> torch.Tensor:
    """On the same device, with the gaps and the offset that `clone` would drop."""
    storage = tensor.untyped_storage()
    spare = view_on(storage, torch.uint8, 0, (storage.nbytes(),), (1,)).clone().untyped_storage()
    copy = view_on(spare, tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride())
    return with_bits(copy, tensor.is_conj(), tensor.is_neg())


def with_spare_targets(call: Call) -> Call:
    """The call with copies in place of the tensors that it writes, so that running it changes nothing."""

    def spare(name: str, value: Any) -> Any:
        return same_layout_copy(value) if name in call.schema.written and torch.is_tensor(value) else value

    return call.map(spare)


def by_storage(call: Call) -> dict[int, list[torch.Tensor]]:
    """A call's tensors on each storage, in the order of a description's storages."""
    sharing: dict[int, list[torch.Tensor]] = {}
    for tensor in filter(is_plain, call.tensors):
        sharing.setdefault(storage_key(tensor), []).append(tensor)
    return sharing


class Inputs:
    """A call's tensors as they were before it ran. Without `holds`, none is copied yet."""

    def __init__(self, call: Call, *, holds: bool = True) -> None:
        self.sharing = by_storage(call) if holds else {}
        written = set(map(storage_key, call.written)) if holds else ()
        all_fit = holds and weight(call.tensors) <= HELD_BYTES
        self.windows = {
            key: read_window(tensors) if key in written else _window_to_read(tensors)
            for key, tensors in self.sharing.items()
            if all_fit or key in written or weight(tensors) <= SMALL_BYTES
        }
        self.twins = {
            id(tensor): window.view(tensor)
            for key, window in self.windows.items()
            for tensor in self.sharing[key]
        }
        self.random_state: torch.Tensor | None = None
        """Of the device's generator, for attention with dropout."""

    def twin(self, tensor: torch.Tensor) -> torch.Tensor:
        """A host tensor with an input's earlier values and strides. Not to be written."""
        held = self.twins.get(id(tensor))
        return on_host(tensor) if held is None else held
