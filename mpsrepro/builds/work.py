"""Slow work that shows its progress, and that another thread can end at once."""

import logging
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from mpsrepro.common.errors import BuildUnavailable
from mpsrepro.common.progress import Activity, Progress, no_progress
from mpsrepro.common.text import loggable

logger = logging.getLogger(__name__)


class Work:
    def __init__(self, progress: Progress = no_progress) -> None:
        self.progress = progress
        self.cancelled = threading.Event()
        self._children: set[int] = set()
        self._lock = threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self.cancelled.set()
            for child in self._children:
                _kill(child)

    def check(self, after: float = 0) -> None:
        """Wait that many seconds, and raise if the work is cancelled."""
        if self.cancelled.wait(after):
            raise BuildUnavailable("interrupted")

    @contextmanager
    def step(self, key: str, text: str) -> Iterator[None]:
        self.progress(Activity(key=key, text=text))
        try:
            yield
        finally:
            self.progress(Activity(key=key, text=text, finished=True))

    def run(
        self, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a command in a session of its own, so that its helpers end with it and Ctrl-C is ours."""
        with self._lock:
            self.check()
            logger.info("running %s", loggable(shlex.join(command)))
            child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
            self._children.add(child.pid)
        with child:
            try:
                stdout, stderr = child.communicate()
            except BaseException:
                _kill(child.pid)
                raise
            finally:
                with self._lock:
                    self._children.discard(child.pid)
        self.check()
        if child.returncode:
            logger.debug(
                "%s ended with status %d: %s", command[0], child.returncode, loggable(stderr.strip())
            )
        return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)


def _kill(session: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says the second of a zombie.
        os.killpg(session, signal.SIGKILL)
