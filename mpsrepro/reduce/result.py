"""What reducing gives."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from mpsrepro.common.text import listed
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Header, Repro
from mpsrepro.reduce.rule import Rule

NAME = "reduced.py"
LEAK_NOTE = "Plain `python` does not report a leak: `mpsrepro run --leak` measures it."

Axis = Literal["dtype", "layout", "aliasing", "size", "rank", "values", "argument", "history", "chance"]


class Condition(Struct, frozen=True, kw_only=True):
    """One thing that the failure depends on: it held in every variant that failed."""

    axis: Axis
    needs: str
    """Words that follow "needs"."""
    otherwise: str
    """Words that follow "passes"."""
    fails: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    """The values that were tried, by their result."""
    rule: Rule | None = None
    """What the words say. None for what no property of one call describes, such as the calls before it."""


class Variants(Struct, frozen=True, kw_only=True):
    """How many scripts the conditions rest on."""

    failed: int
    passed: int
    unexplained: int
    """Those that passed although they meet every condition."""

    @property
    def summary(self) -> str:
        text = (
            f"Of {self.failed + self.passed} variants, the {self.failed} that failed meet these conditions."
        )
        if not self.unexplained:
            return f"{text} Each of the others breaks one."
        return f"{text} So do {self.unexplained} that passed: something else matters too."


class Reduction(Struct, frozen=True, kw_only=True):
    script: str
    files: dict[str, bytes] = {}
    """Data that the script reads from beside itself."""
    with_data_inside: str | None = None
    """The same script for pasting, if it has files and they are small."""
    outcome: Outcome
    """Of this very script."""
    method: Literal["op", "source"]
    conditions: tuple[Condition, ...] = ()
    variants: Variants | None = None
    test_body: str | None = None
    """The statements of a test method that uses `self.assertEqual`, where an op was lifted out."""
    notes: tuple[str, ...] = ()

    @property
    def for_pasting(self) -> str:
        """The script, with its data inside it if that is small."""
        return self.with_data_inside or self.script

    @property
    def summary(self) -> str | None:
        """The conditions in words."""
        if not self.conditions:
            return None
        needs = listed([condition.needs for condition in self.conditions], "and")
        passes = ", or ".join(condition.otherwise for condition in reversed(self.conditions))
        if len(self.conditions) > 2 or len({each.axis for each in self.conditions}) < len(self.conditions):
            passes = "without any one of them"  # a list would not say which is which
        return f"needs {needs}; passes {passes}"

    def as_repro(self) -> Repro:
        header = Header(leak=self.outcome.verdict == "leak")
        return Repro(name=NAME, source=self.script, files=self.files, header=header)


class NotReduced(Exception):
    """The repro does not fail, or nothing smaller can stand for it. The message says which."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        super().__init__(message)
        self.outcome = outcome


@dataclass
class BestSoFar:
    """What is left to show after Ctrl-C. It has been seen to fail."""

    reduction: Reduction | None = None
