"""What diagnosing gives."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, structs

Culprit = Literal["mps-limit", "program", "macos", "pytorch", "unclear"]

_HEADLINES: dict[Culprit, str] = {
    "mps-limit": "A limit of {device}.",
    "program": "The program's or a library's own fault.",
    "macos": "Possibly macOS.",
    "pytorch": "A PyTorch bug.",
    "unclear": "Unclear.",
}

SEEN_ONCE = (
    "It was seen once, and was not seen again in a fresh process. It may be a rare bug, or another program "
    "may have disturbed the GPU."
)
ONLY_IN_SANDBOX = (
    "The op's call fails in mpsrepro's sandbox, and passes outside it, so the sandbox is the likely cause. "
    "If you trust the repro, --trust runs it without one."
)


class Workaround(Struct, frozen=True, kw_only=True):
    """A change with which the repro was run, and passed."""

    kind: Literal["fallback", "contiguous", "cast", "version"]
    advice: str
    code: str | None = None
    """The changed statement, or the variable to set."""


class Diagnosis(Struct, frozen=True, kw_only=True):
    kind: Culprit
    reason: str
    workarounds: tuple[Workaround, ...] = ()
    device: str = "mps"
    """The kind of device on which it failed."""

    @property
    def headline(self) -> str:
        return _HEADLINES[self.kind].format(device=self.device.upper())

    @property
    def summary(self) -> str:
        return f"{self.headline} {self.reason}"

    def reworded(self, change: Callable[[str], str]) -> "Diagnosis":
        """With `change` made to each text that may quote the repro."""
        workarounds = (
            structs.replace(each, code=each.code and change(each.code)) for each in self.workarounds
        )
        return structs.replace(self, reason=change(self.reason), workarounds=tuple(workarounds))
