"""`non_blocking` copies between host and device. Waiting for one would hide its races, so it is judged later.

A copy stays under way until the program next uses the device, or reads what the copy brings.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import torch

from ..calls import is_plain, storage_key
from ..compare import check
from ..compare.call import Call
from ..compare.finding import finding
from ..compare.memory import Inputs, bytes_of, dense, flat_view, same_layout_copy, span, with_spare_targets
from ..compare.tolerance import Override
from ..devices import synchronize
from ..protocol.events import READ_TOO_SOON, FindingData, Site
from .early_read import UNFINISHED, EarlyRead
from .record import Record

_LARGEST_BYTES = 16 << 20
_MOST_UNDER_WAY = 64
_OVERTAKEN = "copies what its source holds later, and not what it held at the call"
_FREED = "reads its source after that has been freed"
_PINNED = "had not read its pinned source when the program overwrote that"


def _source_of(call: Call) -> torch.Tensor:
    return call.named["src" if call.schema.name == "copy" else "self"]


def is_unwaited_copy(call: Call) -> bool:
    if call.schema.name not in ("copy", "_to_copy") or not call.named.get("non_blocking"):
        return False
    source = _source_of(call)
    target = call.written[0].device if call.written else call.named.get("device")
    if target is None or not torch.is_tensor(source) or source.is_cpu == (target.type == "cpu"):
        return False
    return all(is_plain(t) and 0 < t.untyped_storage().nbytes() <= _LARGEST_BYTES for t in call.tensors)


@dataclass
class _Copy:
    call: Call
    """With a copy of its source, since the program is free to change or drop the real one."""
    site: Site
    result: torch.Tensor
    source_key: int
    stream: Any
    is_pinned: bool
    source_was_written: bool = False

    @property
    def is_download(self) -> bool:
        return bool(self.result.is_cpu)


class UnwaitedCopies:
    def __init__(self, record: Record, override: Override, *, races_all: bool) -> None:
        self._record, self._override, self._races_all = record, override, races_all
        self.under_way: list[_Copy] = []
        self._finished_by_us: list[_Copy] = []
        """Downloads that only our own wait has finished."""

    @property
    def are_of_interest(self) -> bool:
        return bool(self.under_way or self._finished_by_us)

    def start(self, call: Call) -> check.Ran:
        """Run a copy that `record` has been told of."""
        source = _source_of(call)
        with self._record.own_work():
            before = same_layout_copy(source)
        try:
            returned = call.run()
        except Exception as error:
            return check.Ran(error=error)
        twin = call.map(lambda _, value: _held(before if value is source else value))
        is_pinned = source.is_cpu and source.is_pinned()
        result = twin.written[0] if twin.written else returned.detach()
        self.under_way.append(
            _Copy(twin, self._record.site, result, storage_key(source), _stream(call), is_pinned)
        )
        return check.Ran(returned)

    def before(self, call: Call) -> None:
        """Judge the copies that this call depends on, or that watching it would finish."""
        is_copy = is_unwaited_copy(call)
        written = {storage_key(tensor) for tensor in call.written if is_plain(tensor)}
        for copy in self.under_way:
            copy.source_was_written |= copy.source_key in written
        if call.backend == "cpu":
            self.before_host_reads(call.tensors)
        follows_another = any(self._reaching(call.tensors, is_download) for is_download in (True, False))
        is_full = len(self.under_way) >= _MOST_UNDER_WAY
        if call.backend != "cpu" and (not is_copy or follows_another or is_full):
            self.finish(call)
        for copy in [copy for copy in self._finished_by_us if copy.source_key in written]:
            self._finished_by_us = [other for other in self._finished_by_us if other is not copy]
            self._report(copy, _when_raced(copy.call, self._override))

    def before_host_reads(self, tensors: list[torch.Tensor]) -> None:
        reaching = self._reaching(tensors, True)
        if not reaching:
            return
        early = [bytes_of(dense(tensor)) for tensor, _ in reaching]
        self.finish()
        for (tensor, copy), seen in zip(reaching, early):
            if bytes_of(dense(tensor)) != seen:
                self._report(copy, finding("unwaited", READ_TOO_SOON))

    def program_waited(self) -> None:
        self._finished_by_us = []

    def finish(self, call: Call | None = None) -> None:
        """Wait for the copies and judge them. `call` is the device's next op."""
        if not self.under_way:
            return
        self._record.comparing()
        read = [value for value in call.read if torch.is_tensor(value)] if call else []
        early_reads = [
            (EarlyRead([tensor]), copy)
            for tensor, copy in self._reaching(read, False)
            if copy.stream == _stream(copy.call)
        ]
        copies, self.under_way = self.under_way, []
        early = [bytes_of(copy.result) if copy.is_download else None for copy in copies]
        synchronize(copies[0].call.device_name)
        for early_read, copy in early_reads:
            self._report(copy, finding("race", UNFINISHED) if early_read.was_unfinished() else None)
        for copy, seen in zip(copies, early):
            if seen is not None and seen != bytes_of(copy.result):
                self._finished_by_us = [*self._finished_by_us[-_MOST_UNDER_WAY:], copy]
                self._record.copy_unfinished(copy.site)
            self._record.compared()
            if _fault_in(copy.call, copy.result, self._override):
                self._report(copy, self._explained(copy))
            elif self._races_all:
                self._report(copy, race_in(copy.call, self._override))

    def _reaching(self, tensors: list[torch.Tensor], is_download: bool) -> list[tuple[torch.Tensor, _Copy]]:
        return [
            (tensor, copy)
            for copy in self.under_way
            for tensor in filter(is_plain, tensors)
            if copy.is_download == is_download and _overlap(tensor, copy.result)
        ]

    def _explained(self, copy: _Copy) -> FindingData | None:
        """None if the copy does not go wrong again: code that we cannot see may have written there."""
        spare = with_spare_targets(copy.call)
        if found := _fault_in(spare, check.run_on_device(spare).returned, self._override):
            return found
        if copy.is_pinned and copy.source_was_written:
            return finding("unwaited", _PINNED)
        return race_in(copy.call, self._override)

    def _report(self, copy: _Copy, found: FindingData | None) -> None:
        if found is not None:
            self._record.found(found, copy.site)


