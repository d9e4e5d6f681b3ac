"""What the journal knows of a failure on each build, and the runs that it takes to trust a pass."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from packaging.version import Version

from mpsrepro.bisect.result import Answer
from mpsrepro.common.versions import public_version
from mpsrepro.data.build import Build, BuildInfo
from mpsrepro.data.outcome import Outcome, merge_runs
from mpsrepro.data.trial import Options
from mpsrepro.failure.failure import Failure, Seen
from mpsrepro.session.session import Tester

Elsewhere = Literal["passed-before", "passes", "always-fails", "unknown"]
"""What other builds of torch do with the repro. With `passes`, only newer ones do."""

_SERIES_FOR_EVERY_TORCH = 3


class OnBuild(Struct, frozen=True, kw_only=True):
    build: Build
    outcome: Outcome
    """All its runs in one."""
    seen: Seen

    @property
    def name(self) -> str:
        return version_name(self.build, self.outcome)

    @property
    def version(self) -> Version:
        return public_version(self.name) or Version("0")

    @property
    def was_tested(self) -> bool:
        return self.seen != "unclear" or self.outcome.failed


class History(Struct, frozen=True, kw_only=True):
    builds: tuple[OnBuild, ...] = ()
    """Oldest first."""
    bisect: Answer | None = None

    def having(self, seen: Seen) -> list[OnBuild]:
        return [each for each in self.builds if each.seen == seen]

    @property
    def elsewhere(self) -> Elsewhere:
        if self.having("absent"):
            return "passed-before" if self.is_regression else "passes"
        series = {each.version.release[:2] for each in self.having("shown")}
        searched = self.bisect is not None and self.bisect.status == "always-fails"
        return "always-fails" if searched or len(series) >= _SERIES_FOR_EVERY_TORCH else "unknown"

    @property
    def is_regression(self) -> bool:
        last = max((each.version for each in self.having("shown")), default=None)
        return any(last and each.version < last for each in self.having("absent"))

    @property
    def fixed_in(self) -> list[OnBuild]:
        """The builds that pass, and are newer than each that fails."""
        last = max((each.version for each in self.having("shown")), default=None)
        return [each for each in self.having("absent") if last and each.version > last]


def version_name(build: Build, outcome: Outcome) -> str:
    """A build's name for strangers. Never its label, which may be a path."""
    return (
        outcome.build.version
        or build.version
        or (f"commit {build.commit[:12]}" if build.commit else "unknown")
    )


def settle_history(tester: Tester, failure: Failure) -> tuple[Failure, History]:
    """The history, once each build that has only passed, and is at hand, has passed or failed for sure.

    The failure comes back with its rate, if that had to be measured.
    """
    history = recorded_history(tester, failure)
    doubtful = [
        each.build
        for each in history.having("unclear")
        if failure.judge(each.outcome) == "absent"
        and not each.outcome.failed
        and tester.session.is_stored(each.build)
    ]
    if not doubtful:
        return failure, history
    failure = failure.measured(tester)
    for each in recorded_history(tester, failure).having("unclear"):
        if each.build in doubtful and each.build != tester.build:
            failure.is_absent(tester.on(each.build))  # its runs go into the journal
    return failure, recorded_history(tester, failure)


def recorded_history(tester: Tester, failure: Failure) -> History:
    """Only runs under the same conditions count, and only a bisect of this very failure."""
    journal, options, outcome = tester.session.journal, tester.options, failure.outcome
    runs: defaultdict[tuple[Build, BuildInfo], list[Outcome]] = defaultdict(list)
    for entry in journal.outcomes(failure.repro):
        is_alike = (
            _conditions(entry.options) == _conditions(options) and entry.build.pins == tester.build.pins
        )
        if is_alike and entry.outcome.machine == outcome.machine and entry.outcome.build.version:
            runs[entry.build, entry.outcome.build].append(entry.outcome)
    builds = {key: _on_build(key[0], outcomes, failure) for key, outcomes in runs.items()}
    builds[tester.build, outcome.build] = OnBuild(build=tester.build, outcome=outcome, seen="shown")
    answer = journal.last_result("bisect", failure.repro, options.device, Answer)
    # The bisect may have run the failing op alone, which is another script.
    tested = answer.tested if answer else ()
    if not any(
        "shown" in (failure.judge(each.outcome), failure.judge_other(each.outcome)) for each in tested
    ):
        answer, tested = None, ()
    # Only beside a change has the bisect made sure of a pass.
    sure = (
        {side.build for edge in (*answer.edges, *answer.coarser) for side in (edge.before, edge.after)}
        if answer
        else ()
    )
    for each in tested:
        known = builds.get((each.build, each.outcome.build))
        if (each.mark == "bad" or each.build in sure) and not (known and known.was_tested):
            seen: Seen = "shown" if each.mark == "bad" else "absent"
            builds[each.build, each.outcome.build] = OnBuild(
                build=each.build, outcome=each.outcome, seen=seen
            )
    return History(builds=tuple(sorted(builds.values(), key=lambda each: each.version)), bisect=answer)


def _conditions(options: Options) -> tuple[object, ...]:
    return options.device, sorted(options.env), options.rtol, options.atol


def _on_build(build: Build, outcomes: Sequence[Outcome], failure: Failure) -> OnBuild:
    telling = [outcome for outcome in outcomes if outcome.failed or failure.judge(outcome) == "absent"]
    merged = merge_runs(telling or outcomes)
    seen: Seen = "unclear"
    if failure.judge(merged) == "shown":
        seen = "shown"
    elif not merged.failed and len(telling) >= failure.rate.runs_to_rule_out:
        seen = "absent"
    return OnBuild(build=build, outcome=merged, seen=seen)
