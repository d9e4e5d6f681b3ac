"""The folders in which Metal and MPSGraph write, whatever `TMPDIR` says."""

from __future__ import annotations

import contextlib
import glob
import os
import sys
from typing import Iterator

from .. import system

_GRAPHS = "com.apple.MetalPerformanceShadersGraph"
_NOTED = "process-"
_NOWHERE = "/var/empty"


def caches() -> str:
    """Metal's caches lie here, or for a program in a bundle, in a folder here that has the bundle's name."""
    return system.user_folder(system.USER_CACHE_DIR) or _NOWHERE


def graphs() -> str:
    """Each process that compiles a graph makes folders `mpsgraph-PID-...` here."""
    return os.path.join(system.user_folder(system.USER_TEMP_DIR) or _NOWHERE, _GRAPHS)


def create() -> None:
    """Make the parents that a confined process may not make. Without its cache, Metal can abort."""
    for folder in (graphs(), os.path.join(caches(), _bundle_name())):
        with contextlib.suppress(OSError):
            os.mkdir(folder)


def note_process(channel: str) -> None:
    """Have this process's graphs removed with the trial."""
    with contextlib.suppress(OSError):
        os.close(os.open(os.path.join(channel, f"{_NOTED}{os.getpid()}"), os.O_CREAT, 0o600))


def left_by(trial_folder: str) -> Iterator[str]:
    """The graphs of a trial's processes. MPSGraph leaves them behind, and they can be large."""
    parent = glob.escape(graphs())
    for note in glob.glob(os.path.join(glob.escape(trial_folder), "*", f"{_NOTED}*")):
        pid = note.rpartition("-")[2]
        if pid.isdigit():
            yield from glob.glob(os.path.join(parent, f"mpsgraph-{pid}-*"))


def _bundle_name() -> str:
    """The framework builds of Python, as from python.org and Homebrew, run from a bundle."""
    path = os.path.join(sys.base_prefix, "Resources", "Python.app", "Contents", "Info.plist")
    with contextlib.suppress(OSError, ValueError, KeyError), open(path, "rb") as file:
        import plistlib  # slow, and the warden has no use for it

        return str(plistlib.load(file)["CFBundleIdentifier"])
    return ""
