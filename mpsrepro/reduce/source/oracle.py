"""Whether a changed script fails as the original does, and passes wherever the original passes."""

import ast
import time
from collections.abc import Iterator

from msgspec import structs

from mpsrepro.common.errors import InputError
from mpsrepro.common.syntax import statements_in
from mpsrepro.data.build import Build
from mpsrepro.data.family import Family
from mpsrepro.data.outcome import Outcome, merge_runs
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import RUN, Trial
from mpsrepro.failure.failure import Failure
from mpsrepro.failure.rate import Rate
from mpsrepro.probe.protocol.tasks import RunWithCopies, Task
from mpsrepro.session.session import Tester

_CONFIDENCE = 0.95
"""That a candidate which still has the failure shows it. A miss only leaves the result longer."""
_RATE_RUNS = 8
_QUICK_SECONDS = 5.0
_LEAST_HANG_SECONDS = 2.0
_LEAST_LIMIT_SECONDS = 10.0
_SLOWDOWN = 5


class SourceOracle:
    def __init__(self, tester: Tester, failure: Failure, good: Build | None) -> None:
        self.failure, outcome = failure, failure.outcome
        self._repro = structs.replace(failure.repro, is_program=False)
        self._watches = outcome.verdict not in ("timeout", "leak") and bool(
            outcome.op or failure.needs_watching
        )
        self._tester = tester.with_options(watch="second" if self._watches else "off")
        self._timeout = tester.options.timeout
        tester.say("looking for where the original passes")
        self.references, seconds = self._passing_references(good)
        self._runs = 1
        if outcome.verdict == "timeout":
            self._shorten_hang(seconds)
        else:
            self._measure(seconds)

    @property
    def is_own_check(self) -> bool:
        """The script itself decides that it has failed, or just never ends, so any script could fail so."""
        outcome = self.failure.outcome
        if outcome.verdict in ("mismatch", "timeout"):
            return not self._watches
        return outcome.family == Family.EXIT_STATUS or (self.failure.statement or "").startswith("raise")

    def could_hold(self, tree: ast.Module) -> bool:
        """Whether an edit has left the failing statement in place."""
        return self.failure.statement is None or self.failure.statement in statements_in(tree)

    def first_failing(self, sources: Iterator[str]) -> tuple[str, Outcome] | None:
        """The first that still fails. It reads ahead in `sources`, so that trials can run side by side."""
        asked: list[str] = []

        def trials() -> Iterator[Trial]:
            for source in sources:
                asked.append(source)
                yield from self._trials(self._tester, source)

        for number, outcome in enumerate(self._tester.session.run(trials())):
            source = asked[number // self._runs]
            if self._shows(source, outcome) and self._passes_references(source):
                return source, outcome
        return None

    def confirm(self, repro: Repro, device: str | None) -> Outcome | None:
        """Its outcome under the user's own limits, if it fails in the same way."""
        quiet = structs.replace(repro, is_program=False)
        outcome = merge_runs(self._tester.with_options(device=device).repeat(quiet, range(self._runs)))
        return outcome if self._shows(repro.source, outcome) else None

    def _trials(self, tester: Tester, source: str, task: Task = RUN) -> list[Trial]:
        limited, repro = (
            tester.with_options(timeout=self._timeout),
            structs.replace(self._repro, source=source),
        )
        return [limited.trial(repro, run, task=task) for run in range(self._runs)]

    def _shows(self, source: str, outcome: Outcome) -> bool:
        is_clear = not self._watches or self.failure.is_as_clear(outcome)
        return is_clear and self.failure.judge_other(outcome, source) == "shown"

    def _passes_references(self, source: str) -> bool:
        trials = (trial for tester, task in self.references for trial in self._trials(tester, source, task))
        return all(outcome.verdict == "pass" for outcome in self._tester.session.run(trials))

    def _passing_references(self, good: Build | None) -> tuple[list[tuple[Tester, Task]], float]:
        """Where the original passes, and the longest time that it took there."""
        plain = self._tester.with_options(watch="off")
        places: list[tuple[Tester, Task]] = []
        if self.failure.outcome.device != "cpu":
            places.append((plain.with_options(device="cpu"), RUN))
            if self.is_own_check and self.failure.outcome.verdict != "timeout":
                places.append((plain.with_options(device="cpu"), RunWithCopies()))
        if good:
            places.append((plain.on(good), RUN))
        outcomes = list(plain.session.run(tester.trial(self._repro, task=task) for tester, task in places))
        if good and outcomes[-1].verdict != "pass":
            raise InputError(
                f"{self._repro.name} does not pass on --good {good.label}: {outcomes[-1].message}"
            )
        passed = [
            (place, each) for place, each in zip(places, outcomes, strict=True) if each.verdict == "pass"
        ]
        return [place for place, _ in passed], max((each.seconds or 0.0 for _, each in passed), default=0.0)

    def _measure(self, reference_seconds: float) -> None:
        """Find how long a candidate may take, and how often it must be run."""
        shown: list[bool] = []
        seconds = 0.0
        while not shown or (len(shown) < _RATE_RUNS and seconds < _QUICK_SECONDS):
            began = time.monotonic()
            shown.append(self._shows(self._repro.source, self._tester.run(self._repro, len(shown) + 1)))
            seconds = time.monotonic() - began
        self._limit(max(_LEAST_LIMIT_SECONDS, _SLOWDOWN * max(seconds, reference_seconds)))
        failures, misses = self.failure.rate
        self._runs = Rate(failures + shown.count(True), misses + shown.count(False)).runs_to_show(_CONFIDENCE)

    def _shorten_hang(self, reference_seconds: float) -> None:
        """Each candidate that still hangs costs the whole limit, so a short one is used if it will do."""
        full = self._timeout
        self._limit(max(_LEAST_HANG_SECONDS, _SLOWDOWN * reference_seconds))
        if self.first_failing(iter([self._repro.source])) is None:
            self._timeout = full

    def _limit(self, seconds: float) -> None:
        self._timeout = min(seconds, self._timeout or seconds)
