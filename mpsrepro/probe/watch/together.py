"""A run in which threads run their ops at the same time. The usual watcher takes them one by one."""

from __future__ import annotations

import threading
from typing import Any

from ..calls import is_plain, storage_key
from ..compare import check
from ..compare.call import Call
from ..compare.finding import finding
from ..compare.reference import is_random
from .record import Record
from .watcher import Watcher

_PATIENCE = 0.05
"""Seconds for which an op waits for another thread to reach the same op."""
_MOST_WAITS_IN_VAIN = 40


class _Running:
    """A call from before its inputs are read until it has been judged."""

    def __init__(self, call: Call) -> None:
        self.used = {storage_key(tensor) for tensor in call.tensors if is_plain(tensor)}
        self.written = {storage_key(tensor) for tensor in call.written if is_plain(tensor)}
        self.had_company = False

    def conflicts_with(self, other: _Running) -> bool:
        return bool(self.written & other.used or other.written & self.used)


class TogetherWatcher(Watcher):
    """Calls that share written memory still take turns: that race would be the program's own."""

    def start_afresh(self) -> None:
        super().start_afresh()
        self._changed = threading.Condition(self.lock)
        self._running: list[_Running] = []
        self._idle_records, self._records = [self.record], 1
        self._awaited: Any = None
        self._waits_in_vain = 0

    def run(self, call: Call) -> Any:
        self.model.notice(call)
        if call.schema.is_view or not check.has_values(call) or not check.has_reference(call):
            return call.run()
        running = _Running(call)
        with self._changed:
            self._changed.wait_for(lambda: not any(map(running.conflicts_with, self._running)))
            for other in self._running:
                other.had_company = running.had_company = True
            self._running.append(running)
            record = self._take_record()
        try:
            return call.run() if call.backend == "cpu" else self._race(call, running, record)
        finally:
            with self._changed:
                record.back_in_program()
                self._idle_records.append(record)
                self._running.remove(running)
                self._changed.notify_all()

    def _race(self, call: Call, running: _Running, record: Record) -> Any:
        with self._changed:
            choice = self._sampler.choose(call)
            is_wanted = choice.extent != "nothing" and not is_random(call)
            inputs = check.read_inputs(call) if is_wanted else "was not sampled"
            self._wait_for_another_thread(call)
            record.about_to_run(choice.described, self.model.place_of(call))
        ran = check.run_on_device(call)
        with self._changed:
            record.comparing()
            judged = check.judge(call, inputs, ran, self.override)
            found = judged.finding
            if found is not None and ran.error is None and running.had_company:
                found = finding("race", f"{found['summary']} while another thread runs an op")
            if found is not None:
                record.found(found)
            if ran.error is not None:
                record.raised(ran.error)
            elif judged.not_compared is None:
                record.compared()
        return ran.outcome()

    def _wait_for_another_thread(self, call: Call) -> None:
        """Threads most often collide in one op's own state. One waits at a time, so the others catch up."""
        if self._awaited is call.op:
            self._awaited = None
            self._changed.notify_all()
        elif (
            self._awaited is None
            and self._waits_in_vain < _MOST_WAITS_IN_VAIN
            and threading.active_count() > 1
        ):
            self._awaited = call.op
            if not self._changed.wait_for(lambda: self._awaited is not call.op, _PATIENCE):
                self._awaited = None
                self._waits_in_vain += 1

    def _take_record(self) -> Record:
        """Each op that is running needs its own, since any of them may kill the process."""
        if self._idle_records:
            return self._idle_records.pop()
        self._records += 1
        return Record(self._context.channel, f"-{self._records}")
