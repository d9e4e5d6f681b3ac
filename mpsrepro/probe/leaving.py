"""Ending a trial without taking torch apart, which takes ten times as long as a small repro."""

from __future__ import annotations

import atexit
import ctypes
import gc
import os
import sys
import threading
from typing import Any, NoReturn


def leave_quickly(code: Any) -> NoReturn:
    """All that the repro itself would see of `sys.exit(code)`: threads, handlers, finalisers, flushes."""
    if not isinstance(code, (int, type(None))):
        print(code, file=sys.stderr)
        code = 1
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        streams = sys.stdout, sys.stderr
        del sys.modules["__main__"]
        gc.collect()
        ctypes.CDLL(None).fflush(None)
        for stream in streams:
            stream.flush()
    finally:
        os._exit((code or 0) & 0xFF)
