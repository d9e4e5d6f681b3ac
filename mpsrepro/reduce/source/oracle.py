"""Whether a changed script fails as the original does, and passes wherever the original passes."""

import ast
import math
import time
from collections.abc import Iterator, Sequence

from msgspec import structs

from mpsrepro.common.errors import InputError
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Trial
from mpsrepro.failure.same import same_failure
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.source.text import parse, statement_at, statements
from mpsrepro.trial.tally import tally
from mpsrepro.trial.verdict.watched import found_by_watching

_RATE_RUNS = 8
_QUICK_SECONDS = 5.0
_MOST_RUNS = 30
_CHANCE_OF_A_MISS = 0.05
_LEAST_HANG_SECONDS = 2.0
_LEAST_LIMIT_SECONDS = 10.0
_SLOWDOWN = 5


class SourceOracle:
    def __init__(self, lab: Lab, repro: Repro, failure: Outcome) -> None:
        self._lab, self._repro, self.failure = lab, repro, failure
        self.needs_watching = failure.verdict not in ("timeout", "leak") and (
            failure.op is not None or found_by_watching(failure)
        )
        self.anchor = (
            None if failure.family == "heap-corruption" else statement_at(repro.source, failure.line)
        )
        """The statement that fails, which no edit may touch."""
        self._places = self._loop_statements() if failure.verdict == "timeout" else {self.anchor}
        self._timeout = lab.options.timeout
        lab.say("looking for where the original passes")
        self.references, seconds = self._passing_references()
        self.runs = 1
        self._measure(seconds)

    @property
    def is_own_check(self) -> bool:
        """The script itself decides that it has failed, or just never ends, so any script could fail so."""
        if self.failure.verdict in ("mismatch", "timeout"):
            return not self.needs_watching
        return self.failure.family == "exit-status" or (self.anchor or "").startswith("raise")

    def could_hold(self, tree: ast.Module) -> bool:
        return self.anchor is None or self.anchor in statements(tree)

    def first_failing(self, sources: Iterator[str]) -> tuple[str, Outcome] | None:
        """Reads ahead in `sources`, so that trials can run side by side."""
        asked: list[str] = []

        def trials() -> Iterator[Trial]:
            for source in sources:
                asked.append(source)
                yield from self._trials(structs.replace(self._repro, source=source), self._timeout)

        for number, outcome in enumerate(self._lab.run_all(trials())):
            source = asked[number // self.runs]
            if self._is_same(source, outcome) and self._passes_references(source):
                return source, outcome
        return None

    def confirm(self, repro: Repro, device: str | None) -> Outcome | None:
        """With the user's own limits."""
        trials = self._trials(repro, self._lab.options.timeout, device=device)
        outcome = tally(self._lab.run_all(trials))
        return outcome if self._is_same(repro.source, outcome) else None

    def _trials(self, repro: Repro, timeout: float | None, **changes: str | None) -> list[Trial]:
        quiet, watch = structs.replace(repro, is_program=False), "second" if self.needs_watching else "off"
        return [
            self._lab.trial(quiet, run, timeout=timeout, watch=watch, **changes) for run in range(self.runs)
        ]

    def _is_same(self, source: str, outcome: Outcome) -> bool:
        if not same_failure(self.failure, outcome, same_source=False):
            return False
        if self.needs_watching:
            keeps_op = (outcome.op is None) == (self.failure.op is None)
            if not keeps_op or found_by_watching(outcome) > found_by_watching(self.failure):
                return False
        return self.anchor is None or statement_at(source, outcome.line) in self._places

    def _passes_references(self, source: str) -> bool:
        repro = structs.replace(self._repro, source=source, is_program=False)
        trials = (
            structs.replace(
                each,
                repro=repro,
                repetition=run,
                options=structs.replace(each.options, timeout=self._timeout),
            )
            for each in self.references
            for run in range(self.runs)
        )
        return all(outcome.verdict == "pass" for outcome in self._lab.run_all(trials))

    def _passing_references(self) -> tuple[list[Trial], float]:
        """And the longest time that the original took on one."""
        lab, repro, trials = self._lab, structs.replace(self._repro, is_program=False), []
        if self.failure.device != "cpu":
            trials.append(lab.trial(repro, device="cpu", watch="off"))
            if self.is_own_check and self.failure.verdict != "timeout":
                trials.append(structs.replace(trials[0], kind="copying"))
        if lab.good:
            trials.append(structs.replace(lab.trial(repro, watch="off"), build=lab.good))
        outcomes = list(lab.run_all(trials))
        if lab.good and outcomes[-1].verdict != "pass":
            raise InputError(f"{repro.name} does not pass on --good {lab.good.label}: {outcomes[-1].message}")
        passed = [
            (trial, each) for trial, each in zip(trials, outcomes, strict=True) if each.verdict == "pass"
        ]
        return [trial for trial, _ in passed], max((each.seconds or 0.0 for _, each in passed), default=0.0)

    def _measure(self, reference_seconds: float) -> None:
        """How long a candidate may take, and how often it must be run."""
        if self.failure.verdict == "timeout":
            self._shorten_hang(reference_seconds)
            return
        outcomes: list[Outcome] = []
        seconds = 0.0
        while not outcomes or (len(outcomes) < _RATE_RUNS and seconds < _QUICK_SECONDS):
            began = time.monotonic()
            (trial,) = self._trials(self._repro, self._timeout)
            outcomes.append(self._lab.run(structs.replace(trial, repetition=len(outcomes) + 1)))
            seconds = time.monotonic() - began
        self._limit(max(_LEAST_LIMIT_SECONDS, _SLOWDOWN * max(seconds, reference_seconds)))
        failures = self.failure.failures + sum(self._is_same(self._repro.source, each) for each in outcomes)
        if (rate := failures / (self.failure.runs + len(outcomes))) < 1:
            self.runs = min(_MOST_RUNS, 1 + math.ceil(math.log(_CHANCE_OF_A_MISS, 1 - rate)))

    def _shorten_hang(self, reference_seconds: float) -> None:
        """Each candidate that still hangs costs the whole limit, so a short one is used if it will do."""
        full = self._timeout
        self._limit(max(_LEAST_HANG_SECONDS, _SLOWDOWN * reference_seconds))
        if self.first_failing(iter([self._repro.source])) is None:
            self._timeout = full

    def _limit(self, seconds: float) -> None:
        self._timeout = min(seconds, self._timeout or seconds)

    def _loop_statements(self) -> set[str | None]:
        """An endless loop is found at any of its lines."""
        nodes: Sequence[ast.AST] = list(ast.walk(parse(self._repro.source) or ast.Module([], [])))
        line = self.failure.line or 0
        loops = [
            each
            for each in nodes
            if isinstance(each, ast.While) and each.lineno <= line <= (each.end_lineno or 0)
        ]
        return {self.anchor, *statements(ast.Module([*loops[-1:]], []))}
