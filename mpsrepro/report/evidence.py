"""What a report rests on, and the choice of its script."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.diagnosis.history import History
from mpsrepro.diagnosis.result import Diagnosis
from mpsrepro.failure.same import same_failure
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.pipeline import reduce_op, reduce_repro
from mpsrepro.reduce.result import NotReduced, Reduction
from mpsrepro.report.privacy import Redactor
from mpsrepro.report.script import ScriptChecker, ShownScript
from mpsrepro.sweep.result import Sweep
from mpsrepro.trial.verdict.watched import found_by_watching


class Evidence(Struct, frozen=True, kw_only=True):
    failure: Outcome
    """Of the repro as it was given, with its runs counted."""
    shown: ShownScript
    diagnosis: Diagnosis
    history: History
    tried_newest_nightly: bool
    sweep: Sweep | None
    test: str | None = None
    environment: str | None = None
    """What `collect_env` says on the build that failed."""


def choose_script(
    lab: Lab, repro: Repro, failure: Outcome, redactor: Redactor, stored: Reduction | None, *, reduce: bool
) -> ShownScript | None:
    """The first that fails under plain `python` by itself, or else the nearest to that."""
    checker = ScriptChecker(lab, repro, failure, redactor)
    stored = stored if stored and _is_of(stored, failure) else None

    def candidates() -> Iterator[ShownScript | None]:
        if reduce and stored:
            yield checker.reduced(stored)
        if reduce:
            with suppress(NotReduced):
                yield checker.reduced(reduce_repro(lab, repro, failure))
        original = checker.original()
        # What an earlier `reduce` found of the conditions holds for the whole script too.
        if original and stored and original.kind != "reduced":
            original = structs.replace(original, reduction=stored)
        yield original
        if not reduce and found_by_watching(failure) and (reduction := reduce_op(lab, failure)):
            yield checker.reduced(reduction)  # the program's own tensors were too large to paste

    lesser = []
    for shown in filter(None, candidates()):
        if shown.stands_alone and not found_by_watching(shown.outcome):
            return shown
        lesser.append(shown)
    return min(lesser, key=_shortcomings) if lesser else checker.as_given()


def _is_of(reduction: Reduction, failure: Outcome) -> bool:
    was_here = (reduction.outcome.build, reduction.outcome.machine) == (failure.build, failure.machine)
    return was_here and same_failure(failure, reduction.outcome, same_source=False)


def _shortcomings(shown: ShownScript) -> tuple[bool, bool]:
    return found_by_watching(shown.outcome), not shown.stands_alone
