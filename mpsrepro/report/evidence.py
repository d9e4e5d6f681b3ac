"""What a report rests on, and the choice of its script."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.diagnosis.other_builds import History
from mpsrepro.diagnosis.result import Diagnosis
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.pipeline import reduce_op, reduce_repro
from mpsrepro.reduce.result import NotReduced, Reduction
from mpsrepro.report.exhibit import Exhibit, Exhibitor
from mpsrepro.report.privacy import Redactor
from mpsrepro.sweep.result import Sweep
from mpsrepro.trial.same_failure import same_failure
from mpsrepro.trial.watched import found_by_watching


class Evidence(Struct, frozen=True, kw_only=True):
    failure: Outcome
    """Of the repro as it was given, with its runs counted."""
    exhibit: Exhibit
    diagnosis: Diagnosis
    history: History
    tried_newest_nightly: bool
    sweep: Sweep | None
    test: str | None = None
    environment: str | None = None
    """What `collect_env` says on the build that failed."""


def choose_exhibit(
    lab: Lab, repro: Repro, failure: Outcome, redactor: Redactor, stored: Reduction | None, *, reduce: bool
) -> Exhibit | None:
    """The first that fails under plain `python` by itself, or else the nearest to that."""
    exhibitor = Exhibitor(lab, repro, failure, redactor)
    stored = stored if stored and _is_of(stored, failure) else None

    def candidates() -> Iterator[Exhibit | None]:
        if reduce and stored:
            yield exhibitor.reduced(stored)
        if reduce:
            with suppress(NotReduced):
                yield exhibitor.reduced(reduce_repro(lab, repro, failure))
        original = exhibitor.original()
        # What an earlier `reduce` found of the conditions holds for the whole script too.
        if original and stored and original.kind != "reduced":
            original = structs.replace(original, reduction=stored)
        yield original
        if not reduce and found_by_watching(failure) and (reduction := reduce_op(lab, failure)):
            yield exhibitor.reduced(reduction)  # the program's own tensors were too large to paste

    lesser = []
    for exhibit in filter(None, candidates()):
        if exhibit.stands_alone and not found_by_watching(exhibit.outcome):
            return exhibit
        lesser.append(exhibit)
    return min(lesser, key=_shortcomings) if lesser else exhibitor.as_given()


def _is_of(reduction: Reduction, failure: Outcome) -> bool:
    was_here = (reduction.outcome.build, reduction.outcome.machine) == (failure.build, failure.machine)
    return was_here and same_failure(failure, reduction.outcome, same_source=False)


def _shortcomings(exhibit: Exhibit) -> tuple[bool, bool]:
    return found_by_watching(exhibit.outcome), not exhibit.stands_alone
