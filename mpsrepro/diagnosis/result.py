"""What diagnosing gives."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, structs

Culprit = Literal["mps-limit", "program", "macos", "pytorch", "unclear"]

HEADLINES: dict[Culprit, str] = {
    "mps-limit": "A limit of MPS.",
    "program": "The program's or a library's own fault.",
    "macos": "Possibly macOS.",
    "pytorch": "A PyTorch bug.",
    "unclear": "Unclear.",
}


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

    @property
    def summary(self) -> str:
        return f"{HEADLINES[self.kind]} {self.reason}"

    def reworded(self, change: Callable[[str], str]) -> "Diagnosis":
        """With `change` made to each text that may quote the repro."""
        workarounds = (
            structs.replace(each, code=each.code and change(each.code)) for each in self.workarounds
        )
        return structs.replace(self, reason=change(self.reason), workarounds=tuple(workarounds))
