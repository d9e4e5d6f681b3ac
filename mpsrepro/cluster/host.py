"""A worker's own `LocalRunner`, kept warm from one job to the next."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from msgspec.structs import replace

from mpsrepro.builds.provider import Provider
from mpsrepro.cluster.job import Job
from mpsrepro.cluster.member import Card
from mpsrepro.cluster.parcel_store import Shelf
from mpsrepro.cluster.unpacking import Fetch, as_the_controller_sees, localise, unpack
from mpsrepro.common.errors import InputError
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.trial.runner import LocalRunner, skipped

_POLL_SECONDS = 0.2
_IDLE_SECONDS = 60
_LAST_BREATH_SECONDS = 2
_SIGNALS_OF_A_SHUTDOWN = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class Abandoned(Exception):
    """Nobody waits for the trial any more, or the worker is leaving."""


class Host:
    def __init__(self, card: Card, shelf: Shelf) -> None:
        self.card = card
        self._shelf = shelf
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._runner: LocalRunner | None = None
        self._sessions: set[str] = set()
        self._last_used = time.monotonic()

    def carry_out(self, job: Job, fetch: Fetch, is_wanted: Callable[[], bool]) -> Outcome:
        """One job at a time, since trials that share a GPU disturb each other."""
        with self._lock:
            if job.session not in self._sessions:
                self._sessions.add(job.session)
                self._close()
            try:
                places = {parcel.path: unpack(parcel, self._shelf, fetch) for parcel in job.parcels}
                outcome = self._run(localise(job.trial, places), is_wanted)
            except (InputError, OSError) as error:
                return skipped(
                    job.trial, self.card.machine, "cluster", f"on the worker {self.card.host}: {error}"
                )
            finally:
                self._last_used = time.monotonic()
        return replace(as_the_controller_sees(outcome, job, places), machine=self.card.machine)

    def rest_if_idle(self) -> None:
        """Give back the memory of an imported torch."""
        if time.monotonic() - self._last_used > _IDLE_SECONDS and self._lock.acquire(blocking=False):
            try:
                self._close()
            finally:
                self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._close()

    def _run(self, trial: Trial, is_wanted: Callable[[], bool]) -> Outcome:
        runner = self._runner or self._open()
        # A trusted trial starts in the user's folder, for which the copy stands here.
        folder = trial.repro.folder or os.path.dirname(trial.repro.path or "")
        with (
            contextlib.chdir(folder if trial.options.trust and folder else "."),
            ThreadPoolExecutor(1) as thread,
        ):
            running = thread.submit(next, runner([trial]))
            while wait([running], _POLL_SECONDS).not_done:
                self._go_on_if(is_wanted)
        outcome = running.result()
        if outcome.signal in _SIGNALS_OF_A_SHUTDOWN or outcome.family == "interrupted":
            # Whatever killed the trial may be about to kill us, and then it must not count as a crash.
            time.sleep(_LAST_BREATH_SECONDS)
            self._go_on_if(is_wanted)
        return outcome

    def _go_on_if(self, is_wanted: Callable[[], bool]) -> None:
        if not is_wanted():
            self._close()
            raise Abandoned

    def _open(self) -> LocalRunner:
        provider = self._resources.enter_context(Provider())
        self._runner = self._resources.enter_context(LocalRunner(provider, jobs=1))
        self._resources.callback(provider.cancel)  # First, or the runner would wait for a download.
        return self._runner

    def _close(self) -> None:
        self._runner = None
        self._resources.close()
