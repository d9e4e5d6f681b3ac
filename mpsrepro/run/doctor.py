"""What this machine can do: its devices, and what the sandbox really blocks."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, structs

from mpsrepro.common.errors import BuildUnavailable, InputError
from mpsrepro.data.build import Build, BuildInfo
from mpsrepro.data.outcome import Machine, Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Runner, Trial
from mpsrepro.trial.events import Described, first_event
from mpsrepro.trial.machine import this_machine
from mpsrepro.trial.process.launcher import start_method
from mpsrepro.trial.process.workspace import SHORT_TEMPORARY_FOLDER
from mpsrepro.trial.runs import ONLY_OUTSIDE

_SECRET = "MPSREPRO_DOCTOR_TOKEN"
T = TypeVar("T")


class Checkup(Struct, frozen=True, kw_only=True):
    machine: Machine
    build: BuildInfo
    python: str
    start: str
    settings: dict[str, str]
    devices: dict[str, str | None]
    """Each accelerator that the build claims to have, and what is wrong with it, if anything."""
    blocked: dict[str, bool]
    """Each thing that was tried in the sandbox."""
    sandbox_problem: str | None

    @property
    def is_healthy(self) -> bool:
        return not self.sandbox_problem and all(self.blocked.values()) and not any(self.devices.values())


class _Trespassed(Struct):
    blocked: dict[str, bool]


def check_up(runner: Runner, build: Build, options: Options) -> Checkup:
    def ask(kind: str, event: str, as_type: type[T], trust: bool, **payload: Any) -> tuple[Outcome, T]:
        chosen = structs.replace(options, trust=trust, device="cpu")
        (outcome,) = runner(
            [Trial(repro=Repro(name=kind), build=build, options=chosen, kind=kind, payload=payload)]
        )
        if (answer := first_event(outcome.events, event, as_type)) is None:
            raise BuildUnavailable(f"cannot examine {build.label}: {outcome.message}")
        return outcome, answer

    blocked, problem = {}, None
    with _bait() as bait:
        outcome, outside = ask("describe", "described", Described, trust=True)
        inside = outside
        try:
            blocked = ask("sandbox_check", "trespassed", _Trespassed, options.trust, **bait)[1].blocked
            inside = ask("describe", "described", Described, options.trust)[1]
        except (InputError, BuildUnavailable) as error:
            problem = str(error)
    working = {device: None if device in inside.devices else ONLY_OUTSIDE for device in outside.devices}
    return Checkup(
        machine=this_machine(),
        build=outcome.build,
        python=outside.python,
        start=start_method(),
        settings=outcome.settings,
        devices=working | outside.broken,
        blocked=blocked,
        sandbox_problem=problem,
    )


@contextmanager
def _bait() -> Iterator[dict[str, Any]]:
    """Files and loopback servers of our own, each of which could be reached without a sandbox."""
    with ExitStack() as stack:

        def file_in(folder: str | Path) -> str:
            try:
                return stack.enter_context(tempfile.NamedTemporaryFile(prefix=".mpsrepro-", dir=folder)).name
            except OSError as error:
                raise InputError(f"cannot put a test file in {folder}: {error.strerror}") from error

        def server(family: int, kind: int, address: Any) -> Any:
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            return listener.getsockname()

        outside = stack.enter_context(tempfile.TemporaryDirectory(dir=SHORT_TEMPORARY_FOLDER))
        os.environ[_SECRET] = "bait"
        stack.callback(os.environ.pop, _SECRET)
        yield {
            "in_home": file_in(Path.home()),
            "outside": file_in(outside),
            "shared_memory": file_in("/dev/shm") if sys.platform == "linux" else None,
            "tcp": server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "udp": server(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "unix": server(socket.AF_UNIX, socket.SOCK_STREAM, os.path.join(outside, "socket")),
            "secret": _SECRET,
            "process": os.getpid(),
        }
