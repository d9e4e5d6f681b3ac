"""The `Runner` for this machine."""

import logging
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Self

from msgspec import json, structs

from mpsrepro.builds.provider import Provider
from mpsrepro.common.errors import BuildUnavailable, ProtocolError
from mpsrepro.common.progress import Progress, no_progress
from mpsrepro.common.text import loggable
from mpsrepro.common.waiting import result_of
from mpsrepro.data.build import Build, Sources
from mpsrepro.data.family import Family
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import START_SECONDS, Reply, Trial, skipped
from mpsrepro.trial.machine import this_machine
from mpsrepro.trial.open_build import OpenBuild
from mpsrepro.trial.process.launcher import start_method
from mpsrepro.trial.process.variables import variables_for
from mpsrepro.trial.runs import TrialRuns
from mpsrepro.trial.shared_gpu import SharedGpu

logger = logging.getLogger(__name__)

_QUEUED_FOR_EACH_JOB = 8
_MOST_IDLE_BUILDS = 2  # with the one at work, what `bisect --metric` takes turns among


class _SharedBuild:
    def __init__(self) -> None:
        self.resources = ExitStack()
        self.runs: TrialRuns | None = None
        self.users = 0
        self.lock = threading.Lock()


class LocalRunner:
    """Leaving the `with` block ends every trial, and waits until nothing of them is left."""

    workers = 1

    def __init__(self, jobs: int, progress: Progress = no_progress, builds_in_turn: int = 0) -> None:
        """`builds_in_turn` is how many builds the command keeps coming back to. They stay open."""
        self._most_idle = max(_MOST_IDLE_BUILDS, builds_in_turn - 1)
        self.machine = this_machine()
        self.jobs = jobs
        self.start_seconds = START_SECONDS[start_method()]
        self._progress = progress
        self._gpu = SharedGpu(jobs)
        self._builds: OrderedDict[bytes, _SharedBuild] = OrderedDict()
        self._lock = threading.Lock()
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __call__(self, trials: Iterable[Trial]) -> Iterator[Reply]:
        queued: deque[Future[Reply]] = deque()
        try:
            for trial in trials:
                queued.append(self._submit(trial))
                while queued and (queued[0].done() or len(queued) >= self.jobs * _QUEUED_FOR_EACH_JOB):
                    yield result_of(queued.popleft())
            while queued:
                yield result_of(queued.popleft())
        finally:
            for future in queued:
                future.cancel()

    def identify(self, trial: Trial) -> str:
        return f"{build_identity(self._provider, trial)} on {self.machine}"

    def is_stored(self, build: Build, sources: Sources) -> bool:
        return self._provider.is_stored(build, sources)

    def prefetch(self, trial: Trial) -> None:
        self._provider.prefetch(trial.build, trial.requirements, trial.options.sources)

    def on_one_machine(self) -> Self:
        return self

    def stop(self) -> list[tuple[Trial, Outcome]]:
        self._stopping.set()
        with self._provider:
            self._provider.cancel()  # first, or the threads would wait for a download
            self._threads.shutdown(cancel_futures=True)
            while self._builds:
                self._builds.popitem()[1].resources.close()
        cut_short = self._cut_short
        self._start()
        return cut_short

    def _start(self) -> None:
        """None of these holds anything until the first trial."""
        self._provider = Provider(self._progress)
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(self.jobs, "trial")
        self._unfinished: set[Future[Reply]] = set()
        self._cut_short: list[tuple[Trial, Outcome]] = []

    def _submit(self, trial: Trial) -> Future[Reply]:
        future = self._threads.submit(self._run, trial)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def _run(self, trial: Trial) -> Reply:
        if trial.repro.unreadable:
            return skipped(trial, self.machine, Family.UNREADABLE, trial.repro.unreadable)
        try:
            with self._runs_on(trial) as runs:
                reply = runs.carry_out(trial)
        except BuildUnavailable as error:
            logger.info("%s is unavailable: %s", trial.build.label, loggable(str(error)))
            return skipped(trial, self.machine, Family.BUILD, str(error))
        except (ProtocolError, OSError) as error:
            if not trial.runs_the_repro:
                raise
            # The repro may have spoilt the channel or filled the disk, and must not end a whole batch.
            reason = f"mpsrepro could not read what its own probe sent ({error}); please report this"
            if isinstance(error, OSError):
                reason = f"the trial's files could not be made or read: {error}"
            return skipped(trial, self.machine, Family.INTERNAL, reason)
        outcome = structs.replace(reply.outcome, machine=self.machine)
        if self._stopping.is_set():
            self._cut_short.append((trial, outcome))
        return structs.replace(reply, outcome=outcome)

    @contextmanager
    def _runs_on(self, trial: Trial) -> Iterator[TrialRuns]:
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
                build.runs = build.runs or self._open(trial, build.resources)
            yield build.runs
        finally:
            with self._lock:
                build.users -= 1

    def _open(self, trial: Trial, resources: ExitStack) -> TrialRuns:
        opening = self._provider.open(trial.build, trial.requirements, trial.options.sources)
        environment = resources.enter_context(opening)
        logger.info("%s runs with %s", trial.build.label, environment.python)
        variables = variables_for(trial, environment)
        build = OpenBuild(environment, variables, self.jobs, self._stopping, self._has_idle_core)
        return TrialRuns(
            resources.enter_context(closing(build)), self._gpu, self.identify, self._progress.output
        )

    def _has_idle_core(self) -> bool:
        """Trials that are still queued count too, since they take a core in a moment."""
        return min(len(self._unfinished), self.jobs) < (os.cpu_count() or 1)

    def _close_idle_builds(self) -> None:
        """An open build holds memory here, and its place in the store."""
        idle = [key for key, build in self._builds.items() if not build.users]
        for key in idle[: -self._most_idle]:
            self._builds.pop(key).resources.close()


def build_identity(provider: Provider, trial: Trial) -> str:
    """Changes whenever what would run changes. A build that cannot be had goes by its name."""
    try:
        return provider.identity(trial.build, trial.requirements, trial.options.sources)
    except BuildUnavailable as error:
        logger.debug("%s has no identity: %s", trial.build.label, loggable(str(error)))
        return trial.build.label
