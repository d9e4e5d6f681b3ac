"""What this machine can do: its devices, and what the sandbox really blocks."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from mpsrepro.common.errors import InputError
from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Machine
from mpsrepro.probe.protocol.device_names import ACCELERATORS
from mpsrepro.probe.protocol.tasks import TryDevices, TrySandbox
from mpsrepro.session.session import Tester, Untestable
from mpsrepro.trial.machine import this_machine
from mpsrepro.trial.process.launcher import start_method
from mpsrepro.trial.process.workspace import SHORT_TEMPORARY_FOLDER
from mpsrepro.trial.runs import ONLY_OUTSIDE

_SECRET = "MPSREPRO_DOCTOR_TOKEN"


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


def check_up(tester: Tester) -> Checkup:
    tester.say("trying the devices and the sandbox")
    tester, devices = tester.with_options(device="cpu"), TryDevices(list(ACCELERATORS))
    blocked, problem = {}, None
    with _things_to_reach() as try_sandbox:
        try:
            outside, outcome = tester.with_options(trust=True).ask(devices)
        except Untestable as error:
            raise InputError(f"cannot examine {tester.build.label}: {error}") from error
        inside = outside
        try:
            blocked = tester.ask(try_sandbox)[0].blocked
            inside, _ = tester.ask(devices)
        except (InputError, Untestable) as error:
            problem = str(error)
    working = {device: None if device in inside.working else ONLY_OUTSIDE for device in outside.working}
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
def _things_to_reach() -> Iterator[TrySandbox]:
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
        os.environ[_SECRET] = "secret"
        stack.callback(os.environ.pop, _SECRET)
        yield TrySandbox(
            in_home=file_in(Path.home()),
            outside=file_in(outside),
            shared_memory=file_in("/dev/shm") if sys.platform == "linux" else None,
            tcp_port=server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))[1],
            udp_port=server(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))[1],
            unix_socket=server(socket.AF_UNIX, socket.SOCK_STREAM, os.path.join(outside, "socket")),
            variable=_SECRET,
            process=os.getpid(),
        )
