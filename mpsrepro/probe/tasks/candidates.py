"""Run many small scripts in one process, and say of each how it ended, and in which op.

Each is preceded by its reference, if it has one: a script on the CPU that must pass. A slot always holds
what is going on, since the process may die at any op. The controller then goes on in a new one.
"""

from __future__ import annotations

import time
import warnings
from typing import Any

import torch

from ..compare import check
from ..compare.call import Call
from ..compare.finding import describe_error
from ..context import Context
from ..devices import kind_of, synchronize
from ..watch.mode import Mode
from ..watch.watcher import Watcher

_MISFITTING_SIZES = "An output with one or more elements was resized|Using a target size"


def main(context: Context) -> None:
    watcher = _CandidateWatcher(context)
    wanted = context.payload["until"]
    for index, candidate in enumerate(context.payload["candidates"]):
        tried = watcher.try_out(index, **candidate)
        context.channel.send("tried", index=index, **tried)
        # After an error of its own, a device may refuse all further work.
        if watcher.device_failed or (wanted and tried["finding"] == wanted and tried["exception"]):
            break
    context.channel.release("trying")


class _CandidateWatcher(Watcher):
    """Compares every call of one op, and no other."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.device_failed = False
        self._context = context
        self._started = time.monotonic()
        self._index, self._began, self._suspect = 0, 0.0, ""
        self._seen: dict[str, Any] = {}

    def try_out(self, index: int, source: str, reference: str | None, op: str) -> dict[str, Any]:
        self._index, self._began, self._suspect = index, time.monotonic() - self._started, _family(op)
        self._seen = {"op": None, "finding": None, "exception": None}
        self._doing("reference")
        with warnings.catch_warnings():
            warnings.filterwarnings("error", _MISFITTING_SIZES)
            if reference is not None and self._execute(reference):
                return {**self._seen, "reference_failed": True}
        self._doing("script")
        with torch.autograd.set_multithreading_enabled(False), Mode(self).active():
            raised = self._execute(source)
        try:
            synchronize(self._context.device)
        except Exception:  # it would be laid to the next candidate
            self.device_failed = True
        return {**self._seen, **raised}

    def run(self, call: Call) -> Any:
        name = str(call.op)
        is_suspect = _family(name) == self._suspect and call.device.type == kind_of(self._context.device)
        self._doing("comparing")
        inputs = check.read_inputs(call) if is_suspect else "is another op"
        self._doing("op", name if is_suspect else None)
        ran = check.run_on_device(call)
        self._doing("comparing")
        finding = check.judge(call, inputs, ran, self.override).finding
        self._doing("script")
        if is_suspect and finding and not self._seen["finding"]:
            self._seen.update(op=name, finding=finding["kind"])
        if ran.error is not None:
            self._seen["op"] = name if is_suspect else None
            self.device_failed = ran.late
            raise ran.error
        return ran.returned

    def _execute(self, source: str) -> dict[str, str]:
        try:
            exec(compile(source, "<candidate>", "exec"), {"__file__": self._context.script})
        except Exception as error:
            return describe_error(error)
        return {}

    def _doing(self, phase: str, op: str | None = None) -> None:
        self._context.channel.hold(
            "trying", "trying", index=self._index, phase=phase, op=op, began=self._began
        )


def _family(op: str) -> str:
    """The same for an op's overloads, and its in-place form."""
    return ".".join(op.split(".")[:2]).rstrip("_")
