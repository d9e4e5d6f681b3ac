"""How much memory a trial's processes hold. It is polled, since macOS ignores the rlimit."""

import contextlib
import time
from typing import Any

import psutil

from mpsrepro.probe import system
from mpsrepro.probe.process_info import footprint

_RESCAN_SECONDS = 0.25
_SHARE_OF_RAM = 0.75
# MPS refuses to allocate beyond 1.7 times what Metal recommends, which is less than the RAM.
_SHARE_WITH_MPS = 1.7


def room_for_trials() -> int:
    """What all trials together may hold, unless one is alone."""
    return int(psutil.virtual_memory().total * _SHARE_OF_RAM)


def default_memory_limit(uses_mps: bool) -> int:
    """The limit of one trial. MPS's own out-of-memory error comes first, since a repro may be about it."""
    share = _SHARE_WITH_MPS if uses_mps and system.IS_MAC else _SHARE_OF_RAM
    return int(psutil.virtual_memory().total * share)


class MemoryGauge:
    def __init__(self, warden: int, trial: int, limit: int | None) -> None:
        self._warden = warden
        self._pids = [trial]
        self._limit = limit
        self._scanned = time.monotonic()
        self.held = self.peak = 0

    def is_over_limit(self) -> bool:
        if time.monotonic() - self._scanned > _RESCAN_SECONDS:  # listing all processes is the slow part
            with contextlib.suppress(psutil.Error, OSError):  # an enclosing sandbox may refuse the list
                self._pids = [child.pid for child in psutil.Process(self._warden).children(recursive=True)]
            self._scanned = time.monotonic()
        self.held = sum(_held_by(pid, shared=len(self._pids) > 1) for pid in self._pids)
        self.peak = max(self.peak, self.held)
        return self._limit is not None and self.held > self._limit


def _held_by(pid: int, shared: bool) -> int:
    """With `shared`, pages that forked workers have in common are counted once."""
    if system.IS_MAC:
        return footprint(pid) or 0
    try:
        process: Any = psutil.Process(pid)  # its stubs for macOS have no `pss`
        return int(process.memory_full_info().pss if shared else process.memory_info().rss)
    except psutil.Error:
        return 0
