"""Called by what stands in for a carried library that declares the build's torch too old.

Stored builds import this module by name, so it cannot move.
"""

from __future__ import annotations

import json
import os
from typing import NoReturn

from .process.trial import REQUEST_VARIABLE
from .protocol.channel import Channel


def refuse(reason: str) -> NoReturn:
    """An `ImportError` could be caught, and the program would then pass by another path."""
    with open(os.environ[REQUEST_VARIABLE], "rb") as file:
        channel = Channel(json.load(file)["channel"])
    channel.give_up("missing-module", reason)
