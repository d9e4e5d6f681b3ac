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


class Machine(Struct, frozen=True, kw_only=True):
    system: str
    os_version: str
    os_build: str | None
    arch: str
    chip: str | None
    virtual: bool | None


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
