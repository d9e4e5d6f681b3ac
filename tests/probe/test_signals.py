"""A process that spares macOS's crash report exits, and its dump still tells how it crashed."""

import signal
import subprocess
import sys

import pytest

from mpsrepro.probe.protocol.channel import STACKS, TRAPS
from mpsrepro.signatures import stacks

SPARING = """import ctypes, os, signal, sys
from mpsrepro.probe.process import signals
signals.spare_crash_reports()
signals.dump_stacks(signals.Channel(sys.argv[1]))
"""
CRASHES = {
    signal.SIGABRT: "os.abort()",
    signal.SIGSEGV: "ctypes.string_at(0)",
    signal.SIGTRAP: "signal.raise_signal(signal.SIGTRAP)",
}


@pytest.mark.slow
@pytest.mark.parametrize("number", CRASHES)
def test_it_exits_with_the_number_and_leaves_the_line(tmp_path, number):
    assert subprocess.run([sys.executable, "-c", SPARING + CRASHES[number], tmp_path]).returncode == number
    dump = stacks.with_trap(*((tmp_path / name).read_text() for name in (STACKS, TRAPS)))
    assert stacks.fatal_signal(dump) == number
    assert stacks.line_in(stacks.dumped_stack(dump, "<string>"), "<string>") == 5
