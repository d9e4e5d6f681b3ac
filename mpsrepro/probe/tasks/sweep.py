"""Run many cases in one process. A slot always says what is going on, since any op may kill the process.

The payload has `samples`, `cases` and `seconds`, the limit for one case. With `watched`, the cases run as a
watched repro does, which saves the call that fails.
"""

from __future__ import annotations

import contextlib
import os
import signal
import warnings
from typing import Any, Callable, Iterator, NoReturn

import torch

from ..compare import check
from ..compare.call import Call
from ..compare.finding import Finding, finding, raised
from ..compare.traits import STRIDES_MATTER
from ..context import Context
from ..protocol import axes
from ..protocol.axes import Case
from ..sweep.cases import CaseMaker
from ..watch.mode import Mode
from ..watch.watcher import Watcher

_MOST_SAID = 1 << 14


def main(context: Context) -> None:
    warnings.simplefilter("ignore")
    torch.default_generator.manual_seed(0)
    if "OMP_NUM_THREADS" not in os.environ:  # beside other trials, waking threads costs more than these ops
        torch.set_num_threads(1)
    maker = CaseMaker(context.payload["samples"])
    cases = [Case(*fields) for fields in context.payload["cases"]]
    with torch.autograd.set_multithreading_enabled(False):
        if context.payload["watched"]:
            _watch(context, maker, cases)
        else:
            _CaseWatcher(context, maker).try_all(cases)


def _watch(context: Context, maker: CaseMaker, cases: list[Case]) -> None:
    """The cases before the last are there for what they leave behind."""
    mode = Mode(Watcher(context))
    for case in cases:
        with contextlib.nullcontext() if case is cases[-1] else contextlib.suppress(Exception):
            rehearsal = maker.rehearsal(case)
            run = rehearsal.on(context.device)
            with mode.active():
                run()
            if rehearsal.must_refuse:
                mode.watcher.record.found(finding("dtype", axes.TRUNCATES))


class _Stop(Exception):
    """The case has failed, and what would follow rests on a wrong result."""


class _CaseWatcher(Watcher):
    """Compares every op that a case runs, and keeps nothing."""

    def __init__(self, context: Context, maker: CaseMaker) -> None:
        super().__init__(context)
        self._context, self._maker, self._mode = context, maker, Mode(self)
        self._index, self._mark, self._op = 0, axes.PASSED, ""
        self._device_failed = self._must_refuse = False

    def try_all(self, cases: list[Case]) -> None:
        channel = self._context.channel
        with open(channel.attachment(axes.MARKS), "wb", buffering=0) as marks, self._overhearing() as said:
            for self._index, case in enumerate(cases):
                # SIGALRM ends the process even from within a kernel.
                signal.setitimer(signal.ITIMER_REAL, self._context.payload["seconds"])
                self._try(case)
                text = said()
                if text and self._mark != axes.INVALID:
                    channel.send("said", index=self._index, op=self._op, text=text)
                marks.write(bytes([self._mark]))
                if self._device_failed:  # it may refuse all further work
                    break
        signal.setitimer(signal.ITIMER_REAL, 0)
        channel.release("sweeping")

    def _try(self, case: Case) -> None:
        self._mark = axes.INVALID
        try:
            self._doing("rehearsal")
            rehearsal = self._maker.rehearsal(case)
            self._doing("inputs")
            run = rehearsal.on(self._context.device)
        except Exception:
            return
        self._mark, self._must_refuse = axes.NOT_COMPARED, rehearsal.must_refuse
        with contextlib.suppress(Exception), self._mode.active():
            run()

    def run(self, call: Call) -> Any:
        self._op = str(call.op)
        self._doing("comparing")
        inputs = check.read_inputs(call) if check.has_values(call) else "gives no values"
        self._doing("op")
        ran = check.run_on_device(call)
        if self._must_refuse:
            self._expect_refusal(ran)
        self._doing("comparing")
        judged = check.judge(call, inputs, ran, self.override)
        self._device_failed = ran.late
        if judged.finding is not None:
            self._fail(judged.finding)
        if ran.error is not None:
            is_like_a_view = call.schema.is_view or call.schema.name in STRIDES_MATTER
            if call.device.type == "cpu" and not is_like_a_view:  # the contiguous call was accepted
                self._fail(raised(ran.error, late=False))
            self._mark = axes.INVALID
            raise ran.error
        if judged.not_compared is None:
            self._mark = axes.PASSED
        return ran.returned

    def _expect_refusal(self, ran: check.Ran) -> NoReturn:
        if ran.error is None:
            self._fail({"kind": axes.TRUNCATES})
        self._mark = axes.INVALID
        raise ran.error

    def _fail(self, found: Finding) -> NoReturn:
        self._mark = axes.FAILED
        told = {name: found[name] for name in ("kind", "exception", "error") if name in found}
        self._context.channel.send("failed", index=self._index, op=self._op, **told)
        raise _Stop

    def _doing(self, phase: str) -> None:
        self._context.channel.hold("sweeping", "sweeping", index=self._index, phase=phase, op=self._op)

    @contextlib.contextmanager
    def _overhearing(self) -> Iterator[Callable[[], str]]:
        """Metal tells of some errors only on standard error, so each case's share is kept apart."""
        original = os.dup(2)
        with open(self._context.channel.attachment(axes.SAID), "a+b", buffering=0) as heard:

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
