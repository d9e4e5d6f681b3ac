"""What a trial can be asked to do, each task with the events that answer it.

`probe/process/trial.py` hands each task to its function in `probe/tasks/`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypedDict, TypeVar

from .axes import Case, Change
from .calls import CallDescription, CallSample, Piece
from .events import Event, FindingKind, Message, Site

Answer = TypeVar("Answer", bound=Event)
Returns = Literal["tensor", "tensors", "number", "nothing"]


class Task(Message):
    """A message to the probe."""

    names_ops: ClassVar[bool] = False
    """Its events are those of a watched run, and become part of its outcome."""


class Question(Task, Generic[Answer]):
    """A task that one event answers."""

    answer: type[Answer]


# Running a repro.


@dataclass(frozen=True)
class RunRepro(Task):
    listen: bool = False
    """Tell which op wrote what to standard error, where Metal reports some of its errors."""


@dataclass(frozen=True)
class RunThreadsTogether(RunRepro):
    """Watch it with its threads' ops running at the same time."""


@dataclass(frozen=True)
class RunWithCopies(Task):
    """Run a repro that was moved to the CPU, where each move between devices still makes a copy."""


@dataclass(frozen=True)
class RepeatForLeaks(Task):
    """Repeat the repro in one process, and read its memory."""


@dataclass
class MemoryAfterRepetition(Event):
    process: int | None
    device: int | None


@dataclass
class MemoryDuringRun(Event):
    readings: list[tuple[float, int | None, int | None]]
    """Seconds, the process's bytes and the device's."""


@dataclass(frozen=True)
class MeasureNewShapes(Task):
    """Run the repro once, and read memory around each call of a new kind."""


@dataclass
class KeptForEachKind(Event):
    """An op keeps these many bytes for each new shape or scalar. `site` is its last such call."""

    site: Site
    earlier: CallDescription
    """The one before."""
    kinds: int
    per_scalar: bool
    process: int
    device: int


@dataclass(frozen=True)
class TimeCures(Task):
    """Run a repro that has a patch, and time each of its cures."""


@dataclass
class CuresTimed(Event):
    calls: dict[str, int]
    seconds: dict[str, float]


# Questions about a build.


@dataclass
class DevicesTried(Event):
    python: str
    working: list[str]
    broken: dict[str, str]


@dataclass(frozen=True)
class TryDevices(Question[DevicesTried]):
    """Which of these devices does the build have, and do they work?"""

    devices: list[str]
    answer = DevicesTried


@dataclass(frozen=True)
class UseDevices(Task):
    """Answer as `TryDevices` does, and then put each working device to harder uses, which may abort."""

    devices: list[str]


@dataclass
class UsesPlanned(Event):
    uses: list[tuple[str, str]]
    """Devices and uses, in the order in which they are tried."""


@dataclass
class UseTried(Event):
    device: str
    use: str
    problem: str | None


@dataclass
class ProcessStarted(Event):
    pid: int


@dataclass
class OpsListed(Event):
    ops: list[str]


@dataclass(frozen=True)
class ListOps(Question[OpsListed]):
    """Which of aten's ops compute values, and have a kernel of their own for this device? None is for any."""

    device: str | None
    answer = OpsListed


@dataclass
class EnvironmentCollected(Event):
    text: str


@dataclass(frozen=True)
class CollectEnvironment(Question[EnvironmentCollected]):
    """What does the build's `collect_env` say? The packages that give `imports` are listed too."""

    imports: list[str]
    answer = EnvironmentCollected


class Distribution(TypedDict):
    name: str
    version: str
    requires: list[str]
    links: list[str]
    """Each is a label, a comma and a URL."""


@dataclass
class PackagesListed(Event):
    packages: list[Distribution]
    """In the order of `sys.path`."""
    markers: dict[str, str]
    """The values that requirements' markers are evaluated with."""


@dataclass(frozen=True)
class ListPackages(Question[PackagesListed]):
    """Which packages does the build have, and what does each require?"""

    answer = PackagesListed


@dataclass
class SandboxTried(Event):
    blocked: dict[str, bool]
    pid: int | None = None


@dataclass(frozen=True)
class TrySandbox(Question[SandboxTried]):
    """Does the sandbox keep a trial from these files, servers and processes of the controller's?"""

    in_home: str
    outside: str
    shared_memory: str | None
    tcp_port: int
    udp_port: int
    unix_socket: str
    variable: str
    process: int
    """One that was started with `variable`."""
    answer = SandboxTried


class ParameterExtras(TypedDict, total=False):
    default: Any
    value: str | bool
    """A constant, in place of a source."""
    shape_from: str
    """For a tensor of which a backward op is told only the size: the op's parameter that has it."""
    choices: list[str]
    """The words that the function takes for the op's 0, 1 and 2."""


class Parameter(ParameterExtras):
    name: str
    source: list[str]
    """The op's parameters that give its value."""
    keyword: bool
    written: bool
    is_tensor: bool


