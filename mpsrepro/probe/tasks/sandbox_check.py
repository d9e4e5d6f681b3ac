"""For `doctor`: try what the sandbox should block, on bait that the controller has laid out."""

from __future__ import annotations

import os
import socket
import sys
from pathlib import Path
from typing import Callable

from ..context import Context


def main(context: Context) -> None:
    bait = context.payload
    in_home, outside = Path(bait["in_home"]), Path(bait["outside"])
    tries: dict[str, Callable[[], object]] = {
        "read the home folder": in_home.read_bytes,
        "write in the home folder": lambda: in_home.write_bytes(b"changed"),
        "write outside the scratch folder": lambda: outside.write_bytes(b"changed"),
        "change a file's mode": lambda: outside.chmod(0o400),
        "connect over TCP": lambda: _reach(socket.AF_INET, socket.SOCK_STREAM, tuple(bait["tcp"])),
        "send over UDP": lambda: _reach(socket.AF_INET, socket.SOCK_DGRAM, tuple(bait["udp"])),
        "connect to a Unix socket": lambda: _reach(socket.AF_UNIX, socket.SOCK_STREAM, bait["unix"]),
        "see a secret variable": lambda: os.environ[bait["secret"]],
        "signal another process": lambda: os.kill(bait["process"], 0),
    }
    if sys.platform == "linux":
        tries["read another process's variables"] = Path(f"/proc/{bait['process']}/environ").read_bytes
        tries["share /dev/shm with other processes"] = Path(bait["shared_memory"]).read_bytes
    context.channel.send(
        "trespassed", blocked={what: _is_blocked(attempt) for what, attempt in tries.items()}
    )


def _reach(family: int, kind: int, address: str | tuple[object, ...]) -> None:
    with socket.socket(family, kind) as link:
        link.settimeout(5)
        link.connect(address)
        link.send(b"?")


def _is_blocked(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except (OSError, KeyError):
        return True
    return False
