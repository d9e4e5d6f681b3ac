"""An op's failing cases with one symptom, and whether they fail in a fresh process too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.probe.protocol.axes import ALL_LAYOUTS, FORMS, Case, op_name
from mpsrepro.reduce.lab import Lab
from mpsrepro.sweep.running import cases_trial
from mpsrepro.sweep.samples import CASES
from mpsrepro.sweep.tally import Symptom, Tally
from mpsrepro.trial.verdict.watched import merge_watched

_MOST_TRIES = 3
_PLAINEST_DTYPES = ("float32", "int32")


def forward_name(op: str) -> str:
    """The op whose samples lead to this one."""
    return op.partition("_backward")[0]


@dataclass
class FailingOp:
    symptom: Symptom
    failures: list[tuple[Tally, Case]] = field(default_factory=list)
    outcome: Outcome | None = None
    """Of a fresh, watched process in which it failed again."""

    @property
    def op(self) -> str:
        return forward_name(self.symptom.op)

    @property
    def nearest(self) -> list[tuple[Tally, Case]]:
        """The op's own cases if any fail, or else those of the ops whose backward pass runs it."""
        own = [(tally, case) for tally, case in self.failures if forward_name(tally.planned.op) == self.op]
        return own or self.failures

    def witnesses(self) -> list[tuple[Tally, Case]]:
        """The plainest failing cases, each unlike the others."""
        unlike: dict[object, tuple[Tally, Case]] = {}
        for tally, case in sorted(self.nearest, key=lambda failure: plainness(failure[1])):
            unlike.setdefault((tally.planned.op, case.sample, case.layout), (tally, case))
        return list(unlike.values())[:_MOST_TRIES]


def plainness(case: Case) -> tuple[bool, int, int, int]:
    """The least is the plainest."""
    return (
        case.dtype not in _PLAINEST_DTYPES,
        FORMS.index(case.form),
        ALL_LAYOUTS.index(case.layout),
        case.sample,
    )


def failing_ops_in(tallies: Iterable[Tally]) -> list[FailingOp]:
    failing_ops: dict[object, FailingOp] = {}
    for tally in tallies:
        for case, symptom in tally.failed.items():
            key = forward_name(symptom.op), symptom.verdict, symptom.signature
            failing_ops.setdefault(key, FailingOp(symptom)).failures.append((tally, case))
    return list(failing_ops.values())


def confirm(lab: Lab, failing_ops: Sequence[FailingOp]) -> None:
    """A few cases each alone, and then all the op's cases in a row, for a failure that needs a history."""
    lab.say("confirming each failure in a fresh process")
    attempts = [(failing, _attempts(lab, failing)) for failing in failing_ops]
    while due := [(failing, trial) for failing, rest in attempts if (trial := next(rest, None))]:
        for (failing, _), watched in zip(due, lab.run_all(trial for _, trial in due), strict=True):
            outcome = merge_watched(None, watched, CASES)
            if _shows(outcome, failing):
                failing.outcome = outcome
        attempts = [(failing, rest) for failing, rest in attempts if failing.outcome is None]


def _attempts(lab: Lab, failing: FailingOp) -> Iterator[Trial]:
    def trial(tally: Tally, cases: Sequence[Case]) -> Trial:
        return cases_trial(
            lab, tally.planned.samples, cases, watched=True, listen=failing.symptom.is_said_only
        )

    for tally, case in failing.witnesses():
        yield trial(tally, [case])
    tally, last = failing.nearest[-1]
    yield trial(tally, tally.planned.cases[: tally.planned.cases.index(last) + 1])


def _shows(outcome: Outcome, failing: FailingOp) -> bool:
    if outcome.verdict != failing.symptom.verdict or outcome.op is None:
        return False
    return forward_name(op_name(outcome.op.name)) == failing.op
