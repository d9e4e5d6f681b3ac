"""Entering the sandbox of the system at hand."""

from __future__ import annotations

import os
import socket

from .. import system
from .policy import Policy, SandboxUnavailable


def confine(policy: Policy, warden: socket.socket) -> None:
    if system.IS_LINUX:
        from . import linux

        linux.confine(policy, warden)
    elif system.IS_MAC:
        from . import seatbelt

        seatbelt.confine(policy)
    else:
        raise SandboxUnavailable(f"there is no sandbox for {os.uname().sysname}")
