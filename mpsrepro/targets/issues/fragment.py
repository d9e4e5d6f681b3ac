"""A stretch of code in a report, and the text that it is read from."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from mpsrepro.targets.issues.statement import Statement


class Line(NamedTuple):
    number: int
    text: str


class Form(Enum):
    SCRIPT = auto()
    """Marked as Python by its author."""
    UNMARKED = auto()
    """Only looks like Python, so it must have to do with torch to count."""
    TRANSCRIPT = auto()
    COMMAND = auto()
    """Ran in a process of its own, so it continues nothing."""


@dataclass(eq=False)
class Fragment:
    line: int
    form: Form
    statements: list[Statement] = field(default_factory=list)
    problem: str | None = None
    """A syntax error. Running what is left around it would test another program."""
