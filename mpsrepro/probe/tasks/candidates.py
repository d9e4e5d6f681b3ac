"""Run a reduction's candidate scripts, and say of each how it ended, and in which op."""

from __future__ import annotations

import warnings
from typing import Any

import torch

from ..compare import check
from ..compare.call import Call
from ..compare.finding import describe_error
from ..compare.refusals import error_on_cpu
from ..context import Context
from ..devices import synchronize
from ..protocol.device_names import kind_of
from ..protocol.op_names import parse_op
from ..protocol.tasks import Candidate, CandidateTried, TryCandidates
from ..watch.mode import Mode
from ..watch.watcher import Watcher
from .batch import Worklist

_MISFITTING_SIZES = "An output with one or more elements was resized|Using a target size"


def try_candidates(context: Context, task: TryCandidates) -> None:
    worklist = Worklist(context.channel, task.seconds)
    watcher = _CandidateWatcher(context, worklist)
    for candidate in worklist.each(task.candidates):
        tried = watcher.try_out(candidate)
        context.channel.send(tried)
        if task.until and tried.finding == task.until and tried.exception:
            worklist.must_stop = True


class _CandidateWatcher(Watcher):
    """Compares every call of one op, and no other."""

    def __init__(self, context: Context, worklist: Worklist) -> None:
        super().__init__(context)
        self._worklist = worklist
        self._suspect, self._has_run_suspect = "", False
        self._tried = CandidateTried(0)
        self._refused: Call | None = None

    def try_out(self, candidate: Candidate) -> CandidateTried:
        self._suspect, self._has_run_suspect = parse_op(candidate["op"]).operation, False
        self._tried = tried = CandidateTried(self._worklist.index)
        self._refused = None
        self._worklist.doing("reference")
        with warnings.catch_warnings():
            warnings.filterwarnings("error", _MISFITTING_SIZES)
            if candidate["reference"] is not None and self._execute(candidate["reference"]):
                tried.reference_failed = True
                return tried
        self._worklist.doing("script")
        with torch.autograd.set_multithreading_enabled(False), Mode(self).active():
            if raised := self._execute(candidate["source"]):
                tried.exception, tried.error = raised
        try:
            synchronize(self._context.device)
        except Exception:  # it would be laid to the next candidate
            self._worklist.must_stop = True
        if self._refused and not raised and not isinstance(inputs := check.read_inputs(self._refused), str):
            self._worklist.doing("reference")
            tried.cpu_refusal = str(error_on_cpu(self._refused, inputs) or "")
        return tried

    def run(self, call: Call) -> Any:
        name, worklist = str(call.op), self._worklist
        is_on_device = call.backend == kind_of(self._context.device)
        is_suspect = is_on_device and parse_op(name).operation == self._suspect
        ran, judged = check.check_call(
            call,
            self.override,
            unless=None if is_suspect and not self._tried.finding else "is not in question",
            thorough=not self._has_run_suspect,
            doing=lambda phase: worklist.doing(phase, name if is_suspect and phase == "op" else None),
        )
        worklist.doing("script")
        self._has_run_suspect |= is_suspect
        if is_suspect and judged.finding and not self._tried.finding:
            self._tried.op, self._tried.finding = name, judged.finding["kind"]
        if ran.error is not None:
            self._tried.op, self._refused = (name, call) if is_suspect else (None, None)
            worklist.must_stop = ran.late  # after an error of its own, a device may refuse all work
            raise ran.error
        return ran.returned

    def _execute(self, source: str) -> tuple[str, str] | None:
        """The class and the text of what it raised, if anything."""
        try:
            exec(compile(source, "<candidate>", "exec"), {"__file__": self._context.script})
        except Exception as error:
            return describe_error(error)
        return None
