"""From what a process left behind to a verdict."""

import re
import signal
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct, structs
from packaging.version import InvalidVersion, Version

from mpsrepro.data.build import BuildInfo, Environment
from mpsrepro.data.outcome import Frame, Outcome, Verdict
from mpsrepro.probe.sandbox.policy import Policy
from mpsrepro.trial import obstacles, stacks
from mpsrepro.trial.attempt import Attempt
from mpsrepro.trial.families import EXPLANATIONS, Recognised, of_family
from mpsrepro.trial.generalise import generalise
from mpsrepro.trial.raised import Link, Raised
from mpsrepro.trial.signatures import describe_exception, recognise
from mpsrepro.trial.supervisor import Limits

_NO_SUCH_DEVICE = re.compile(
    r"not compiled with (CUDA|XPU) enabled|Found no NVIDIA driver|No CUDA GPUs are available"
    r"|not linked with support for (cuda|xpu) devices"
)
_NO_MPS_KERNELS = "with arguments from the 'MPS' backend"
_NEEDS_METAL = "without MPS backend"
_FAILED_TESTS = re.compile(r"^FAILED \(failures=\d+(?!.*errors=)", re.MULTILINE)
_SIGNAL_FAMILIES = {"SIGSEGV": "segfault", "SIGBUS": "bus-error"}


class Circumstances(Struct, frozen=True, kw_only=True):
    name: str
    script: str
    """The file name in the repro's own frames."""
    device: str
    environment: Environment
    limits: Limits
    working_folder: Path
    import_folder: str


class _Torch(Struct):
    version: str
    git: str | None
    device: str


class _Untestable(Struct):
    family: str
    reason: str


class _Finished(Struct):
    seconds: float


class _Confined(Struct):
    hidden: list[str]
    readable: list[str]
    writable: list[str]
    network: bool


def judge(attempt: Attempt, circumstances: Circumstances) -> Outcome:
    case = _Case(attempt, circumstances)
    return case.untestable() or case.limit() or case.crash() or case.exception() or case.ending()


def no_device(device: str) -> str:
    return f"this build has no {device} device here; --device cpu runs the repro on the CPU"


