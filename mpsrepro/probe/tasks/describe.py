"""Which devices a build has, and whether they work."""

from __future__ import annotations

import platform

from .. import devices
from ..context import Context


def main(context: Context) -> None:
    working, broken = [], {}
    for device in filter(devices.is_available, context.payload.get("devices", devices.ACCELERATORS)):
        try:
            devices.check_addition(device)
            working.append(device)
        except Exception as error:
            broken[device] = f"{type(error).__name__}: {error}"
    context.channel.send("described", python=platform.python_version(), devices=working, broken=broken)
