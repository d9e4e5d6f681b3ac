"""What the journal knows of a failing repro on each build."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from packaging.version import InvalidVersion, Version

from mpsrepro.bisect.result import Answer
from mpsrepro.data.build import Build, BuildInfo
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Options, Trial
from mpsrepro.diagnosis.blame import Elsewhere
from mpsrepro.failure.same import same_failure
from mpsrepro.session.journal import Journal
from mpsrepro.trial.tally import tally
from mpsrepro.trial.verdict.watched import found_by_watching, was_watched

CHANCE_OF_A_MISS = 0.05
_SERIES_FOR_EVERY_TORCH = 3

Standing = Literal["fails", "passes", "fails otherwise", "untested"]


class Tried(Struct, frozen=True, kw_only=True):
    build: Build
    outcome: Outcome
    standing: Standing

    @property
    def name(self) -> str:
        """Never a label, which may be a path."""
        version = self.outcome.build.version or self.build.version
        return version or (f"commit {self.build.commit[:12]}" if self.build.commit else "unknown")

    @property
    def version(self) -> Version:
        return version_of(self.name)


class History(Struct, frozen=True, kw_only=True):
    builds: tuple[Tried, ...] = ()
    """Oldest first."""
    bisect: Answer | None = None

    def having(self, standing: Standing) -> list[Tried]:
        return [tried for tried in self.builds if tried.standing == standing]

    @property
    def elsewhere(self) -> Elsewhere:
        if self.having("passes"):
            return "passed-before" if self.is_regression else "passes"
        series = {tried.version.release[:2] for tried in self.having("fails")}
        searched = self.bisect is not None and self.bisect.status == "always-fails"
        return "always-fails" if searched or len(series) >= _SERIES_FOR_EVERY_TORCH else "unknown"

    @property
    def is_regression(self) -> bool:
        last = max((tried.version for tried in self.having("fails")), default=None)
        return any(last and tried.version < last for tried in self.having("passes"))

    @property
    def fixed_in(self) -> list[Tried]:
        """The builds that pass, and are newer than each that fails."""
        last = max((tried.version for tried in self.having("fails")), default=None)
        return [tried for tried in self.having("passes") if last and tried.version > last]


def version_of(text: str | None) -> Version:
    with suppress(InvalidVersion):
        return Version(Version(text or "").public)
    return Version("0")


def history_of(journal: Journal, trial: Trial, failure: Outcome) -> History:
    """Only runs under the same conditions count, and only a bisect of this very failure."""
    repro, options = trial.repro, trial.options
    runs: defaultdict[tuple[Build, BuildInfo], list[Outcome]] = defaultdict(list)
    for entry in journal.outcomes(repro):
        is_alike = _conditions(entry.options) == _conditions(options)
        if is_alike and entry.outcome.machine == failure.machine and entry.outcome.build.version:
            runs[entry.build, entry.outcome.build].append(entry.outcome)
    builds = {key: _tried(key[0], outcomes, failure) for key, outcomes in runs.items()}
    builds[trial.build, failure.build] = Tried(build=trial.build, outcome=failure, standing="fails")
    answer = journal.last_result("bisect", repro, options.device, Answer)
    if answer and not any(_is_alike(each.outcome, failure) for each in answer.tested):
        answer = None
    for each in answer.tested if answer else ():
        if each.mark != "untested":  # It may have run the failing op alone, which is another repro.
            standing: Standing = "fails" if each.mark == "bad" else "passes"
            tried = Tried(build=each.build, outcome=each.outcome, standing=standing)
            builds.setdefault((each.build, each.outcome.build), tried)
    return History(builds=tuple(sorted(builds.values(), key=lambda tried: tried.version)), bisect=answer)


def _conditions(options: Options) -> tuple[object, ...]:
    return options.device, sorted(options.env), options.rtol, options.atol


def _is_alike(outcome: Outcome, failure: Outcome) -> bool:
    return same_failure(failure, outcome) or same_failure(failure, outcome, same_source=False)


def _tried(build: Build, outcomes: Sequence[Outcome], failure: Outcome) -> Tried:
    telling = [outcome for outcome in outcomes if outcome.failed or _could_have_failed(outcome, failure)]
    outcome = tally(telling or outcomes)
    standing: Standing = "untested"
    if outcome.failed:
        standing = "fails" if _is_alike(outcome, failure) else "fails otherwise"
    elif telling and (1 - failure.failures / failure.runs) ** outcome.runs < CHANCE_OF_A_MISS:
        standing = "passes"
    return Tried(build=build, outcome=outcome, standing=standing)


def _could_have_failed(outcome: Outcome, failure: Outcome) -> bool:
    if outcome.verdict != "pass" or outcome.device != failure.device:
        return False
    if failure.verdict == "leak":
        return outcome.growth is not None
    return was_watched(outcome) or not found_by_watching(failure)
