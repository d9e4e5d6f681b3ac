"""What a trial found."""

from typing import Any, Literal

from msgspec import Struct, structs, to_builtins

from mpsrepro.data.build import BuildInfo

Verdict = Literal["pass", "crash", "mismatch", "error", "timeout", "memory", "leak", "skip"]


class TensorLayout(Struct, frozen=True, kw_only=True):
    dtype: str
    shape: tuple[int, ...]
    stride: tuple[int, ...] | None
    offset: int | None


class Op(Struct, frozen=True, kw_only=True):
    name: str
    inputs: tuple[TensorLayout, ...] = ()


class Frame(Struct, frozen=True, kw_only=True):
    file: str
    line: int
    function: str


class Sample(Struct, frozen=True, kw_only=True):
    """One wrong element. Its values are text, since JSON has no NaN."""

    index: tuple[int, ...]
    expected: str
    got: str


class Finding(Struct, frozen=True, kw_only=True):
    """What watching saw of one op call."""

    kind: str
    """`values`, `shape`, `dtype`, `outside`, `input`, `random`, `raises`, `late-error`, `leak` or `ended`."""
    summary: str
    """Words that follow the op's name."""
    op: Op
    call: str
    """The call as text, in which `#1` stands for the first of `op.inputs`."""
    line: int | None = None
    stack: tuple[Frame, ...] = ()
    """Outermost first: the repro's line, and within it the user's, a library's and torch's own."""
    backward_of: str | None = None
    """The autograd node, for an op of the backward pass."""
    result: int | None = None
    """Which result is wrong, for an op that has several."""
    count: int = 0
    """Wrong elements, or for a leak the bytes of each call."""
    total: int = 0
    region: tuple[tuple[int, int], ...] = ()
    """For each dimension, the range of indices that holds all the wrong elements."""
    samples: tuple[Sample, ...] = ()
    misplaced: bool = False
    """The values are right, but in the wrong places."""
    non_finite: int = 0
    """How many elements are NaN or infinite where the reference is finite."""
    also: str | None = None
    exception: str | None = None
    error: str | None = None


class Coverage(Struct, frozen=True, kw_only=True):
    """What the watched run compared, and what it did not."""

    compared: int = 0
    compared_beside: int = 0
    """Calls on the CPU, where the device under test is another."""
    sampled_out: int = 0
    """Repeats of calls that had been compared before."""
    not_compared: dict[str, tuple[str, ...]] = {}
    """The names of ops, by the reason."""
    gap: str | None = None
    """Why watching did not begin, or did not reach the repro's end."""
    printed_compared: bool = False
    found_alone: bool = False
    """The untouched run passed, so only watching shows the failure."""


class Growth(Struct, frozen=True, kw_only=True):
    """Steady growth in bytes: 0 for memory that is level, and None for memory that cannot be measured."""

    per: Literal["repetition", "second"]
    process: int | None
    device: int | None
    repetitions: int


class Machine(Struct, frozen=True, kw_only=True):
    system: str
    os_version: str
    os_build: str | None
    arch: str
    chip: str | None
    virtual: bool | None
    tag: str | None = None
    """Given with `cluster join --tag`, to set it apart from machines that are otherwise alike."""


class Outcome(Struct, frozen=True, kw_only=True):
    repro: str
    device: str | None = None
    build: BuildInfo = BuildInfo()
    verdict: Verdict
    message: str | None = None
    signature: str | None = None
    signal: str | None = None
    line: int | None = None
    op: Op | None = None
    runs: int = 1
    failures: int = 0
    stdout: str = ""
    stderr: str = ""

    family: str | None = None
    """The kind of failure or skip, such as `mpsgraph-assert`, `missing-module` or `sandbox`."""
    explanation: str | None = None
    exception: str | None = None
    """The class name of the exception that ended the repro."""
    stack: tuple[Frame, ...] = ()
    """Where it failed, outermost first."""
    notes: tuple[str, ...] = ()
    seconds: float | None = None
    """The untouched run's time, without the import of torch and with the device synchronised."""
    peak_memory: int | None = None
    settings: dict[str, str] = {}
    """The PyTorch, Metal and thread variables that the trial saw."""
    machine: Machine | None = None
    findings: tuple[Finding, ...] = ()
    """In the order in which they were made, except that the one behind `op` comes first."""
    coverage: Coverage | None = None
    """None when there was no watched run."""
    growth: Growth | None = None
    """What `--leak` measured."""

    events: tuple[dict[str, Any], ...] = ()
    """What the probe sent for the policy that asked. Not part of the JSON contract."""
    files: dict[str, bytes] = {}
    """What the probe attached. Not part of the JSON contract."""

    @property
    def failed(self) -> bool:
        return self.verdict not in ("pass", "skip")

    def to_json(self) -> dict[str, Any]:
        """The contract's `outcome` object."""
        fields: dict[str, Any] = to_builtins(structs.replace(self, events=(), files={}))
        del fields["events"], fields["files"]
        return fields