def race_in(call: Call, override: Override) -> FindingData | None:
    """Make a copy again in the ways in which a late one goes wrong."""
    return _when_raced(call, override) or _when_freed(call, override)


def _when_raced(call: Call, override: Override) -> FindingData | None:
    """Make the copy again, and at once overwrite its source and start another."""
    kept = _source_of(call)
    with contextlib.suppress(RuntimeError):
        source, spare = same_layout_copy(kept), with_spare_targets(call)
        first = spare.map(lambda _, value: source if value is kept else value)
        second = with_spare_targets(first)
        result = first.run()
        flat_view(source).bitwise_not_()
        second.run()
        synchronize(spare.device_name)
        if _fault_in(spare, result, override):
            return finding("race", _OVERTAKEN)
    return None


def _when_freed(call: Call, override: Override) -> FindingData | None:
    """Make the copy again from a source that nothing else holds, and at once reuse its memory."""
    kept = _source_of(call)
    with contextlib.suppress(RuntimeError):
        spare = with_spare_targets(call)
        result = spare.map(lambda _, value: same_layout_copy(kept) if value is kept else value).run()
        flat_view(same_layout_copy(kept)).bitwise_not_()
        synchronize(spare.device_name)
        if _fault_in(spare, result, override):
            return finding("race", _FREED)
    return None


def _fault_in(call: Call, result: torch.Tensor | None, override: Override) -> FindingData | None:
    inputs = check.read_inputs(call)
    if result is None or not isinstance(inputs, Inputs):
        return None
    return check.judge(call, inputs, check.Ran(result), override).finding


def _held(value: Any) -> Any:
    """The program may give its own tensor object other data."""
    return value.detach() if torch.is_tensor(value) else value


def _stream(call: Call) -> Any:
    return torch.cuda.current_stream(call.device) if call.backend == "cuda" else None


def _overlap(one: torch.Tensor, other: torch.Tensor) -> bool:
    (start, end), (other_start, other_end) = span(one), span(other)
    return storage_key(one) == storage_key(other) and start < other_end and other_start < end
