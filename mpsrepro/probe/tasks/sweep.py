"""Run a sweep's cases on the device."""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from typing import Any, Callable, Iterator, NoReturn

import torch

from ..compare import check
from ..compare.call import Call
from ..compare.finding import describe_error, raised
from ..compare.traits import STRIDES_MATTER
from ..context import Context
from ..devices import check_addition, synchronize
from ..protocol import axes
from ..protocol.axes import Case, Change
from ..protocol.events import FindingData
from ..protocol.tasks import (
    AboutItem,
    CaseFailed,
    CaseNotRun,
    CaseRan,
    CaseWrote,
    RepeatCase,
    SweepCases,
    WatchCases,
)
from ..sweep.cases import CaseMaker, Invalid, ValidCase
from ..watch.leaking import leak_in
from ..watch.mode import Mode
from ..watch.unwaited_copies import is_unwaited_copy, race_in
from ..watch.watcher import Watcher
from .batch import Worklist
from .leak import repeat_for_leaks

_MOST_SAID = 1 << 14
_MOST_ON_CPU = 0.1
"""Of a case's time limit. Judging it takes several times as long as running it."""
_DRAWN_OFTEN = ("contiguous", "transposed", *axes.RANKS, axes.ARGUMENT)
"""The columns in which a random op is drawn from a hundred times more."""
_GARBAGE_ELEMENTS = 1 << 22
"""Enough for a caching allocator's pool of large blocks."""


def run_cases(context: Context, task: SweepCases | WatchCases | RepeatCase) -> None:
    warnings.simplefilter("ignore")
    torch.default_generator.manual_seed(0)
    if "OMP_NUM_THREADS" not in os.environ:  # beside other trials, waking threads costs more than these ops
        torch.set_num_threads(1)
    maker, cases = CaseMaker(task.samples), list(map(_from_json, task.cases))
    with torch.autograd.set_multithreading_enabled(False):
        if isinstance(task, RepeatCase):
            valid = maker.valid_case(cases[0])
            repeat_for_leaks(context, lambda: _run_to_its_end(valid, context.device))
            return
        _leave_garbage(context.device)
        if isinstance(task, WatchCases):
            _watch(Watcher(context, listen=task.listen, is_exhaustive=True), maker, cases, context.device)
        else:
            _CaseWatcher(context, maker, Worklist(context.channel, task.seconds)).try_all(cases)


def _from_json(fields: Any) -> Case:
    case = Case(*fields)
    return case._replace(changes=tuple(Change(*each) for each in case.changes))


def _leave_garbage(device: str) -> None:
    """A fresh process gets zeroed memory, which would hide a kernel that reads more than it was given."""
    if device != "cpu":
        torch.full((_GARBAGE_ELEMENTS,), 1e4).to(device)


def _still_works(device: str) -> bool:
    """After an error of its own, a device may refuse all work, and the next cases would be blamed."""
    try:
        check_addition(device)
    except Exception:
        return False
    return True


def _run_to_its_end(valid: ValidCase, device: str) -> None:
    valid.on(device)()
    synchronize(device)


def _watch(watcher: Watcher, maker: CaseMaker, cases: list[Case], device: str) -> None:
    """The cases before the last are there for what they leave behind."""
    mode = Mode(watcher)
    for case in cases:
        with contextlib.nullcontext() if case is cases[-1] else contextlib.suppress(Exception):
            run = maker.valid_case(case).on(device)
            with mode.active():
                run()
    watcher.finish()


class _Decided(Exception):
    """Ends a case whose result is known. What would follow rests on a call that went wrong."""


class _CaseWatcher(Watcher):
    """Compares every op that a case runs, and keeps nothing."""

    def __init__(self, context: Context, maker: CaseMaker, worklist: Worklist) -> None:
        super().__init__(context)
        self._maker, self._worklist, self._mode = maker, worklist, Mode(self)
        self._op, self._must_refuse, self._has_raised, self._column = "", False, False, ""
        self._result: AboutItem | None = None

    def try_all(self, cases: list[Case]) -> None:
        channel = self._context.channel
        with self._overhearing() as said:
            for case in self._worklist.each(cases):
                result, text = self._try(case), said()
                if result:
                    channel.send(result)
                if result and text:
                    channel.send(CaseWrote(result.index, self._op, text))
                if self._has_raised and not _still_works(self._context.device):
                    self._worklist.must_stop = True

    def _try(self, case: Case) -> AboutItem | None:
        """None for a case that is refused on the CPU too. No other exception goes untold."""
        index, began = self._worklist.index, time.process_time()
        self._has_raised = False
        self._worklist.doing("reference")
        try:
            valid = self._maker.valid_case(case)
        except Invalid:
            return None
        except Exception as error:
            return CaseNotRun(index, True, *describe_error(error))
        if time.process_time() - began > _MOST_ON_CPU * self._worklist.seconds:
            return CaseNotRun(index, True, "TimeoutError", "on the CPU it is too slow to tell from a hang")
        self._worklist.doing("inputs")
        self._result, self._must_refuse = CaseRan(index, was_compared=False), valid.must_refuse
        self._column = case.column
        try:
            run = valid.on(self._context.device)
            with self._mode.active():
                run()
        except _Decided:
            pass
        except Exception as error:
            self._has_raised = True
            if valid.must_refuse:
                return None
            return CaseNotRun(index, False, *describe_error(error))
        return self._result

    def run(self, call: Call) -> Any:
        self._op, index = str(call.op), self._worklist.index
        unless = None if check.has_values(call) else "gives no values"
        ran, judged = check.check_call(
            call,
            self.override,
            unless=unless,
            thorough=self._column in _DRAWN_OFTEN,
            doing=lambda phase: self._worklist.doing(phase, self._op),
        )
        self._has_raised, self._worklist.must_stop = ran.error is not None, ran.late
        if self._must_refuse and ran.error is not None:
            self._decide(None)
        if judged.finding is not None:
            self._fail(judged.finding)
        if ran.error is not None:
            is_like_a_view = call.schema.is_view or call.schema.name in STRIDES_MATTER
            if call.backend == "cpu" and not is_like_a_view:  # the contiguous call was accepted
                self._fail(raised(ran.error, late=False))
            if judged.not_compared is not None and call.backend != "cpu":
                raise ran.error  # the CPU could not be asked
            self._decide(None)
        if is_unwaited_copy(call) and (found := race_in(call, self.override)):
            self._fail(found)
        if self._column == axes.REPEATED and not (unless or call.schema.is_view) and (found := leak_in(call)):
            self._fail(found)
        if judged.not_compared is None:
            self._result = CaseRan(index, was_compared=True)
        return ran.returned

    def _fail(self, found: FindingData) -> NoReturn:
        exception, error = found.get("exception"), found.get("error", "")
        self._decide(CaseFailed(self._worklist.index, self._op, found["kind"], exception, error))

    def _decide(self, result: AboutItem | None) -> NoReturn:
        self._result = result
        raise _Decided

    @contextlib.contextmanager
    def _overhearing(self) -> Iterator[Callable[[], str]]:
        """Metal tells of some errors only on standard error, so each case's share is kept apart."""
        original = os.dup(2)
        with open(self._context.channel.attachment(axes.LAST_OUTPUT), "a+b", buffering=0) as heard:

            def said() -> str:
                text = os.pread(heard.fileno(), _MOST_SAID, 0)
                if text:
                    heard.truncate(0)
                return text.decode(errors="replace")

            os.dup2(heard.fileno(), 2)
            try:
                yield said
            finally:
                os.dup2(original, 2)
