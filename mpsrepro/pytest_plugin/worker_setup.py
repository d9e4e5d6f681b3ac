"""Turns a fresh interpreter into a pytest that leaves all reporting to the one that started it."""

import os
import signal
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from _pytest import capture

from mpsrepro.pytest_plugin.link import CAPTURE_PREFIXES

_CONTROLLERS_OPTIONS: dict[str, Any] = {
    "xmlpath": None,
    "pastebin": None,
    "cacheclear": False,
    "log_file_mode": "a",
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "numprocesses": None,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "mpsrepro_torch": None,
}
_CONTROLLERS_PLUGINS = ("lfplugin", "lfplugin-collwrapper", "lfplugin-collskip", "nfplugin")


class _WriterOnly:
    """The terminal reporter without its hooks: live logs and pdb can write, and no summary appears."""

    def __init__(self, reporter: object) -> None:
        self._reporter = reporter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reporter, name)


def leave_options_to_controller(config: pytest.Config) -> None:
    vars(config.option).update(_CONTROLLERS_OPTIONS)


def leave_reporting_to_controller(config: pytest.Config) -> None:
    plugins = config.pluginmanager
    for name in filter(plugins.has_plugin, _CONTROLLERS_PLUGINS):
        plugins.unregister(name=name)
    if plugins.has_plugin("terminalreporter"):
        plugins.register(_WriterOnly(plugins.unregister(name="terminalreporter")), "terminalreporter")


def capture_into(folder: Path) -> None:
    """Make pytest capture into named files, or Metal's message would vanish with the process."""
    create = capture.FDCaptureBase.__init__

    def create_named(self: Any, targetfd: int) -> None:
        named = partial(tempfile.NamedTemporaryFile, dir=folder, prefix=CAPTURE_PREFIXES.get(targetfd))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(capture, "TemporaryFile", named)
            create(self, targetfd)

    capture.FDCaptureBase.__init__ = create_named  # type: ignore[method-assign]


def end_with(controller: int) -> None:
    """End this process when the controller ends, since one that is killed cannot stop its worker."""
    # Bound now, since tests replace these.
    parent, sleep, kill_group = os.getppid, time.sleep, os.killpg

    def watch() -> None:
        while parent() == controller:
            sleep(0.5)
        kill_group(0, signal.SIGKILL)

    threading.Thread(target=watch, name="mpsrepro-watchdog", daemon=True).start()
