"""Run the cases of many ops in few processes. One that dies is followed by one that goes on after it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct, structs

from mpsrepro.common.progress import Activity
from mpsrepro.data.outcome import Outcome, Verdict
from mpsrepro.data.trial import Trial
from mpsrepro.probe.protocol import axes
from mpsrepro.probe.protocol.axes import Case
from mpsrepro.reduce.lab import Lab
from mpsrepro.signatures.recognise import describe_exception, recognise
from mpsrepro.sweep.plan import OpCases
from mpsrepro.sweep.samples import CASES, NO_LIMIT, CannotSweep, Sample
from mpsrepro.sweep.tally import Cell, Symptom, Tally, is_refusal
from mpsrepro.trial.verdict.watch_log import sent

CASE_SECONDS = 10.0
_CASES_IN_A_LOT = 3000
_NOT_THE_OP = {
    "rehearsal": "the CPU's contiguous reference crashed or hung",
    "inputs": "the process died while its inputs were made",
    "comparing": "the process died while its result was compared",
}


class _Failed(Struct):
    index: int
    op: str
    kind: str
    exception: str | None = None
    error: str = ""


class _Said(Struct):
    index: int
    op: str
    text: str


class _Sweeping(Struct):
    index: int
    phase: str
    op: str


def run_cases(lab: Lab, plans: Iterable[OpCases], count: int, width: int, doing: str) -> Iterator[Tally]:
    """`count` is the number of plans, and `width` that of the trials that can run at once."""
    upcoming, done = _lots(plans), 0
    lots: list[_Lot] = []
    while lots := lots + list(islice(upcoming, 2 * width - len(lots))):
        lab.progress(Activity(key="reduce", text=f"{doing}: {lots[0].current_op}", done=done, total=count))
        for lot, outcome in zip(lots, lab.run_all([lot.trial(lab) for lot in lots]), strict=True):
            lot.take(outcome)
            if not lot.waiting:
                done += len(lot.tallies)
                yield from lot.tallies
        lots = [lot for lot in lots if lot.waiting]


def cases_trial(lab: Lab, samples: Sequence[Sample], cases: Sequence[Case], **payload: Any) -> Trial:
    seconds = lab.options.timeout or CASE_SECONDS
    payload = {"samples": samples, "cases": list(map(list, cases)), "seconds": seconds, **payload}
    trial = lab.trial(CASES, timeout=seconds + len(cases) / 10 if payload["watched"] else NO_LIMIT)
    return structs.replace(trial, kind="sweep", payload=payload)


def _lots(plans: Iterable[OpCases]) -> Iterator["_Lot"]:
    """They do not depend on `--plans`, so that a sweep resumes with any."""
    held: list[OpCases] = []
    for planned in plans:
        held.append(planned)
        if sum(len(each.cases) for each in held) >= _CASES_IN_A_LOT:
            yield _Lot(held)
            held = []
    if held:
        yield _Lot(held)


class _Lot:
    def __init__(self, plans: Sequence[OpCases]) -> None:
        self.tallies = [Tally(planned) for planned in plans]
        self.waiting = [(tally, case) for tally in self.tallies for case in tally.planned.cases]

    @property
    def current_op(self) -> str:
        return self.waiting[0][0].planned.op

    def trial(self, lab: Lab) -> Trial:
        numbers: dict[tuple[str, int], int] = {}
        samples: list[Sample] = []
        cases = []
        for tally, case in self.waiting:
            if (key := (tally.planned.op, case.sample)) not in numbers:
                numbers[key] = len(samples)
                samples.append(tally.planned.samples[case.sample])
            cases.append(Case(numbers[key], *case[1:]))
        return cases_trial(lab, samples, cases, watched=False)

    def take(self, outcome: Outcome) -> None:
        marks = outcome.files.get(axes.MARKS, b"")
        failures = {failed.index: failed for failed in sent(outcome, "failed", _Failed)}
        said = {each.index: each for each in sent(outcome, "said", _Said)}
        for index, mark in enumerate(marks):
            _take_down(*self.waiting[index], mark, failures.get(index), said.get(index))
        ended = len(marks)
        last = next(sent(outcome, "sweeping", _Sweeping), None)
        if last and last.index == ended and outcome.failed:
            _take_down_death(*self.waiting[ended], last, outcome)
            ended += 1
        if not ended:
            raise CannotSweep(outcome)
        self.waiting = [(tally, case) for tally, case in self.waiting[ended:] if not tally.is_spared(case)]


def _take_down(tally: Tally, case: Case, mark: int, failed: _Failed | None, said: _Said | None) -> None:
    told = said and recognise(said.text)
    if said and told and told.device_error:
        tally.failed[case] = Symptom(said.op, "error", told.signature, is_said_only=True)
    elif failed and failed.exception:
        error = describe_exception(failed.exception, failed.error)
        if is_refusal(error):
            tally.unsupported[case] = error.signature
        else:
            verdict: Verdict = "memory" if error.family == "out-of-memory" else "error"
            tally.failed[case] = Symptom(failed.op, verdict, error.signature)
    elif failed:
        tally.failed[case] = Symptom(failed.op, "mismatch", failed.kind)
    elif mark == axes.PASSED:
        tally.passed[Cell.of(case)] += 1
    elif mark == axes.NOT_COMPARED:
        tally.not_compared += 1


def _take_down_death(tally: Tally, case: Case, last: _Sweeping, outcome: Outcome) -> None:
    verdict: Verdict = "timeout" if outcome.signal == "SIGALRM" else outcome.verdict
    tally.died(case, verdict)
    if last.phase != "op":
        tally.untested[case] = _NOT_THE_OP[last.phase]
        return
    told = recognise(outcome.files.get(axes.SAID, b"").decode(errors="replace"), outcome.signal)
    signature = "timeout" if verdict == "timeout" else told.signature if told else outcome.signature
    tally.failed[case] = Symptom(last.op, verdict, signature or verdict)
