"""Where a reduction runs its trials, and keeps the best that it has so far."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from mpsrepro.common.progress import Activity, Progress, no_progress
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Runner, Trial
from mpsrepro.reduce.result import Reduction


@dataclass
class Lab:
    runner: Runner
    build: Build
    options: Options
    progress: Progress = no_progress
    good: Build | None = None
    """A build on which the repro passes."""
    best: Reduction | None = None
    """What is left to show after Ctrl-C. It has been seen to fail."""

    def trial(self, repro: Repro, repetition: int = 0, **changes: Any) -> Trial:
        """`changes` are fields of `Options`."""
        options = structs.replace(self.options, **changes)
        return Trial(repro=repro, build=self.build, options=options, repetition=repetition)

    def run(self, trial: Trial) -> Outcome:
        (outcome,) = self.run_all([trial])
        return outcome

    def run_all(self, trials: Iterable[Trial]) -> Iterator[Outcome]:
        return self.runner(trials)

    def say(self, text: str) -> None:
        self.progress(Activity(key="reduce", text=text))
