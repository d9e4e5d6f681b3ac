"""From a target to its evidence, in two steps, so that the user is warned before the slow one."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from mpsrepro.common.progress import Progress
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Runner, Trial
from mpsrepro.diagnosis.history import History, history_of
from mpsrepro.diagnosis.pipeline import diagnose
from mpsrepro.diagnosis.result import Diagnosis
from mpsrepro.failure.same import same_failure
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.pipeline import find_failure
from mpsrepro.reduce.result import NotReduced, Reduction
from mpsrepro.report.evidence import Evidence, choose_script
from mpsrepro.report.privacy import Redactor
from mpsrepro.report.rate import is_flaky, runs_to_see, with_rate
from mpsrepro.report.regression import regression_test
from mpsrepro.report.text.builds import has_todays_nightly
from mpsrepro.report.text.versions import collect_environment
from mpsrepro.session.journal import Journal
from mpsrepro.sweep.result import Sweep
from mpsrepro.trial.choose import first_failing
from mpsrepro.trial.tally import tally

_NOT_FOR_THE_TRACKER = {
    "mps-limit": "PyTorch's tracker would take it as a feature request at most.",
    "program": "PyTorch's tracker is probably not the place for it.",
}


class NoFailure(Exception):
    """There is nothing to report. The message says what the repro did instead."""


@dataclass(frozen=True, kw_only=True)
class Request:
    builds: Sequence[Build]
    options: Options
    newest_nightly: Build | None = None
    tries: int | None = None
    """How many runs to wait for a failure."""
    fresh: bool = False
    reduce: bool = True
    brief: bool = False
    """For a comment, which has no use for a test or the environment."""


class Found(NamedTuple):
    repro: Repro
    build: Build
    failure: Outcome


@dataclass(frozen=True, kw_only=True)
class Case:
    repro: Repro
    build: Build
    failure: Outcome
    history: History
    diagnosis: Diagnosis
    redactor: Redactor
    tried_newest_nightly: bool

    @property
    def warnings(self) -> list[str]:
        """Reasons not to file it."""
        warnings = []
        if fixed := self.history.fixed_in:
            warnings.append(
                f"This is already fixed: it passes on torch {fixed[-1].name}. There may be nothing to file."
            )
        if advice := _NOT_FOR_THE_TRACKER.get(self.diagnosis.kind):
            warnings.append(f"Warning: this is probably not a PyTorch bug. {self.diagnosis.summary} {advice}")
        return warnings


class Inquiry:
    def __init__(self, runner: Runner, journal: Journal, request: Request, progress: Progress) -> None:
        """`runner` always runs. What is pasted is never taken from the journal."""
        self._runner, self._journal, self._request, self._progress = runner, journal, request, progress
        self._options = request.options
        self._remembering = runner if request.fresh else journal.recording(runner, reuse=True)

    def find_failure(self, repros: Sequence[Repro]) -> Found:
        """The first repro that fails, on the first build on which it does."""
        builds, tries = self._request.builds, self._request.tries
        repro = first_failing(repros, lambda several: (tally(self._on_each(one, builds)) for one in several))
        looks = dict(zip(builds, self._on_each(repro, builds), strict=True))
        for build, outcome in looks.items():
            if outcome.failed:
                return Found(repro, build, outcome)
        for build in [build for build in builds if looks[build].verdict == "pass"]:
            try:
                return Found(repro, build, find_failure(self._lab(self._remembering, build), repro, tries))
            except NotReduced as steady:
                looks[build] = steady.outcome
        raise NoFailure(self._why_not(repro, looks))

    def open_case(self, found: Found) -> Case:
        repro, build, failure = found
        lab = self._lab(self._remembering, build)
        failure = with_rate(lab, repro, failure)
        if is_flaky(failure):  # One pass on another build would prove nothing.
            list(
                self._on_each(
                    repro, [other for other in self._request.builds if other != build], runs_to_see(failure)
                )
            )
        history = history_of(self._journal, lab.trial(repro), failure)
        tested = [tried.build for tried in history.builds if tried.standing != "untested"]
        folders = filter(None, [repro.path and os.path.dirname(repro.path), repro.folder, os.getcwd()])
        return Case(
            repro=repro,
            build=build,
            failure=failure,
            history=history,
            diagnosis=diagnose(lab, repro, failure, history),
            redactor=Redactor(self._options.env, folders),
            tried_newest_nightly=self._request.newest_nightly in tested
            or has_todays_nightly(history, date.today()),
        )

    def gather(self, case: Case) -> Evidence:
        lab, request, device = self._lab(self._runner, case.build), self._request, self._options.device
        stored = None if request.fresh else self._journal.last_result("reduce", case.repro, device, Reduction)
        shown = choose_script(lab, case.repro, case.failure, case.redactor, stored, reduce=request.reduce)
        if shown is None:
            raise NoFailure(
                f"{case.repro.name} has failed ({case.failure.verdict}) but did not do so again, so there is "
                "nothing to report. --fresh forgets earlier runs, and --repeat N waits for a rare failure."
            )
        if request.reduce and shown.kind == "reduced":
            self._journal.save_result("reduce", case.repro, device, shown.reduction)
        wants_test = not request.brief and case.diagnosis.kind != "program"
        return Evidence(
            failure=case.failure,
            shown=shown,
            diagnosis=case.diagnosis,
            history=case.history,
            tried_newest_nightly=case.tried_newest_nightly,
            sweep=self._sweep(case),
            test=regression_test(lab, shown, case.failure) if wants_test else None,
            environment=None if request.brief else collect_environment(lab, case.repro),
        )

    def _sweep(self, case: Case) -> Sweep | None:
        sweep = self._journal.last_result("sweep", case.repro, self._options.device, Sweep)
        is_of_this = sweep and sweep.origin and same_failure(case.failure, sweep.origin)
        return sweep if is_of_this else None

    def _on_each(self, repro: Repro, builds: Sequence[Build], runs: int = 1) -> Iterator[Outcome]:
        return self._remembering(
            Trial(repro=repro, build=build, options=self._options, repetition=run)
            for build in builds
            for run in range(runs)
        )

    def _lab(self, runner: Runner, build: Build) -> Lab:
        return Lab(runner, build, self._options, self._progress)

    def _why_not(self, repro: Repro, looks: dict[Build, Outcome]) -> str:
        passes = [
            f"on torch {each.build.version} in {each.runs} of {each.runs} runs"
            for each in looks.values()
            if each.verdict == "pass"
        ]
        what = (
            f"passed {' and '.join(dict.fromkeys(passes))}"
            if passes
            else f"could not be tested ({next(iter(looks.values())).message})"
        )
        earlier = [
            entry.build.label
            for entry in self._journal.outcomes(repro)
            if entry.outcome.failed
            and entry.options.device == self._options.device
            and entry.build not in looks
        ]
        hint = f" It has failed before, with --torch {earlier[-1]}." if earlier else ""
        return f"{repro.name} {what}, so there is no bug to report.{hint}"
