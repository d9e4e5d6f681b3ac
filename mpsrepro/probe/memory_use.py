"""How much memory this process holds, and how much its device's allocator does."""

from __future__ import annotations

import ctypes
import os

from . import system
from .devices import module_of
from .process_info import footprint
from .protocol.device_names import kind_of

_LIBC = ctypes.CDLL(None)


def process_bytes() -> int | None:
    if system.IS_MAC:
        return footprint(os.getpid())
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
