"""What every part of the probe knows of the trial that it runs in."""

from __future__ import annotations

import os
import sysconfig

from .protocol.channel import Channel
from .protocol.request import PROBE_FOLDER, Request


class Context:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.channel = Channel(request.channel)
        self.device = request.devices[-1]
        """The device under test, such as `mps`, `cuda:0` or `cpu`."""
        self.script = request.script
        """The file name in the repro's own frames."""
        self.is_child = False
        """True in a Python process that the repro started."""
        self._libraries = tuple({sysconfig.get_path("stdlib") + os.sep, PROBE_FOLDER + os.sep, "<"})

    def is_users(self, file: str) -> bool:
        """Whether code is the user's own, and not Python's, a library's or ours."""
        if file == self.script:
            return True
        return not file.startswith(self._libraries) and "-packages" + os.sep not in file