class _Case:
    def __init__(self, attempt: Attempt, circumstances: Circumstances) -> None:
        self._attempt = attempt
        self._given = circumstances
        self._torch = attempt.sent("torch", _Torch)
        self._device = self._torch.device if self._torch else circumstances.device
        self._raised = attempt.sent("exception", Raised)

    @cached_property
    def _recognised(self) -> Recognised | None:
        return recognise(self._attempt.stderr)

    @cached_property
    def _device_error(self) -> Recognised | None:
        return self._recognised if self._recognised and self._recognised.device_error else None

    def untestable(self) -> Outcome | None:
        attempt, expected = self._attempt, self._given.environment.expected_version
        if self._torch and expected and _public(self._torch.version) != _public(expected):
            return self._skip("build", f"torch {self._torch.version} ran in place of {expected}")
        if given_up := attempt.sent("untestable", _Untestable):
            if given_up.family == "no-device":
                return structs.replace(
                    self._skip("no-device", no_device(given_up.reason)), device=given_up.reason
                )
            return self._skip(given_up.family, given_up.reason)
        if attempt.stopped == "interrupted":
            return self._device_failure() or self._skip("interrupted", "stopped with Ctrl-C")
        if attempt.status is None:
            return self._skip("interrupted", "the process that supervised the trial was killed")
        if attempt.stopped == "import" or (attempt.importing and not attempt.stopped):
            cause = attempt.stderr.strip().rpartition("\n")[2] or _how_it_ended(attempt)
            return self._skip("import", f"torch does not import: {cause}")
        return None

    def limit(self) -> Outcome | None:
        limits, stack = self._given.limits, stacks.dumped_stack(self._attempt.stacks, self._given.script)
        if self._attempt.stopped == "timeout" and self._raised is None:
            message = f"still running after {limits.seconds:g} s (--timeout)"
            return self._failure("timeout", of_family("timeout", "timeout", message), stack)
        if self._attempt.stopped == "memory":
            message = f"used more than {(limits.memory or 0) / 2**20:,.0f} MiB (--memory)"
            return self._failure("memory", of_family("memory-limit", "memory limit passed", message), stack)
        return None

    def crash(self) -> Outcome | None:
        attempt = self._attempt
        died = attempt.status is not None and attempt.status < 0 and not attempt.stopped
        # The dump of a child process counts too: its parent may never look at the exit status.
        number = -(attempt.status or 0) if died else stacks.fatal_signal(attempt.stacks)
        if number is None:
            return None
        name = _signal_name(number)
        family = _SIGNAL_FAMILIES.get(name, "signal")
        unexplained = Recognised(family, name, f"died of {name}", EXPLANATIONS.get(family))
        cause = recognise(attempt.stderr, name) or unexplained
        stack = stacks.dumped_stack(attempt.stacks, self._given.script)
        # A repro that enables faulthandler itself turns the dump to stderr.
        stack = stack or stacks.dumped_stack(attempt.stderr, self._given.script)
        notes = () if died else ("It was a child process of the repro that died.",)
        return self._failure("crash", cause, stack, signal=name, notes=notes)

    def exception(self) -> Outcome | None:
        raised = self._raised
        if raised is None or raised.chain[0].name == "SystemExit":
            return None
        error = raised.chain[0]
        # A child's complaint is in the output, and only its exit status in the exception.
        output = self._attempt.stderr if error.name == "CalledProcessError" else ""
        cause = self._device_error or describe_exception(error.name, error.text)
        verdict: Verdict = "mismatch" if raised.is_assertion and not self._device_error else "error"
        return self._obstacle(raised.chain, output, cause, raised.stack) or self._failure(
            verdict, cause, raised.stack, exception=error.name
        )

    def ending(self) -> Outcome:
        attempt, raised = self._attempt, self._raised
        if attempt.status == 0:
            return self._device_failure() or self._outcome("pass")
        stack = raised.stack if raised else ()
        printed = stacks.printed_traceback(attempt.stderr)
        if stacks.line_in(printed, self._given.script):
            stack = printed
        said = raised.chain[0].text if raised and not raised.chain[0].text.lstrip("-").isdigit() else None
        message = said or _how_it_ended(attempt)
        cause = self._recognised or of_family("exit-status", generalise(said) if said else message, message)
        verdict: Verdict = "mismatch" if _FAILED_TESTS.search(attempt.stderr) else "error"
        chain = raised.chain if raised else ()
        return self._obstacle(chain, attempt.stderr, cause, stack) or self._failure(verdict, cause, stack)

    def _device_failure(self) -> Outcome | None:
        return self._failure("error", self._device_error, ()) if self._device_error else None

    def _obstacle(
        self, chain: tuple[Link, ...], output: str, cause: Recognised, stack: tuple[Frame, ...]
    ) -> Outcome | None:
        given = self._given
        confined = self._attempt.sent("confined", _Confined)
        policy = Policy(*structs.astuple(confined)) if confined else None
        found = obstacles.missing_module(chain, output, policy, given.import_folder)
        if policy and not found:
            found = obstacles.sandbox_denial(chain, output, policy, given.working_folder)
        lacks_mps = _NO_MPS_KERNELS in cause.message and self._device != "mps"
        if not found and _NEEDS_METAL in cause.message:  # --device has nothing to put in its place
            found = obstacles.Obstacle("no-device", f"the repro needs a real MPS device: {cause.message}")
        if not found and (lacks_mps or cause.family == "mps-unavailable"):
            found = obstacles.Obstacle("no-device", no_device("mps"))
        if not found and _NO_SUCH_DEVICE.search(cause.message):
            found = obstacles.Obstacle("no-device", f"the repro's device is not here: {cause.message}")
        return found and self._skip(found.family, found.message, line=stacks.line_in(stack, given.script))

    def _skip(self, family: str, message: str, **fields: Any) -> Outcome:
        return self._outcome("skip", family=family, message=message, **fields)

    def _failure(
        self, verdict: Verdict, cause: Recognised, stack: tuple[Frame, ...], **fields: Any
    ) -> Outcome:
        return self._outcome(
            "memory" if cause.family == "out-of-memory" and verdict != "crash" else verdict,
            failures=1,
            family=cause.family,
            signature=cause.signature,
            message=cause.message,
            explanation=cause.explanation,
            stack=stack,
            line=stacks.line_in(stack, self._given.script),
            **fields,
        )

    def _outcome(self, verdict: Verdict, **fields: Any) -> Outcome:
        attempt, torch, environment = self._attempt, self._torch, self._given.environment
        finished = attempt.sent("finished", _Finished)
        return Outcome(
            repro=self._given.name,
            verdict=verdict,
            device=self._device,
            build=BuildInfo(
                version=torch.version if torch else environment.expected_version,
                git=torch.git if torch else None,
                commit=environment.commit,
            ),
            stdout=attempt.stdout,
            stderr=attempt.stderr,
            seconds=finished.seconds if finished else attempt.seconds,
            peak_memory=attempt.peak_memory,
            events=attempt.events,
            files=attempt.files,
            **fields,
        )


def _how_it_ended(attempt: Attempt) -> str:
    if attempt.stopped:
        return "it hangs"
    status = attempt.status or 0
    return f"died of {_signal_name(-status)}" if status < 0 else f"exit status {status}"


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _public(version: str) -> str:
    try:
        return Version(version).public
    except InvalidVersion:
        return version
