"""What usually makes a program slow on a device: ops that run on the CPU instead, and ops that wait."""

from __future__ import annotations

import collections
import contextlib
import re
import warnings
from typing import Any, Iterator

import torch

from ..compare.call import Call
from ..protocol.channel import Channel
from ..protocol.events import FALLS_BACK, FellBack, FrameData, Waited

_MOST_PLACES = 1000
_MOST_TOLD = 10
_TELL_EVERY = 16
_MASKS = (torch.bool, torch.uint8)


def makes_host_wait(call: Call) -> bool:
    """Whether the op brings a value to the host, or needs one there to know the shape of its result."""
    schema, named = call.schema, call.named
    if call.backend == "cpu":
        return False
    if schema.name in ("copy", "_to_copy"):
        target = call.written[0].device if call.written else named.get("device")
        return target is not None and target.type == "cpu" and not named.get("non_blocking")
    if schema.name == "index":
        return any(index is not None and index.dtype in _MASKS for index in named["indices"])
    if schema.name == "_linalg_check_errors":
        return True
    is_by_values = not schema.tags.isdisjoint(("data_dependent_output", "dynamic_output_shape"))
    return is_by_values and named.get("output_size") is None


class Slowness:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._waits: collections.Counter[tuple[str, str, int]] = collections.Counter()
        self._total = 0
        self._filter: Any = ("ignore", _FallbackListener(channel), Warning, None, 0)

    def waited(self, call: Call, frame: FrameData | None) -> None:
        key = (str(call.op), frame["file"], frame["line"]) if frame else (str(call.op), "", 0)
        if key in self._waits or len(self._waits) < _MOST_PLACES:
            self._waits[key] += 1
        self._total += 1
        if not self._total % _TELL_EVERY:  # the process may be stopped at any moment
            self.tell()

    def tell(self) -> None:
        if self._total:
            most = [(*key, count) for key, count in self._waits.most_common(_MOST_TOLD)]
            self._channel.hold("waits", Waited(self._total, most))

    @contextlib.contextmanager
    def hearing_of_fallbacks(self) -> Iterator[None]:
        """Around an op on MPS. Else PyTorch warns only of the first op in a process that falls back."""
        filters: Any = warnings.filters
        if filters[:1] != [self._filter]:
            filters[:] = [self._filter, *(each for each in filters if each != self._filter)]
        was_on = torch.is_warn_always_enabled()
        torch.set_warn_always(True)
        try:
            yield
        finally:
            torch.set_warn_always(was_on)


class _FallbackListener:
    """Stands for a filter's pattern, and matches nothing. So it hears even what the program silences.

    Catching warnings around the op would not do: torch holds them until the program's own call returns.
    """

    pattern = "(?!)"

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._heard: set[str] = set()

    def match(self, text: str) -> None:
        if (found := FALLS_BACK.search(text)) and found[0] not in self._heard:
            self._heard.add(found[0])
            self._channel.send(FellBack(found[1] or found[2]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Some libraries send the filters to their workers."""
        return re.compile, (self.pattern,)
