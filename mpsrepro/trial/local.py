"""The `Runner` for this machine."""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Self

from msgspec import json, structs

from mpsrepro.builds.provider import Provider
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.errors import BuildUnavailable
from mpsrepro.trial.bench import Bench
from mpsrepro.trial.examine import Examiner
from mpsrepro.trial.machine import this_machine
from mpsrepro.trial.skipped import skipped
from mpsrepro.trial.supervisor import Echo
from mpsrepro.trial.variables import variables_for

_QUEUED_FOR_EACH_JOB = 8
_MOST_IDLE_BUILDS = 2  # with the one at work, what `bisect --metric` takes turns among


class _OpenBuild:
    def __init__(self) -> None:
        self.resources = ExitStack()
        self.examiner: Examiner | None = None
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
        self._builds: OrderedDict[bytes, _OpenBuild] = OrderedDict()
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
            with self._examiner(trial) as examiner:
                outcome = structs.replace(examiner.examine(trial), machine=this_machine())
        except BuildUnavailable as error:
            return skipped(trial, this_machine(), "build", str(error))
        if self._stop.is_set():
            self.cut_short.append((trial, outcome))
        return outcome

    @contextmanager
    def _examiner(self, trial: Trial) -> Iterator[Examiner]:
        options = trial.options
        variables = (options.env, trial.repro.env, options.trust, options.allow_network)
        key = json.encode([trial.build, trial.requirements, options.sources, repr(variables)])
        with self._lock:
            build = self._builds.setdefault(key, _OpenBuild())
            self._builds.move_to_end(key)
            build.users += 1
            self._close_idle_builds()
        try:
            with build.lock:
                build.examiner = build.examiner or self._open(trial, build.resources)
            yield build.examiner
        finally:
            with self._lock:
                build.users -= 1

    def _open(self, trial: Trial, resources: ExitStack) -> Examiner:
        opening = self._provider.open(trial.build, trial.requirements, trial.options.sources)
        environment = resources.enter_context(opening)
        bench = Bench(environment, variables_for(trial, environment), self._jobs, self._stop)
        return Examiner(resources.enter_context(closing(bench)), self._echo)

    def _close_idle_builds(self) -> None:
        """An open build holds memory here, and its place in the store."""
        idle = [key for key, build in self._builds.items() if not build.users]
        for key in idle[:-_MOST_IDLE_BUILDS]:
            self._builds.pop(key).resources.close()