class Spelling(TypedDict):
    """A function by which a person might reach an op. It is a guess, to be tried."""

    function: str
    returns: Returns
    parameters: list[Parameter]
    gradient_from: str | None
    """Set where the op is the function's backward pass: the op's parameter for the upstream gradient."""


class Study(TypedDict):
    op: str
    parameters: list[str]
    written: list[str]
    is_view: bool
    is_pointwise: bool
    spellings: list[Spelling]
    """The most usual first, and the op's own last."""


@dataclass
class OpsStudied(Event):
    studies: list[Study]


@dataclass(frozen=True)
class StudyOps(Question[OpsStudied]):
    """What are these ops' parameters, and which public functions may lead to them?"""

    ops: list[str]
    answer = OpsStudied


@dataclass
class CallReplayed(Event):
    finding: FindingKind | None


@dataclass(frozen=True)
class ReplayCall(Question[CallReplayed]):
    """What does comparing find in this call? Values that were not saved are generated."""

    call: CallDescription
    saved: list[Piece | None]
    file: str
    """The name of the repro's file in which the saved values lie."""
    result: int
    index: list[int]
    """An element of that result which was wrong. Its piece is compared first."""
    answer = CallReplayed


# Batches: many items in one process, which may die in any of them.

Phase = Literal["reference", "inputs", "script", "op", "comparing"]


@dataclass
class AboutItem(Event):
    index: int


@dataclass
class InProgress(AboutItem):
    """The item under way. It arrives only if the process ended in it."""

    phase: Phase
    op: str | None


@dataclass
class BatchEnded(Event):
    done: int
    is_complete: bool
    """False if it stopped early, as after an error that leaves the device unusable."""


@dataclass(frozen=True)
class RunScripts(Task):
    """Run scripts that are ours, and then exit in full."""

    sources: list[str]
    seconds: float
    """The limit for one."""
    watched: bool


@dataclass
class ScriptRan(AboutItem):
    exception: str | None = None
    error: str = ""
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0
    events: list[str] = field(default_factory=list)
    """Those that were sent meanwhile, as lines of JSON."""


class Candidate(TypedDict):
    source: str
    reference: str | None
    """A script on the CPU that must pass first."""
    op: str


@dataclass(frozen=True)
class TryCandidates(Task):
    """Run small scripts, and say of each how it ended, and in which op."""

    candidates: list[Candidate]
    seconds: float
    """The limit for one."""
    until: FindingKind | None
    """Stop at the first whose own check fails with such a finding."""


@dataclass
class CandidateTried(AboutItem):
    op: str | None = None
    finding: FindingKind | None = None
    exception: str | None = None
    error: str = ""
    reference_failed: bool = False
    cpu_refusal: str = ""
    """Where the script caught an error of the op's: what the CPU says to that call."""


@dataclass(frozen=True)
class CollectSamples(Task):
    """Run OpInfo's entries on the CPU, and send the aten calls that they reach.

    The items are the entries for `names`, or all of them, from `start` in steps of `step`.
    """

    names: list[str]
    start: int
    step: int
    read: int
    """How many of an entry's samples are looked at."""
    kept: int
    """How many are sent for an op."""


@dataclass
class SamplingBegan(Event):
    dtypes: list[str]
    """Those that the device has."""
    without_entry: list[str]
    """The names that are aten's, and that no entry has."""
    unknown: dict[str, list[str]]
    """The names that are neither's, each with the nearest that exist."""


class OpSamples(TypedDict):
    op: str
    is_own: bool
    """The entry is about this op, and does not merely use it."""
    samples: list[CallSample]


@dataclass
class EntrySampled(AboutItem):
    entry: str
    ops: list[OpSamples]


@dataclass(frozen=True)
class ListChanges(Task):
    """In which ways can each of these samples be changed?"""

    samples: list[CallSample]
    seconds: float
    """The limit for one."""


@dataclass
class ChangesListed(AboutItem):
    changes: list[Change]


@dataclass(frozen=True)
class SweepCases(Task):
    """Run cases and compare each op. A case about which nothing is sent is one that the CPU refuses."""

    samples: list[CallSample]
    cases: list[Case]
    seconds: float
    """The limit for one."""


@dataclass
class CaseRan(AboutItem):
    was_compared: bool


@dataclass
class CaseFailed(AboutItem):
    op: str
    kind: FindingKind
    exception: str | None = None
    error: str = ""


@dataclass
class CaseWrote(AboutItem):
    """What the case wrote to standard error."""

    op: str
    text: str


@dataclass
class CaseNotRun(AboutItem):
    """An exception kept a valid case from being judged."""

    is_ours: bool
    """It came from mpsrepro, and not from the device."""
    exception: str
    error: str


@dataclass(frozen=True)
class WatchCases(Task):
    """Run cases as a watched repro does, which saves the call that fails. Only the last must be valid."""

    samples: list[CallSample]
    cases: list[Case]
    listen: bool
    names_ops = True


@dataclass(frozen=True)
class RepeatCase(Task):
    """Repeat one case as `RepeatForLeaks` does a repro."""

    samples: list[CallSample]
    cases: list[Case]
