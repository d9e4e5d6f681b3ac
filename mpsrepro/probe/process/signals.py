"""What a trial's process does when it gets a fatal signal."""

from __future__ import annotations

import ctypes
import faulthandler
import os
import signal

from ..protocol.channel import STACKS, TRAPS, Channel
from ..protocol.request import DUMP_SIGNAL

_FATAL = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)


def dump_stacks(channel: Channel) -> None:
    """Write the stacks to the channel on a fatal signal, and when the controller asks."""
    stacks = channel.open(STACKS, os.O_APPEND)
    faulthandler.enable(stacks)
    faulthandler.register(DUMP_SIGNAL, stacks)
    # A failed check on arm64 is a SIGTRAP. Its dump names no signal, so it has a file of its own.
    if signal.getsignal(signal.SIGTRAP) != signal.SIG_IGN:
        faulthandler.register(signal.SIGTRAP, channel.open(TRAPS, os.O_APPEND), chain=True)


def spare_crash_reports() -> None:
    """Exit with a fatal signal's number in place of dying of it. Call it before `dump_stacks`.

    macOS opens a dialog for each Python that dies, and a sweep may end hundreds. Only the dump then tells
    a crash from an exit, so this is not for a repro, which may turn faulthandler off.
    """
    faulthandler.disable()  # it passes a signal on to the handler that it finds when it is enabled
    library = ctypes.CDLL(None)
    for number in _FATAL:
        library.signal(int(number), library["_exit"])
