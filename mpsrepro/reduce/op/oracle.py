"""Whether scripts of one op fail as the original did. Many share a process, unless they could interfere."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile, tee
from typing import Literal, NamedTuple

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import DEFAULT_TIMEOUT, Reply, Trial
from mpsrepro.failure.failure import Failure, Seen
from mpsrepro.failure.same import Symptom
from mpsrepro.opcall.script import Script
from mpsrepro.opcall.writer import write_script
from mpsrepro.probe.protocol.events import FindingKind
from mpsrepro.probe.protocol.layouts import contiguous
from mpsrepro.probe.protocol.tasks import AboutItem, Candidate, CandidateTried, TryCandidates
from mpsrepro.reduce.result import NAME
from mpsrepro.session.batches import NO_LIMIT, Batch, Died, run_batches
from mpsrepro.session.session import Tester
from mpsrepro.signatures.exceptions import describe_exception
from mpsrepro.signatures.recognise import reported_by_device

Tried = Seen | Literal["wrong"]
"""`wrong` ran to its end, with a wrong result that it does not check."""
Reference = Literal["cpu", "dense", None]
"""Where a script must pass: on the CPU, on the CPU with contiguous tensors, or nowhere."""

_HANG_SECONDS = 3.0
_MOST_IN_A_PROCESS = 400
_MOST_ELEMENTS_IN_A_PROCESS = 1 << 26


class _Written(NamedTuple):
    script: Script
    source: str
    files: dict[str, bytes]


class OpOracle:
    def __init__(
        self, tester: Tester, failure: Failure, reference: Reference, *, isolated: bool = False
    ) -> None:
        self.tester, self.failure, self.reference = tester, failure, reference
        findings = failure.outcome.findings
        self.finding: FindingKind | None = findings[0].kind if findings else None
        # An error that is told only on standard error cannot be laid to one script of many.
        self.isolated = isolated or reported_by_device(failure.outcome)
        self._together: dict[str, Tried] = {}
        self._alone: dict[str, Tried] = {}
        self._deadline = math.inf

    def allow(self, seconds: float) -> None:
        """After this time no process is begun, and a script that has not been tried is `unclear`."""
        self._deadline = time.monotonic() + seconds

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def first_failing(self, scripts: Iterable[Script], *, isolated: bool = False) -> Script | None:
        results = self._results(scripts, isolated or self.isolated, stop_early=True)
        return next((script for script, result in results if result == "shown"), None)

    def results(self, scripts: Sequence[Script]) -> list[Tried]:
        isolated = self.isolated or any(len(script.calls) > 1 for script in scripts)
        tried = [result for _, result in self._results(scripts, isolated, stop_early=False)]
        return tried + ["unclear"] * (len(scripts) - len(tried))

    def _results(
        self, scripts: Iterable[Script], isolated: bool, stop_early: bool
    ) -> Iterator[tuple[Script, Tried]]:
        written = map(_written, takewhile(lambda _: not self.is_late, scripts))
        return self._one_by_one(written) if isolated else self._in_batches(written, stop_early)

    def _in_batches(self, candidates: Iterable[_Written], stop_early: bool) -> Iterator[tuple[Script, Tried]]:
        known = self._together
        for group in _groups(candidates):
            for position, candidate in enumerate(group):
                if candidate.source not in known and not self.is_late:
                    unknown = {each.source: each for each in group[position:] if each.source not in known}
                    batch = _Candidates(self, list(unknown.values()), known, stop_early)
                    next(run_batches(self.tester.session, [batch]))
                yield candidate.script, known.get(candidate.source, "unclear")

    def _one_by_one(self, candidates: Iterable[_Written]) -> Iterator[tuple[Script, Tried]]:
        known = self._alone
        ahead, behind = tee(candidates)
        batches = (_Candidates(self, [each], known, False) for each in ahead if each.source not in known)
        done = run_batches(self.tester.session, batches)
        for candidate in behind:
            while candidate.source not in known:
                next(done)
            yield candidate.script, known[candidate.source]


class _Candidates(Batch[_Written]):
    """Puts each script's result in `results`, by its source."""

    def __init__(
        self, oracle: OpOracle, items: list[_Written], results: dict[str, Tried], stop_early: bool
    ) -> None:
        super().__init__(items)
        self._oracle, self._items, self._results, self._stop_early = oracle, items, results, stop_early

    def trial(self) -> Trial:
        oracle, files, candidates = self._oracle, dict[str, bytes](), []
        for script, source, data in self.waiting:
            reference = write_script(_on_reference(script, oracle.reference)) if oracle.reference else None
            files |= data | (reference.files if reference else {})
            candidates.append(
                Candidate(
                    source=source, reference=reference.source if reference else None, op=script.calls[-1].op
                )
            )
        seconds = oracle.tester.options.timeout or DEFAULT_TIMEOUT
        if oracle.failure.outcome.verdict == "timeout":
            seconds = min(seconds, _HANG_SECONDS)
        task = TryCandidates(candidates, seconds, oracle.finding if self._stop_early else None)
        tester = oracle.tester.with_options(device=self.waiting[0].script.device, timeout=NO_LIMIT)
        return tester.trial(Repro(name=NAME, files=files), task=task)

    def finished(self, item: _Written, events: list[AboutItem]) -> None:
        (tried,) = (event for event in events if isinstance(event, CandidateTried))
        self._results[item.source] = self._judge(tried)

    def died(self, item: _Written, death: Died) -> None:
        self._results[item.source] = self._compare(Symptom.of(death.outcome)._replace(op=death.op))

    def stuck(self, outcome: Outcome) -> None:
        self._results.update((each.source, "unclear") for each in self.waiting)
        self.waiting = ()

    def replied(self, reply: Reply) -> None:
        first, tried = self._items[0], reply.first(CandidateTried)
        if (
            self._oracle.isolated
            and reply.outcome.verdict == "error"
            and tried
            and not tried.reference_failed
        ):
            self._results[first.source] = self._compare(
                Symptom.of(reply.outcome)._replace(op=first.script.calls[-1].op)
            )
        is_found = any(self._results.get(each.source) == "shown" for each in self._items)
        if (self._stop_early and is_found) or self._oracle.is_late:
            self.waiting = ()

    def _judge(self, tried: CandidateTried) -> Tried:
        if tried.exception is None:
            if tried.reference_failed or self._is_another_mistake(tried):
                return "unclear"
            return "wrong" if tried.finding else "absent"
        if tried.exception == "AssertionError":
            is_same = (
                self._oracle.failure.outcome.verdict == "mismatch" and tried.finding == self._oracle.finding
            )
            return "shown" if is_same else "unclear"
        return self._compare(
            Symptom.of_error(describe_exception(tried.exception, tried.error), tried.exception, tried.op)
        )

    def _is_another_mistake(self, tried: CandidateTried) -> bool:
        """That the device refuses a negative `k` tells nothing of when it misses an overlap."""
        if self._oracle.finding != "accepts":
            return False
        refusals = (self._oracle.failure.outcome.findings[0].cpu_error or "", tried.cpu_refusal)
        return len({describe_exception("RuntimeError", text).signature for text in refusals}) > 1

    def _compare(self, symptom: Symptom) -> Tried:
        """Only the op itself counts: not the making of its inputs, nor the reference."""
        return "shown" if symptom.op and self._oracle.failure.is_like(symptom) else "unclear"


def _written(script: Script) -> _Written:
    text = write_script(script)
    return _Written(script, text.source, text.files)


def _on_reference(script: Script, reference: Reference) -> Script:
    moved = script.but(device="cpu", calls=script.calls[-1:], repeats=1)
    if reference == "cpu" or script.calls[-1].is_view:
        return moved
    return moved.map_operands(
        lambda each: structs.replace(each, view=contiguous(each.view.shape), storage=each.key)
    )


def _groups(candidates: Iterable[_Written]) -> Iterator[list[_Written]]:
    batch: list[_Written] = []
    elements = 0
    for candidate in candidates:
        batch.append(candidate)
        elements += sum(max(operand.size, operand.view.storage_size) for operand in candidate.script.operands)
        if len(batch) >= _MOST_IN_A_PROCESS or elements >= _MOST_ELEMENTS_IN_A_PROCESS:
            yield batch
            batch, elements = [], 0
    if batch:
        yield batch
