"""Entering the sandbox of the system at hand."""

from __future__ import annotations

import platform
import socket

from .policy import Policy, SandboxUnavailable


def confine(policy: Policy, warden: socket.socket) -> None:
    system = platform.system()
    if system == "Linux":
        from . import linux

        linux.confine(policy, warden)
    elif system == "Darwin":
        from . import seatbelt

        seatbelt.confine(policy)
    else:
        raise SandboxUnavailable(f"there is no sandbox for {system}")
