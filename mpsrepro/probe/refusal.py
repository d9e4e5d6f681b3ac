"""Called by what stands in for a carried library that declares the build's torch too old.

Stored builds import this module by name, so it cannot move.
"""

from __future__ import annotations

import os
from typing import NoReturn

from .protocol.channel import Channel
from .protocol.request import REQUEST_VARIABLE, Request


def refuse(reason: str) -> NoReturn:
    """An `ImportError` could be caught, and the program would then pass by another path."""
    Channel(Request.read(os.environ[REQUEST_VARIABLE]).channel).give_up("missing-module", reason)
