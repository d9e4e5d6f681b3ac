"""All that one process of a trial left behind, before any judgement."""

import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from mpsrepro.probe.protocol.channel import EVENTS, FILE_PREFIX, IMPORTING, SLOT_PREFIX, STACKS
from mpsrepro.trial.events import first_event

Stopped = Literal["timeout", "memory", "import", "interrupted"]
T = TypeVar("T")

_LARGEST_CHANNEL = 1 << 30


class Remains(Struct, frozen=True, kw_only=True):
    status: int | None
    """As in `subprocess`: negative for a signal. None when the warden was lost."""
    stopped: Stopped | None
    """Why the controller ended it."""
    stdout: str
    stderr: str
    peak_memory: int | None
    seconds: float
    """As the controller saw it, which is coarser than the probe's own measure."""
    events: tuple[dict[str, Any], ...] = ()
    files: dict[str, bytes] = {}
    stacks: str = ""
    importing: bool = False
    """It ended before torch was imported, or while it was."""

    def sent(self, name: str, as_type: type[T]) -> T | None:
        return first_event(self.events, name, as_type)

    def with_channel(self, folder: Path) -> "Remains":
        contents = dict(_plain_files(folder))
        lines = contents.get(EVENTS, b"").splitlines()
        lines += [data.partition(b"\n")[0] for name, data in contents.items() if name.startswith(SLOT_PREFIX)]
        return msgspec.structs.replace(
            self,
            events=tuple(_events(lines)),
            files={
                n.removeprefix(FILE_PREFIX): data for n, data in contents.items() if n.startswith(FILE_PREFIX)
            },
            stacks=contents.get(STACKS, b"").decode(errors="replace"),
            importing=IMPORTING in contents,
        )

    def renamed(self, old: str, new: str) -> "Remains":
        """With a path, such as the temporary one of a script, replaced by one that lasts."""
        if old == new:
            return self
        events = json.dumps(self.events).replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1])
        return msgspec.structs.replace(
            self,
            events=tuple(json.loads(events)),
            stdout=self.stdout.replace(old, new),
            stderr=self.stderr.replace(old, new),
            stacks=self.stacks.replace(_as_faulthandler_writes(old), _as_faulthandler_writes(new)),
        )


def _as_faulthandler_writes(path: str) -> str:
    return path.encode("ascii", "backslashreplace").decode()


def _events(lines: list[bytes]) -> Iterator[dict[str, Any]]:
    for line in filter(None, lines):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):  # cut short by the crash
            continue
        if isinstance(event, dict) and isinstance(event.get("event"), str):
            yield event


def _plain_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Never a link or a pipe: the controller can read what the trial cannot."""
    room = _LARGEST_CHANNEL
    for name in sorted(os.listdir(folder), key=lambda name: (name.startswith(FILE_PREFIX), name)):
        found = os.lstat(folder / name)
        if stat.S_ISREG(found.st_mode) and found.st_size <= room and os.access(folder / name, os.R_OK):
            room -= found.st_size
            yield name, (folder / name).read_bytes()
