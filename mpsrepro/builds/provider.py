"""Turn builds into environments, for any number of threads at once.

An installed build with no extra packages needs none of the store, which is imported only when it is needed.
"""

import functools
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple, Self

from mpsrepro.builds.environment.fingerprint import digest, environment_fingerprint, requirements_fingerprint
from mpsrepro.builds.environment.interpreter import default_python, inspect, users_python, with_torch
from mpsrepro.builds.spec import short_name
from mpsrepro.builds.work import Work
from mpsrepro.common.errors import BuildUnavailable
from mpsrepro.common.progress import Progress, no_progress
from mpsrepro.data.build import Build, Environment, Sources

if TYPE_CHECKING:
    from mpsrepro.builds.environment.prepare import Prepared

WAITING_PREFETCHES = 2
RETRY_SECONDS = 120
"""For so long a failure is remembered, so that a hundred trials do not each download a bad wheel."""
_TIDYING_SECONDS = 2


class _Order(NamedTuple):
    build: Build
    requirements: tuple[str, ...]
    sources: Sources


class _Job:
    """One preparation, in a daemon thread: a read from a stalled connection cannot be interrupted."""

    def __init__(self, order: _Order, work: Work) -> None:
        self.result: Future[Prepared] = Future()
        self.ended = float("inf")
        self.holds = ExitStack()
        """Keeps what was prepared from being pruned before its first user holds it."""
        threading.Thread(target=self._run, args=(order, work), daemon=True).start()

    def _run(self, order: _Order, work: Work) -> None:
        try:
            from mpsrepro.builds.environment.prepare import prepare

            self.result.set_result(prepare(*order, self.holds, work))
        except Exception as error:
            self.holds.close()
            self.ended = time.monotonic()
            self.result.set_exception(_explained(error, order.build))


class Provider:
    def __init__(self, progress: Progress = no_progress) -> None:
        self._work = Work(progress)
        self._lock = threading.RLock()
        self._jobs: dict[_Order, _Job] = {}
        self._opened: set[_Job] = set()
        self._waiting: deque[_Order] = deque(maxlen=WAITING_PREFETCHES)
        self._is_prefetching = False
        self._fingerprint = functools.cache(environment_fingerprint)
        self._requirements = functools.cache(requirements_fingerprint)
        self._source_of = functools.cache(_source_of)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
        with self._lock:
            jobs = list(self._jobs.values())
        for job in jobs:
            if wait([job.result], timeout=_TIDYING_SECONDS).done and not job.result.exception():
                job.holds.close()
                job.result.result().drop_provisional()

    def cancel(self) -> None:
        """End downloads and installs now: threads that wait in `open` get `BuildUnavailable`."""
        self._work.cancel()

    @contextmanager
    def open(self, build: Build, requirements: Sequence[str], sources: Sources) -> Iterator[Environment]:
        """The environment is in use, and safe from pruning, while this is open."""
        if build.origin == "installed" and not requirements:
            yield Environment(python=with_torch(build.location or default_python(sources)).python)
            return
        order = _Order(build, tuple(requirements), sources)
        while True:
            job = self._job(order, is_opened=True)
            while not wait([job.result], timeout=0.05).done:
                self._work.check()
            with ExitStack() as holds:
                is_whole = job.result.result().hold(holds, self._work)
                with self._lock:
                    job.holds.close()
                    if not is_whole and self._jobs.get(order) is job:
                        del self._jobs[order]
                if is_whole:
                    yield job.result.result().environment
                    return

    def identity(self, build: Build, requirements: Sequence[str], sources: Sources) -> str:
        """Changes whenever what would run changes. Nothing is fetched or installed for it."""
        extra = self._requirements(tuple(requirements))
        if build.origin == "installed":
            return digest(self._fingerprint(with_torch(build.location or default_python(sources))), extra)
        carried = self._fingerprint(inspect(users_python(sources)))
        return digest(build.origin, build.version, self._source_of(build, sources), carried, extra)

    def is_stored(self, build: Build, sources: Sources) -> bool:
        if build.origin == "installed":
            return True
        from mpsrepro.builds.store.stored_torch import stored_entries

        return bool(stored_entries(build, sources))

    def prefetch(self, build: Build, requirements: Sequence[str], sources: Sources) -> None:
        """Prepare a build in the background, one at a time. Only the newest few requests are kept."""
        if build.origin in ("installed", "source"):
            return
        with self._lock:
            self._waiting.append(_Order(build, tuple(requirements), sources))
            if not self._is_prefetching:
                self._is_prefetching = True
                threading.Thread(target=self._prefetch_all, daemon=True).start()

    def _prefetch_all(self) -> None:
        while True:
            with self._lock:
                self._is_prefetching = bool(self._waiting) and not self._work.cancelled.is_set()
                if not self._is_prefetching:
                    return
                job = self._job(self._waiting.popleft(), is_opened=False)
            wait([job.result])
            with self._lock:
                if job not in self._opened:
                    job.holds.close()

    def _job(self, order: _Order, *, is_opened: bool) -> _Job:
        with self._lock:
            job = self._jobs.get(order)
            if job is None or time.monotonic() - job.ended > RETRY_SECONDS:
                job = self._jobs[order] = _Job(order, self._work)
            if is_opened:
                self._opened.add(job)
            return job


def _source_of(build: Build, sources: Sources) -> str:
    from mpsrepro.builds.store.stored_torch import source_of

    return source_of(build, sources)


def _explained(error: Exception, build: Build) -> Exception:
    """A full disk or a lost index makes one build untestable, and does not end the command."""
    from mpsrepro.builds.errors import IndexUnreachable

    if isinstance(error, OSError):
        reason = ": ".join(filter(None, (error.strerror, error.filename and str(error.filename)))) or str(
            error
        )
    elif isinstance(error, BuildUnavailable | IndexUnreachable):
        reason = str(error)
    else:
        return error
    subject = "the extra packages" if build.origin == "installed" else f"torch {short_name(build)}"
    return BuildUnavailable(f"cannot install {subject}: {reason}")
