"""What a dead worker left behind, told as a test failure."""

import linecache
import os
import signal
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import _pytest
import pluggy
import pytest

from mpsrepro.data.outcome import Frame
from mpsrepro.signatures.recognise import recognise
from mpsrepro.signatures.stacks import dumped_stack, line_in

_PYTESTS_OWN = tuple(os.path.dirname(package.__file__ or "") + os.sep for package in (_pytest, pluggy))


class Description(NamedTuple):
    headline: str
    text: str
    file: str
    line: int


class Death(NamedTuple):
    status: int
    stdout: str
    stderr: str
    uncaptured: str
    """What it wrote to the real stderr, as under `-s`."""
    dump: str
    """faulthandler's stacks."""

    def describe(self, path: Path) -> Description:
        """Say how and where it died. `path` is the test's file, whose innermost line is the one to name."""
        stack = self._stack(str(path))
        own = [frame for frame in stack if frame.file == str(path)] or stack
        file, line = (own[-1].file, own[-1].line) if own else (str(path), 0)
        place = f" at {os.path.basename(file)}:{line}" if line else ""
        cause = recognise(self.stderr + self.uncaptured)
        headline = f"{self._ending()}{place}" + (f": {cause.signature}" if cause else "")
        details = [cause.message, cause.explanation] if cause else []
        paragraphs = ["\n".join(filter(None, [headline, *details])), "\n".join(map(_show, stack))]
        return Description(headline, "\n\n".join(filter(None, paragraphs)), file, line)

    def sections(self, when: str) -> list[tuple[str, str]]:
        streams = {"stdout": self.stdout, "stderr": self.stderr + self.uncaptured}
        return [(f"Captured {name} {when}", text) for name, text in streams.items() if text]

    def report(self, item: pytest.Item, when: str) -> pytest.TestReport:
        found = self.describe(item.path)
        report = failure_report(item, when, found.text, found.headline, (found.file, found.line))
        report.sections += self.sections(when)
        return report

    def _ending(self) -> str:
        if self.status >= 0:
            return f"worker exited with status {self.status}"
        number = -self.status
        return f"crash ({signal.Signals(number).name if number in set(signal.Signals) else number})"

    def _stack(self, script: str) -> list[Frame]:
        """The stack from where pytest handed over to the user's code."""
        stack = dumped_stack(self.dump, script)
        if line_in(stack, script) is None:  # A test that enables faulthandler itself turns it to stderr.
            stack = dumped_stack(self.stderr + self.uncaptured, script) or stack
        inner = takewhile(lambda frame: not frame.file.startswith(_PYTESTS_OWN), reversed(stack))
        return list(inner)[::-1] or [frame for frame in stack if frame.file == script]


def failure_report(
    item: pytest.Item, when: Any, text: str, headline: str, place: tuple[str, int]
) -> pytest.TestReport:
    """A failed report. `headline` is what the short summary and JUnit's `message` show."""

    def fail() -> None:
        raise pytest.fail.Exception(text, pytrace=False) from None

    call = pytest.CallInfo.from_call(fail, when)
    report = pytest.TestReport.from_item_and_call(item, call)
    if crash := getattr(report.longrepr, "reprcrash", None):
        crash.message, (crash.path, crash.lineno) = headline, place
    return report


def _show(frame: Frame) -> str:
    source = linecache.getline(frame.file, frame.line).strip()
    return f"{frame.file}:{frame.line}: in {frame.function}" + (f"\n    {source}" if source else "")
