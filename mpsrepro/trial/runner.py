"""The `Runner` for this machine."""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Self

from msgspec import json, structs

from mpsrepro.builds.provider import Provider
from mpsrepro.common.errors import BuildUnavailable
from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Machine, Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.trial.machine import this_machine
from mpsrepro.trial.process.open_build import OpenBuild
from mpsrepro.trial.process.supervisor import Echo
from mpsrepro.trial.process.variables import variables_for
from mpsrepro.trial.runs import TrialRunner

_QUEUED_FOR_EACH_JOB = 8
_MOST_IDLE_BUILDS = 2  # with the one at work, what `bisect --metric` takes turns among


class _SharedBuild:
    def __init__(self) -> None:
        self.resources = ExitStack()
        self.trial_runner: TrialRunner | None = None
        self.users = 0
        self.lock = threading.Lock()


class LocalRunner:
    """Leaving the `with` block ends every trial, and waits until nothing of them is left."""

    def __init__(self, provider: Provider, jobs: int, echo: Echo | None = None) -> None:
        """`echo` is given the live output of the user's own programs."""
        self._provider = provider
        self._jobs = jobs
        self._echo = echo
        self._stop = threading.Event()
        self._workers = ThreadPoolExecutor(jobs, "trial")
        self._builds: OrderedDict[bytes, _SharedBuild] = OrderedDict()
        self._lock = threading.Lock()
        self.cut_short: list[tuple[Trial, Outcome]] = []
        """The trials that were under way when the runner was closed, with what they had found."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        if exception[0] is KeyboardInterrupt:
            self._provider.cancel()
        self._workers.shutdown(cancel_futures=True)
        while self._builds:
            self._builds.popitem()[1].resources.close()

    def __call__(self, trials: Iterable[Trial]) -> Iterator[Outcome]:
        queued: deque[Future[Outcome]] = deque()
        try:
            for trial in trials:
                queued.append(self._workers.submit(self.run, trial))
                while queued and (queued[0].done() or len(queued) >= self._jobs * _QUEUED_FOR_EACH_JOB):
                    yield queued.popleft().result()
            while queued:
                yield queued.popleft().result()
        finally:
            for future in queued:
                future.cancel()

    def run(self, trial: Trial) -> Outcome:
        """One trial, in the caller's thread."""
        if trial.repro.unreadable:
            return skipped(trial, this_machine(), "unreadable", trial.repro.unreadable)
        try:
            with self._trial_runner(trial) as trial_runner:
                outcome = structs.replace(trial_runner.run(trial), machine=this_machine())
        except BuildUnavailable as error:
            return skipped(trial, this_machine(), "build", str(error))
        if self._stop.is_set():
            self.cut_short.append((trial, outcome))
        return outcome

    @contextmanager
    def _trial_runner(self, trial: Trial) -> Iterator[TrialRunner]:
        options = trial.options
        variables = (options.env, trial.repro.env, options.trust, options.allow_network)
        key = json.encode([trial.build, trial.requirements, options.sources, repr(variables)])
        with self._lock:
            build = self._builds.setdefault(key, _SharedBuild())
            self._builds.move_to_end(key)
            build.users += 1
            self._close_idle_builds()
        try:
            with build.lock:
                build.trial_runner = build.trial_runner or self._open(trial, build.resources)
            yield build.trial_runner
        finally:
            with self._lock:
                build.users -= 1

    def _open(self, trial: Trial, resources: ExitStack) -> TrialRunner:
        opening = self._provider.open(trial.build, trial.requirements, trial.options.sources)
        environment = resources.enter_context(opening)
        build = OpenBuild(environment, variables_for(trial, environment), self._jobs, self._stop)
        return TrialRunner(resources.enter_context(closing(build)), self._echo)

    def _close_idle_builds(self) -> None:
        """An open build holds memory here, and its place in the store."""
        idle = [key for key, build in self._builds.items() if not build.users]
        for key in idle[:-_MOST_IDLE_BUILDS]:
            self._builds.pop(key).resources.close()


def skipped(trial: Trial, machine: Machine, family: str, reason: str) -> Outcome:
    return Outcome(
        repro=trial.repro.name,
        device=trial.options.device,
        build=BuildInfo(version=trial.build.version, commit=trial.build.commit),
        verdict="skip",
        family=family,
        message=reason,
        machine=machine,
    )
