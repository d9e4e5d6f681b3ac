"""What this machine can do: its devices, and what the sandbox really blocks."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

from mpsrepro.common.errors import InputError
from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Machine
from mpsrepro.data.trial import Reply
from mpsrepro.probe import system
from mpsrepro.probe.protocol.device_names import ACCELERATORS
from mpsrepro.probe.protocol.tasks import (
    DevicesTried,
    ProcessStarted,
    TrySandbox,
    UseDevices,
    UsesPlanned,
    UseTried,
)
from mpsrepro.probe.sandbox.policy import LIBRARY_PATHS
from mpsrepro.run.denials import denied_to
from mpsrepro.session.session import Tester, Untestable
from mpsrepro.trial.machine import this_machine
from mpsrepro.trial.process.launcher import start_method
from mpsrepro.trial.process.workspace import SHORT_TEMPORARY_FOLDER
from mpsrepro.trial.runs import ONLY_OUTSIDE

_SECRET = "MPSREPRO_DOCTOR_TOKEN"
NOT_TRIED = "not tried"


class Use(Struct, frozen=True, kw_only=True):
    """One use of a device, and what went wrong with it on each side of the sandbox, if anything."""

    device: str
    use: str
    outside: str | None
    inside: str | None

    @property
    def problem(self) -> str | None:
        if self.outside not in (None, NOT_TRIED):
            return f"{self.use} fails: {self.outside}"
        if self.inside not in (None, NOT_TRIED):
            how = "fails inside the sandbox" if self.outside else ONLY_OUTSIDE
            return f"{self.use} {how}: {self.inside}"
        return None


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
    uses: list[Use]
    sandbox_stderr: list[str]
    """The lines that using the devices wrote inside the sandbox, and not outside it."""
    denials: list[str] | None
    """What Seatbelt denied while the devices were used. None where no log tells."""

    @property
    def is_healthy(self) -> bool:
        return not self.sandbox_problem and all(self.blocked.values()) and not any(self.devices.values())


def check_up(tester: Tester) -> Checkup:
    tester.say("trying the devices and the sandbox")
    tester, began = tester.with_options(device="cpu"), datetime.now()
    inner, tried, problem = None, None, None
    with _things_to_reach() as try_sandbox:  # first: a build takes its variables at its first trial
        try:
            outside, outer = _use_devices(tester.with_options(trust=True))
        except Untestable as error:
            raise InputError(f"cannot examine {tester.build.label}: {error}") from error
        try:
            _, inner = _use_devices(tester)
        except (InputError, Untestable) as error:
            problem = str(error)
        try:
            tried, _ = tester.ask(try_sandbox)
        except (InputError, Untestable) as error:
            problem = str(error)
    denials = None
    if system.IS_MAC and inner and tried and tried.pid and not tester.options.trust:
        denials = denied_to([each.pid for each in inner.all(ProcessStarted)], tried.pid, began)
    uses = compare_uses(outer, inner)
    inside = (inner and inner.first(DevicesTried)) or outside
    working = {
        device: _first_problem(uses, device) if device in inside.working else ONLY_OUTSIDE
        for device in outside.working
    }
    return Checkup(
        machine=this_machine(),
        build=outer.outcome.build,
        python=outside.python,
        start=start_method(),
        settings=outer.outcome.settings,
        devices=working | outside.broken,
        blocked=tried.blocked if tried else {},
        sandbox_problem=problem,
        uses=uses,
        sandbox_stderr=_new_lines(inner.outcome.stderr, outer.outcome.stderr) if inner else [],
        denials=denials,
    )


def compare_uses(outer: Reply, inner: Reply | None) -> list[Use]:
    inside = _problems(inner) if inner else {}
    return [
        Use(device=device, use=use, outside=problem, inside=inside.get((device, use), NOT_TRIED))
        for (device, use), problem in _problems(outer).items()
    ]


def _use_devices(tester: Tester) -> tuple[DevicesTried, Reply]:
    (reply,) = tester.session.submit([tester.trial(task=UseDevices(list(ACCELERATORS)))])
    if tried := reply.first(DevicesTried):
        return tried, reply
    raise Untestable(reply.outcome)


def _problems(reply: Reply) -> dict[tuple[str, str], str | None]:
    """By device and use. The first that has no answer is the one in which the process ended."""
    answered = {(each.device, each.use): each.problem for each in reply.all(UseTried)}
    left = [use for plan in reply.all(UsesPlanned) for use in plan.uses if use not in answered]
    ending = reply.outcome.message or reply.outcome.verdict
    return answered | dict.fromkeys(left, NOT_TRIED) | dict.fromkeys(left[:1], ending)


def _first_problem(uses: list[Use], device: str) -> str | None:
    return next((use.problem for use in uses if use.device == device and use.problem), None)


def _new_lines(text: str, known: str) -> list[str]:
    """Lines that differ only in their numbers are the same: NSLog starts each with the time and the pid."""
    new, old = ({re.sub(r"\d+", "0", line): line for line in each.splitlines()} for each in (text, known))
    return [line for pattern, line in new.items() if pattern not in old and line.strip()]


def _holder_of_secret() -> subprocess.Popen[bytes]:
    """A process with nothing real to lose. macOS hides the variables of its own programs, such as cat."""
    variables = {name: os.environ[name] for name in (_SECRET, *filter(LIBRARY_PATHS.fullmatch, os.environ))}
    command = [sys.executable, "-I", "-S", "-c", "import os; os.read(0, 1)"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=variables)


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
            shared_memory=file_in("/dev/shm") if system.IS_LINUX else None,
            tcp_port=server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))[1],
            udp_port=server(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))[1],
            unix_socket=server(socket.AF_UNIX, socket.SOCK_STREAM, os.path.join(outside, "socket")),
            variable=_SECRET,
            process=stack.enter_context(_holder_of_secret()).pid,
        )
