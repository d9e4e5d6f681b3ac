"""What every kind of trial is given."""

from __future__ import annotations

import os
import sys
import sysconfig
from types import FrameType
from typing import Any, Iterable

from .protocol.channel import Channel

PROBE_FOLDER = os.path.dirname(os.path.abspath(__file__))


class Context:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.channel = Channel(request["channel"])
        self.payload: dict[str, Any] = request["payload"]
        self.options: dict[str, Any] = request["options"]
        """The fields of `Options`."""
        self.device: str = request["device"]
        """The device under test, such as `mps`, `cuda:0` or `cpu`."""
        self.script: str = request["script"]
        """The file name in the repro's own frames."""
        self.is_child = False
        """True in a Python process that the repro started."""
        self._libraries = tuple({sysconfig.get_path("stdlib") + os.sep, PROBE_FOLDER + os.sep, "<"})

    def is_users(self, file: str) -> bool:
        """Whether code is the user's own, and not Python's, a library's or ours."""
        if file == self.script:
            return True
        return not file.startswith(self._libraries) and "-packages" + os.sep not in file

    def stack(self, frame: FrameType | None = None) -> list[dict[str, Any]]:
        """The stack that leads to `frame` (by default the caller's), as `Frame` fields."""
        frames = []
        frame = frame or sys._getframe(1)
        while frame is not None:
            frames.append((frame, frame.f_lineno))
            frame = frame.f_back
        return describe_frames(reversed(frames))


def describe_frames(frames: Iterable[tuple[FrameType, int]]) -> list[dict[str, Any]]:
    return [
        {"file": frame.f_code.co_filename, "line": line or 0, "function": frame.f_code.co_name}
        for frame, line in frames
        if not frame.f_code.co_filename.startswith(PROBE_FOLDER)
    ]
