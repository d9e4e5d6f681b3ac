"""Find the op behind a leak: in one more repetition, each op is run many times on the spot."""

from __future__ import annotations

import contextlib
import time
from typing import Any, Callable, Hashable

from ..calls import describe_call, is_plain
from ..compare import check
from ..compare.call import Call
from ..compare.finding import finding
from ..compare.memory import with_spare_targets
from ..context import Context
from ..memory_use import device_bytes, process_bytes, return_free_memory
from ..protocol.events import FindingData
from ..protocol.growth import LEAST_PROCESS_BYTES, LEAST_READINGS, steady_growth
from .hooks import watch_with
from .record import Described
from .watcher import Watcher

MOST_RUNS = 2000
CPU_SECONDS_FOR_AN_OP = 0.2
CPU_SECONDS = 10.0
MOST_GROWTH = 64 << 20


def look_for_leaking_ops(context: Context, repeat: Callable[[], None]) -> None:
    finish = watch_with(_LeakFinder(context))
    try:
        repeat()
    finally:
        finish()


class _LeakFinder(Watcher):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tried: set[Hashable] = set()
        self._deadline = time.process_time() + CPU_SECONDS

    def run(self, call: Call) -> Any:
        self.model.notice(call)
        place = self.model.place_of(call)
        forms = frozenset((t.dtype, is_plain(t) and t.is_contiguous()) for t in call.tensors)
        is_new = (call.op, place["line"], forms) not in self._tried and time.process_time() < self._deadline
        if is_new and check.has_reference(call) and check.has_values(call) and not call.schema.is_view:
            self._tried.add((call.op, place["line"], forms))
            with self.lock, contextlib.suppress(RuntimeError):
                if found := leak_in(call):
                    described = describe_call(call.op, call.args, call.kwargs)
                    self.record.about_to_run(Described(described), place)
                    self.record.found(found)
                self.record.back_in_program()
        return call.run()


def leak_in(call: Call) -> FindingData | None:
    """Run the call many times on spare tensors, and see whether memory keeps growing."""
    spare = with_spare_targets(call)
    return_free_memory()
    process: list[int] = []
    device: list[int] = []
    deadline = time.process_time() + CPU_SECONDS_FOR_AN_OP
    while len(process) < MOST_RUNS:
        check.run_on_device(spare)
        process.append(process_bytes() or 0)
        device.append(device_bytes(call.backend) or 0)
        growth = max(process[-1] - process[0], device[-1] - device[0])
        if len(process) >= LEAST_READINGS and (growth > MOST_GROWTH or time.process_time() > deadline):
            break
    leaked = round(steady_growth(device, 1) or steady_growth(process, LEAST_PROCESS_BYTES))
    return finding("leak", f"leaks {leaked:,} bytes a call", count=leaked) if leaked else None
