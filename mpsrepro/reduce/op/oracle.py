"""Whether scripts fail as the original did. Many share a process, unless they could affect each other."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from mpsrepro.data.outcome import Op, Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Trial
from mpsrepro.failure.same import same_failure
from mpsrepro.opcall.script import Script
from mpsrepro.opcall.writer import write_script
from mpsrepro.probe.protocol.layouts import contiguous
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.result import NAME
from mpsrepro.signatures.recognise import describe_exception, recognise
from mpsrepro.trial.verdict.watch_log import sent

Result = Literal["fails", "passes", "wrong", "other"]
"""`wrong` ran to its end, with a wrong result that it does not check."""
Reference = Literal["cpu", "dense", None]
"""Where a script must pass: on the CPU, on the CPU with contiguous tensors, or nowhere."""

_HANG_SECONDS = 3.0
_MOST_IN_A_PROCESS = 400
_MOST_ELEMENTS_IN_A_PROCESS = 1 << 26


class _Candidate(NamedTuple):
    script: Script
    source: str
    files: dict[str, bytes]


class _Tried(Struct):
    index: int
    op: str | None
    finding: str | None
    exception: str | None
    error: str = ""
    reference_failed: bool = False


class _Trying(Struct):
    index: int
    phase: str
    op: str | None
    began: float


class Oracle:
    def __init__(self, lab: Lab, failure: Outcome, reference: Reference, *, isolated: bool = False) -> None:
        self.lab, self.failure, self.reference = lab, failure, reference
        self.finding = failure.findings[0].kind if failure.findings else None
        # An error that is told only on standard error cannot be laid to one script of many.
        said = recognise(failure.stderr) if failure.verdict == "error" else None
        self.isolated = isolated or bool(said and said.device_error)
        self._seconds = min(lab.options.timeout or _HANG_SECONDS, _HANG_SECONDS)
        self._known: dict[tuple[str, bool], Result] = {}

    def first_failing(self, scripts: Iterable[Script], *, isolated: bool = False) -> Script | None:
        results = self._results(scripts, isolated or self.isolated, stop_early=True)
        return next((script for script, result in results if result == "fails"), None)

    def results(self, scripts: Sequence[Script]) -> list[Result]:
        isolated = self.isolated or any(len(script.calls) > 1 for script in scripts)
        found = {id(script): result for script, result in self._results(scripts, isolated, stop_early=False)}
        return [found[id(script)] for script in scripts]

    def _results(
        self, scripts: Iterable[Script], isolated: bool, stop_early: bool
    ) -> Iterator[tuple[Script, Result]]:
        candidates = (_Candidate(script, *structs.astuple(write_script(script))) for script in scripts)
        if isolated:
            yield from self._one_by_one(candidates)
            return
        for batch in _batches(candidates):
            for position, candidate in enumerate(batch):
                if (candidate.source, False) not in self._known:
                    self._run_together(batch[position:], stop_early)
                yield candidate.script, self._known[candidate.source, False]

    def _run_together(self, batch: list[_Candidate], stop_early: bool) -> None:
        """At least the first of them gets its result."""
        unknown = list(
            {each.source: each for each in batch if (each.source, False) not in self._known}.values()
        )
        outcome = self.lab.run(self._trial(unknown, stop_early))
        self._known[unknown[0].source, False] = "other"
        for index, result in self._read(outcome, unknown).items():
            self._known[unknown[index].source, False] = result

    def _one_by_one(self, candidates: Iterable[_Candidate]) -> Iterator[tuple[Script, Result]]:
        submitted: set[str] = {source for source, isolated in self._known if isolated}

        def trials(upcoming: Iterable[_Candidate]) -> Iterator[Trial]:
            for candidate in upcoming:
                if candidate.source not in submitted:
                    submitted.add(candidate.source)
                    yield self._trial([candidate], stop_early=False)

        ahead, behind = tee(candidates)
        outcomes = self.lab.run_all(trials(ahead))
        for candidate in behind:
            if (candidate.source, True) not in self._known:
                self._known[candidate.source, True] = self._read(next(outcomes), [candidate]).get(0, "other")
            yield candidate.script, self._known[candidate.source, True]

    def _trial(self, batch: Sequence[_Candidate], stop_early: bool) -> Trial:
        files: dict[str, bytes] = {}
        candidates = []
        for script, source, data in batch:
            reference = write_script(_on_reference(script, self.reference)) if self.reference else None
            files |= data | (reference.files if reference else {})
            candidates.append(
                {"source": source, "reference": reference and reference.source, "op": script.calls[-1].op}
            )
        timeout = self._seconds if self.failure.verdict == "timeout" else self.lab.options.timeout
        trial = self.lab.trial(Repro(name=NAME, files=files), device=batch[0].script.device, timeout=timeout)
        payload = {"candidates": candidates, "until": self.finding if stop_early else None}
        return structs.replace(trial, kind="candidates", payload=payload)

    def _read(self, outcome: Outcome, batch: Sequence[_Candidate]) -> dict[int, Result]:
        results = {tried.index: self._judge(tried) for tried in sent(outcome, "tried", _Tried)}
        for trying in sent(outcome, "trying", _Trying):
            was_short_of_time = outcome.verdict == "timeout" and trying.began > self._seconds / 2
            if trying.index not in results and not was_short_of_time:
                results[trying.index] = self._compare(outcome, trying.op)
        if len(batch) == 1 and outcome.verdict == "error" and self.isolated:
            is_valid = not any(tried.reference_failed for tried in sent(outcome, "tried", _Tried))
            results[0] = self._compare(outcome, batch[0].script.calls[-1].op if is_valid else None)
        return results

    def _judge(self, tried: _Tried) -> Result:
        if tried.exception is None:
            return "other" if tried.reference_failed else "wrong" if tried.finding else "passes"
        if tried.exception == "AssertionError":
            is_same = self.failure.verdict == "mismatch" and tried.finding == self.finding
            return "fails" if is_same else "other"
        cause = describe_exception(tried.exception, tried.error)
        raised = Outcome(
            repro=NAME,
            verdict="memory" if cause.family == "out-of-memory" else "error",
            signature=cause.signature,
            family=cause.family,
            exception=tried.exception,
        )
        return self._compare(raised, tried.op)

    def _compare(self, outcome: Outcome, op: str | None) -> Result:
        """Only the op itself counts: not the making of its inputs, nor the reference."""
        if op is None:
            return "other"
        blamed = structs.replace(outcome, op=Op(name=op))
        return "fails" if same_failure(self.failure, blamed, same_source=False) else "other"


def _on_reference(script: Script, reference: Reference) -> Script:
    moved = script.but(device="cpu", calls=script.calls[-1:], repeats=1)
    if reference == "cpu" or script.calls[-1].is_view:
        return moved
    return moved.map_operands(
        lambda each: structs.replace(each, view=contiguous(each.view.shape), storage=each.key)
    )


def _batches(candidates: Iterable[_Candidate]) -> Iterator[list[_Candidate]]:
    batch: list[_Candidate] = []
    elements = 0
    for candidate in candidates:
        batch.append(candidate)
        elements += sum(max(operand.size, operand.view.storage_size) for operand in candidate.script.operands)
        if len(batch) >= _MOST_IN_A_PROCESS or elements >= _MOST_ELEMENTS_IN_A_PROCESS:
            yield batch
            batch, elements = [], 0
    if batch:
        yield batch
