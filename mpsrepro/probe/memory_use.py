"""How much memory this process holds, and how much its device's allocator does."""

from __future__ import annotations

import ctypes
import os
import sys

from .devices import module_of
from .protocol.device_names import kind_of

_LIBC = ctypes.CDLL(None)
_RUSAGE_INFO_V0 = 0


class _UsageV0(ctypes.Structure):
    """`rusage_info_v0` of macOS's sys/resource.h."""

    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        ("times_and_counts", ctypes.c_uint64 * 5),
        ("wired_size", ctypes.c_uint64),
        ("resident_size", ctypes.c_uint64),
        ("phys_footprint", ctypes.c_uint64),
        ("start_and_exit", ctypes.c_uint64 * 2),
    )


def process_bytes() -> int | None:
    """On macOS the footprint, which unlike the resident size counts Metal's buffers and compressed pages."""
    if sys.platform == "darwin":
        usage = _UsageV0()
        failed = _LIBC.proc_pid_rusage(os.getpid(), _RUSAGE_INFO_V0, ctypes.byref(usage))
        return None if failed else int(usage.phys_footprint)
    with open("/proc/self/statm") as statm:
        resident, file_backed = map(int, statm.read().split()[1:3])
    return (resident - file_backed) * os.sysconf("SC_PAGE_SIZE")


def return_free_memory() -> None:
    """glibc keeps what was freed, and a small leak would first use that up unseen."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def device_bytes(device: str) -> int | None:
    """What live tensors take, without what the allocator merely keeps for later."""
    if kind_of(device) == "cpu":
        return None
    module = module_of(device)
    counter = getattr(module, "current_allocated_memory", None) or getattr(module, "memory_allocated", None)
    return None if counter is None else int(counter())
