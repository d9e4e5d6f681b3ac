"""Try the usual ways round a failure, and keep the first with which the repro passes."""

import time
from collections.abc import Iterator
from itertools import chain, islice

from msgspec import structs

from mpsrepro.data.outcome import Op, Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Trial
from mpsrepro.diagnosis.line_edits import Edit, EditableStatement
from mpsrepro.diagnosis.result import Workaround
from mpsrepro.probe.protocol.layouts import view_of
from mpsrepro.reduce.lab import Lab
from mpsrepro.trial.verdict.watched import was_watched

FALLBACK = "PYTORCH_ENABLE_MPS_FALLBACK"
_MOST_EDITS_OF_A_KIND = 4
_SECONDS_FOR_ALL = 20.0
"""Each try runs the whole program, while the user waits for a verdict that is known already."""


def find_workaround(lab: Lab, repro: Repro, failure: Outcome) -> Workaround | None:
    """The tries are watched, so that one which only trades the failure for wrong values is not offered."""
    deadline = time.monotonic() + _SECONDS_FOR_ALL
    for workaround, trial in chain(_fallback(lab, repro, failure), _edits(lab, repro, failure)):
        outcome = lab.run(trial)
        if outcome.verdict == "pass" and (was_watched(outcome) or not was_watched(failure)):
            return workaround
        if time.monotonic() > deadline:
            break
    return None


def _fallback(lab: Lab, repro: Repro, failure: Outcome) -> Iterator[tuple[Workaround, Trial]]:
    if failure.family == "not-implemented" and failure.settings.get(FALLBACK) != "1":
        advice = "Let missing kernels run on the CPU, by setting this before Python starts"
        workaround = Workaround(kind="fallback", advice=advice, code=f"{FALLBACK}=1")
        yield workaround, lab.trial(repro, env=lab.options.env | {FALLBACK: "1"})


def _edits(lab: Lab, repro: Repro, failure: Outcome) -> Iterator[tuple[Workaround, Trial]]:
    line = failure.findings[0].line if failure.op and failure.findings else failure.line
    statement = EditableStatement.at(repro.source, line) if line else None
    if statement is None:
        return
    for method in _methods(failure):
        edits: Iterator[Edit] = statement.with_method(method, short_name(failure.op) if failure.op else "")
        if failure.family == "float64":
            edits = chain(statement.in_single_precision(), edits)
        for edit in islice(edits, _MOST_EDITS_OF_A_KIND):
            if method == "contiguous":
                advice = f"Make a contiguous copy at line {line}"
                workaround = Workaround(kind="contiguous", advice=advice, code=edit.statement)
            else:
                workaround = Workaround(kind="cast", advice=f"Cast at line {line}", code=edit.statement)
            yield workaround, lab.trial(structs.replace(repro, source=edit.source))


def _methods(failure: Outcome) -> Iterator[str]:
    inputs = failure.op.inputs if failure.op else ()
    traits = {
        trait
        for each in inputs
        if each.stride is not None
        for trait in view_of(each.shape, each.stride, each.offset or 0).traits
    }
    if traits:
        yield "contiguous"
    if failure.family == "float64" or any(each.dtype not in ("float32", "complex64") for each in inputs):
        yield "float"


def short_name(op: Op) -> str:
    """`aten._softmax.default` is `softmax`."""
    namespace, *names = op.name.replace("::", ".").split(".")
    return (names[0] if names else namespace).strip("_")
