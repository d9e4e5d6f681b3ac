"""A worker's own `LocalRunner`, kept warm from one job to the next."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from msgspec.structs import replace

from mpsrepro.cluster.bundle_store import BundleStore
from mpsrepro.cluster.job import Job
from mpsrepro.cluster.member import Member
from mpsrepro.cluster.unpacking import Fetch, as_the_controller_sees, localise, unpack
from mpsrepro.common.errors import InputError
from mpsrepro.data.family import Family
from mpsrepro.data.trial import Reply, Trial, skipped
from mpsrepro.trial.runner import LocalRunner

_POLL_SECONDS = 0.2
_IDLE_SECONDS = 60
_SHUTDOWN_SECONDS = 2
_SIGNALS_OF_A_SHUTDOWN = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class Abandoned(Exception):
    """Nobody waits for the trial any more, or the worker is leaving."""


class Host:
    def __init__(self, member: Member, store: BundleStore) -> None:
        self.member = member
        self._store = store
        self._lock = threading.Lock()
        self._runner = LocalRunner(jobs=1)
        self._sessions: set[str] = set()
        self._last_used = time.monotonic()

    def carry_out(self, trial: Trial, job: Job, fetch: Fetch, is_wanted: Callable[[], bool]) -> Reply:
        """One job at a time, since trials that share a GPU disturb each other."""
        with self._lock:
            if job.session not in self._sessions:
                self._sessions.add(job.session)
                self._close()
            try:
                places = {bundle.path: unpack(bundle, self._store, fetch) for bundle in job.bundles}
                reply = self._run(localise(trial, places), is_wanted)
            except (InputError, OSError) as error:
                return skipped(
                    trial, self.member.machine, Family.CLUSTER, f"on the worker {self.member.host}: {error}"
                )
            finally:
                self._last_used = time.monotonic()
        reply = as_the_controller_sees(reply, job, places)
        return replace(reply, outcome=replace(reply.outcome, machine=self.member.machine))

    def close_if_idle(self) -> None:
        """Give back the memory of an imported torch."""
        if time.monotonic() - self._last_used > _IDLE_SECONDS and self._lock.acquire(blocking=False):
            try:
                self._close()
            finally:
                self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._close()

    def _run(self, trial: Trial, is_wanted: Callable[[], bool]) -> Reply:
        # A trusted trial starts in the user's folder, for which the copy stands here.
        folder = trial.repro.folder or os.path.dirname(trial.repro.path or "")
        with (
            contextlib.chdir(folder if trial.options.trust and folder else "."),
            ThreadPoolExecutor(1) as thread,
        ):
            running = thread.submit(next, self._runner([trial]))
            while wait([running], _POLL_SECONDS).not_done:
                self._go_on_if(is_wanted)
        outcome = running.result().outcome
        if outcome.signal in _SIGNALS_OF_A_SHUTDOWN or outcome.family == Family.INTERRUPTED:
            # Whatever killed the trial may be about to kill us, and then it must not count as a crash.
            time.sleep(_SHUTDOWN_SECONDS)
            self._go_on_if(is_wanted)
        return running.result()

    def _go_on_if(self, is_wanted: Callable[[], bool]) -> None:
        if not is_wanted():
            self._close()
            raise Abandoned

    def _close(self) -> None:
        self._runner.stop()
