"""Judge large calls on another thread, while the program goes on."""

from __future__ import annotations

import collections
import contextlib
import threading
from _thread import start_new_thread  # before it is patched: this thread is not the program's
from typing import Callable

import torch

MOST_BYTES = 256 << 20
"""Of the inputs of the jobs that wait. Beyond it, the program waits too."""
_IDLE_SECONDS = 1.0
"""So long its thread waits for more work, since OpenMP starts a whole team for each new thread."""


class Background:
    """Its thread ends at `wait`, or when there is no more work. So a program that forks sees none."""

    def __init__(self) -> None:
        self._jobs: collections.deque[tuple[Callable[[], None], int]] = collections.deque()
        self._bytes = 0
        self._is_running = self._must_end = False
        self._changed = threading.Condition()

    def add(self, job: Callable[[], None], size: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._jobs or self._bytes + size <= MOST_BYTES)
            if not self._is_running:
                start_new_thread(self._work, ())
                self._is_running, self._must_end = True, False
            self._jobs.append((job, size))
            self._bytes += size
            self._changed.notify_all()

    def wait(self) -> None:
        with self._changed:
            self._must_end = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._is_running)

    def _work(self) -> None:
        torch.set_grad_enabled(False)
        while self._wait_for_a_job():
            with contextlib.suppress(OSError):  # a full disk must not leave the program waiting
                self._jobs[0][0]()
            with self._changed:
                self._bytes -= self._jobs.popleft()[1]
                self._changed.notify_all()

    def _wait_for_a_job(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._must_end, _IDLE_SECONDS)
            self._is_running = bool(self._jobs)
            self._changed.notify_all()
            return self._is_running
