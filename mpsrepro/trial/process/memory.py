"""How much memory a trial's processes hold. It is polled, since macOS ignores the rlimit."""

import contextlib
import ctypes
import struct
import sys
import time

import psutil

_RESCAN_SECONDS = 0.25
_RUSAGE_INFO_V0 = struct.Struct("16x7Q Q 2Q")


def default_memory_limit() -> int:
    return int(psutil.virtual_memory().total * 0.75)


class MemoryGauge:
    def __init__(self, warden: int, trial: int, limit: int | None) -> None:
        self._warden = warden
        self._pids = [trial]
        self._limit = limit
        self._scanned = time.monotonic()
        self.peak = 0

    def is_over_limit(self) -> bool:
        if time.monotonic() - self._scanned > _RESCAN_SECONDS:  # listing all processes is the slow part
            with contextlib.suppress(psutil.Error):
                self._pids = [child.pid for child in psutil.Process(self._warden).children(recursive=True)]
            self._scanned = time.monotonic()
        used = sum(_held_by(pid, shared=len(self._pids) > 1) for pid in self._pids)
        self.peak = max(self.peak, used)
        return self._limit is not None and used > self._limit


def _held_by(pid: int, shared: bool) -> int:
    """With `shared`, pages that forked workers have in common are counted once."""
    if sys.platform == "darwin":
        return _footprint(pid)
    try:
        process = psutil.Process(pid)
        return int(process.memory_full_info().pss if shared else process.memory_info().rss)
    except psutil.Error:
        return 0


def _footprint(pid: int) -> int:
    """What Activity Monitor shows: unlike the resident size, it includes Metal's buffers."""
    usage = ctypes.create_string_buffer(_RUSAGE_INFO_V0.size)
    failed = ctypes.CDLL("/usr/lib/libproc.dylib").proc_pid_rusage(pid, 0, usage)
    return 0 if failed else int(_RUSAGE_INFO_V0.unpack(usage.raw)[7])
