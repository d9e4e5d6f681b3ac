"""An op's failing cases with one symptom, and whether they fail in a fresh process too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.failure.same import Symptom, of_the_op, same_failure
from mpsrepro.probe.protocol.axes import COLUMNS, FORMS, Case
from mpsrepro.probe.protocol.op_names import parse_op
from mpsrepro.probe.protocol.tasks import RepeatCase, WatchCases
from mpsrepro.session.session import Tester
from mpsrepro.sweep.plan import USUAL_DTYPES
from mpsrepro.sweep.running import seconds_for
from mpsrepro.sweep.tally import Tally

_MOST_TRIES = 3


@dataclass
class FailingOp:
    symptom: Symptom
    failures: list[tuple[Tally, Case]] = field(default_factory=list)
    outcome: Outcome | None = None
    """Of a fresh, watched process in which it failed again."""

    @property
    def op(self) -> str:
        return parse_op(self.symptom.op or "").forward

    @property
    def nearest(self) -> list[tuple[Tally, Case]]:
        """The op's own cases if any fail, or else those of the ops whose backward pass runs it."""
        own = [(tally, case) for tally, case in self.failures if parse_op(tally.op).forward == self.op]
        return own or self.failures

    def witnesses(self) -> list[tuple[Tally, Case]]:
        """The plainest failing cases, each unlike the others."""
        unlike: dict[object, tuple[Tally, Case]] = {}
        for tally, case in sorted(self.nearest, key=lambda failure: plainness(failure[1])):
            unlike.setdefault((tally.op, case.sample, case.column), (tally, case))
        return list(unlike.values())[:_MOST_TRIES]


def plainness(case: Case) -> tuple[int, bool, int, int, int]:
    """The least is the plainest."""
    return (
        len(case.changes),
        case.dtype not in USUAL_DTYPES,
        FORMS.index(case.form),
        COLUMNS.index(case.column),
        case.sample,
    )


def failing_ops_in(tallies: Iterable[Tally]) -> list[FailingOp]:
    failing_ops: dict[object, FailingOp] = {}
    for tally in tallies:
        for case, symptom in tally.failed.items():
            key = parse_op(symptom.op or "").forward, symptom.verdict, symptom.signature
            failing_ops.setdefault(key, FailingOp(symptom)).failures.append((tally, case))
    return list(failing_ops.values())


def confirm(tester: Tester, failing_ops: Sequence[FailingOp], *, with_history: bool = True) -> None:
    """Give each its outcome in a fresh, watched process, if it fails there in the same way."""
    tester.say("confirming each failure in a fresh process")
    waiting = [(failing, _attempts(tester, failing, with_history)) for failing in failing_ops]
    while due := [(failing, *attempt) for failing, rest in waiting if (attempt := next(rest, None))]:
        for (failing, _, symptom), outcome in zip(
            due, tester.session.run(trial for _, trial, _ in due), strict=True
        ):
            seen = of_the_op(outcome)  # autograd raises when it is given a gradient of the wrong shape
            if seen.op and same_failure(symptom, seen, same_source=False):
                failing.outcome = seen
        waiting = [(failing, rest) for failing, rest in waiting if failing.outcome is None]


def _attempts(tester: Tester, failing: FailingOp, with_history: bool) -> Iterator[tuple[Trial, Symptom]]:
    """A few cases each alone. For a stale cache, one as a second call, and then the op's cases in a row."""

    def attempt(tally: Tally, cases: list[Case]) -> tuple[Trial, Symptom]:
        symptom = tally.failed[cases[-1]]
        if symptom.verdict == "leak":
            return tester.trial(task=RepeatCase(list(tally.samples), cases[-1:])), symptom
        is_only_written = symptom.verdict in ("error", "memory") and symptom.exception is None
        task = WatchCases(list(tally.samples), cases, listen=is_only_written)
        seconds = seconds_for(tester, cases[-1]) + len(cases) / 10
        return tester.with_options(timeout=seconds).trial(task=task), symptom

    for tally, case in failing.witnesses():
        yield attempt(tally, [case])
    if failing.symptom.verdict == "leak":
        return
    tally, first = failing.witnesses()[0]
    if first != first.plain:
        yield attempt(tally, [first.plain, first])
    if with_history:
        tally, earliest = failing.nearest[0]
        yield attempt(tally, tally.leading_to(earliest))
