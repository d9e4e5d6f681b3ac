"""Marks builds good or bad by running the repro as often as the bug's rate demands."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from mpsrepro.bisect.marking.rule import Rule
from mpsrepro.bisect.result import Tested
from mpsrepro.bisect.search import Mark
from mpsrepro.bisect.shortcut import Shortcut
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome, merge_runs
from mpsrepro.data.trial import DEFAULT_TIMEOUT, Options, Trial
from mpsrepro.failure.failure import Seen
from mpsrepro.failure.rate import FAILURES_TO_KNOW, LIKELY, MOST_RUNS, SURE, UNMEASURED, VERY_SURE, Rate
from mpsrepro.session.session import Session

SPARE_SECONDS = 10.0
"""What may be spent on a build beyond what the odds demand."""
_FEWEST_FAILURES = 3
_FEWEST_JOBS = 2
"""With fewer, an answer takes longer, and is no less sure."""
_LARGEST_BATCH = 8
_HANG_FACTOR = 10
_SHORTEST_LIMIT = 10


class FailureMarker:
    """Runs each build until it shows the failure, or has passed often enough.

    Costs are reckoned from recorded times and never from the clock, so a second search asks for exactly the
    trials that the journal already has.
    """

    def __init__(self, session: Session, rule: Rule, shortcut: Shortcut | None = None) -> None:
        self.rule = rule
        self._session, self._options, self._shortcut = session, session.options, shortcut
        self._runs: dict[Build, list[Outcome]] = {}
        self._bad_end: Build | None = None
        self._good_seconds: float | None = None
        self._counts: dict[Build, Counter[Seen]] = {}

    def look(self, builds: Sequence[Build], passes: int = 1, seconds: float = math.inf) -> None:
        """Run each until it fails or has passed that often, while no failure is known."""

        def missing(build: Build) -> int:
            seen = self._seen(build)
            if seen["shown"] or seen["unclear"]:
                return 0
            return max(1, min(passes, self._affordable(build, seconds))) - seen["absent"]

        self._run_until_enough(builds, missing)

    def failure_on(self, build: Build) -> Outcome | None:
        return next((run for run in self._runs.get(build, ()) if self.rule.judge(run) == "shown"), None)

    def adopt(self, bad_end: Build) -> None:
        """From now on, only the way in which this build failed counts as bad."""
        failure = self.failure_on(bad_end)
        assert failure
        if self._shortcut:
            self._shortcut.consider(bad_end, failure, self._duration(failure))
        self.amend(wanted=(failure,))
        self._bad_end = bad_end

    def amend(self, **changes: object) -> None:
        """Change the rule. Earlier runs are judged again."""
        self.rule = replace(self.rule, **changes)
        self._counts.clear()

    def marks(self, builds: Sequence[Build], final: bool) -> list[Mark]:
        if untried := [build for build in builds if build not in self._runs]:
            self._run([*(self._trial(build, 0) for build in untried), *self._repeat_of_the_bad_end(builds)])
        self._run_until_enough(builds, lambda build: self._missing_runs(build, final), final)
        return [self._mark(build) for build in builds]

    def tested(self) -> dict[Build, Tested]:
        return {build: self._summary(build) for build in self._runs}

    def notes(self) -> list[str]:
        failures, misses = self._rate()
        notes = []
        if misses:
            notes.append(
                f"It is flaky: {failures} of {failures + misses} runs failed on bad builds. The good side "
                f"of an answer passed often enough to be {SURE:.0%} sure."
            )
        if limit := self._hang_limit():
            notes.append(f"A run counted as a hang after {limit:g} s (--timeout sets another limit).")
        return notes

    def confirming_flags(self) -> list[str]:
        rate = self._rate()
        flags = ["--repeat", str(rate.runs_needed(SURE))] if rate.is_flaky else []
        if self._options.timeout is None and (limit := self._hang_limit()):
            flags += ["--timeout", f"{limit:g}"]
        return flags

    def _hang_limit(self) -> float | None:
        """None unless the failure is a hang."""
        hang = next((failure for failure in self.rule.wanted if failure.verdict == "timeout"), None)
        return self._duration(hang) if hang else None

    def _takes_seconds(self, build: Build) -> bool:
        """As where each run imports torch."""
        return 1 < self._affordable(build, SPARE_SECONDS) <= _FEWEST_FAILURES

    def _repeat_of_the_bad_end(self, beside: Sequence[Build]) -> list[Trial]:
        """Where runs take seconds, the bad end's second run takes the core that a step leaves idle."""
        end = self._bad_end
        if end is None or end in beside or not self._takes_seconds(end):
            return []
        return self._next_trials(end, int(len(self._runs[end]) == 1), False)

    def _missing_runs(self, build: Build, final: bool) -> int:
        seen = self._seen(build)
        if seen["shown"]:
            # Until something passes, the rate decides nothing and a hang has no limit of its own.
            if seen.total() >= MOST_RUNS or not any(self._mark(other) == "good" for other in self._runs):
                return 0
            rate, is_cheap = self._rate(), self._affordable(build, SPARE_SECONDS) > _FEWEST_FAILURES
            if not final and not rate.is_flaky and self._takes_seconds(build):
                return 0
            lacking = (FAILURES_TO_KNOW if rate.is_flaky or is_cheap else _FEWEST_FAILURES) - rate.failures
            return max(min(lacking, 1) if rate.is_flaky else lacking, int(final and seen["shown"] < 2))
        # Beside a flaky bug, one other failure may be chance too.
        if seen["unclear"] >= max(2 if self._rate().is_flaky else 1, seen["absent"]):
            return 0
        return self._passes_needed(build, final) - seen["absent"]

    def _passes_needed(self, build: Build, final: bool) -> int:
        failures, misses = self._rate()
        confidence = LIKELY if not final else VERY_SURE if misses else SURE
        if not failures:
            return UNMEASURED.runs_needed(confidence)
        # One failure says little about the rate, but it is measured as soon as there is a good build.
        needed = Rate(max(failures, _FEWEST_FAILURES), misses).runs_needed(confidence)
        if not final:
            return needed
        # The rate may be lower near the change than where it was measured.
        spare = self._affordable(build, SPARE_SECONDS * max(self._session.runner.jobs, _FEWEST_JOBS))
        return max(needed, min(UNMEASURED.runs_needed(confidence), spare))

    def _rate(self) -> Rate:
        """Failures and misses on bad builds. Where some are flaky, the steady ones would flatter the rate."""
        bad = [self._seen(build) for build in self._runs if self._mark(build) == "bad"]
        counted = [seen for seen in bad if seen["absent"]] or bad
        return Rate(sum(seen["shown"] for seen in counted), sum(seen["absent"] for seen in counted))

    def _seen(self, build: Build) -> Counter[Seen]:
        if build not in self._counts:
            self._counts[build] = Counter(map(self.rule.judge, self._runs.get(build, ())))
        return self._counts[build]

    def _mark(self, build: Build) -> Mark:
        seen = self._seen(build)
        if seen["shown"]:  # one failure in that many runs was an accident
            return "untested" if seen["shown"] == 1 and seen.total() >= MOST_RUNS else "bad"
        return "good" if seen["absent"] > seen["unclear"] else "untested"

    def _summary(self, build: Build) -> Tested:
        runs = self._runs[build]
        mark = self._mark(build)
        merged = merge_runs(runs)
        if mark == "bad" and (failure := self.failure_on(build)):
            merged = replace(failure, runs=merged.runs, failures=merged.failures)
        return Tested(build=build, outcome=merged.without_saved_call(), mark=mark)

    def _affordable(self, build: Build, seconds: float) -> int:
        cost = self._session.runner.start_seconds + sum(map(self._duration, self._runs.get(build, [])[:1]))
        return int(min(seconds / cost, MOST_RUNS))

    def _duration(self, run: Outcome) -> float:
        """A run that did not end has no time of its own, so it is given the first good run's."""
        if run.verdict == "timeout":
            return self._limit() or DEFAULT_TIMEOUT
        return run.seconds or self._good_seconds or 0

    def _run_until_enough(
        self, builds: Sequence[Build], missing: Callable[[Build], int], final: bool = False
    ) -> None:
        while trials := [
            trial for build in builds for trial in self._next_trials(build, missing(build), final)
        ]:
            self._run(trials)

    def _run(self, trials: Sequence[Trial]) -> None:
        for trial, outcome in zip(trials, self._session.run(trials), strict=True):
            self._record(trial.build, outcome)

    def _next_trials(self, build: Build, missing: int, final: bool) -> list[Trial]:
        """Batches double, so that few runs are wasted. Those that confirm a steady failure all go at once."""
        done = len(self._runs.get(build, ()))
        is_foreseen = (final or self._mark(build) == "bad") and not self._rate().is_flaky
        count = min(missing, _LARGEST_BATCH if done and is_foreseen else max(done, 1), _LARGEST_BATCH)
        return [self._trial(build, number) for number in range(done, done + count)]

    def _trial(self, build: Build, number: int) -> Trial:
        return Trial(
            repro=self.rule.repro,
            build=build,
            options=self._options_for(build, number),
            repetition=number,
            exits_quickly=number > 0 and self.rule.shows_before_exit,
        )

    def _record(self, build: Build, outcome: Outcome) -> None:
        self._runs.setdefault(build, []).append(outcome)
        self._counts.pop(build, None)
        if self._good_seconds is None and outcome.verdict == "pass":
            self._good_seconds = outcome.seconds
        at_another_place = build == self._bad_end and self.rule.judge(outcome) == "unclear"
        if at_another_place and outcome.verdict == self.rule.wanted[0].verdict:
            self.amend(wanted=(*self.rule.wanted, outcome))

    def _limit(self) -> float | None:
        if self._options.timeout or self._good_seconds is None or not self.rule.may_be_a_hang:
            return self._options.timeout
        return max(_SHORTEST_LIMIT, math.ceil(_HANG_FACTOR * self._good_seconds))

    def _options_for(self, build: Build, repetition: int) -> Options:
        options = replace(self._options, timeout=self._limit())
        if options.watch == "second" and not self._worth_watching(build, repetition):
            return replace(options, watch="off")
        return options

    def _worth_watching(self, build: Build, repetition: int) -> bool:
        rule = self.rule
        if rule.match:
            return False
        failure = self.failure_on(build)
        if not rule.wanted or rule.needs_watching or (failure and failure.found_by_watching):
            return True
        # A build's first run is watched if that is quick, since the op tells two failures on one line apart.
        tells_more = rule.any_failure or rule.wanted[0].op is not None
        return repetition == 0 and tells_more and self._duration(rule.wanted[0]) < SPARE_SECONDS
