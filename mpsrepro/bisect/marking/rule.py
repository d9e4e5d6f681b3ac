"""What one run says about the bug that is being bisected."""

import ast
import re
from typing import Literal

from msgspec import Struct

from mpsrepro.data.outcome import Outcome
from mpsrepro.failure.same import same_failure
from mpsrepro.trial.verdict.watched import found_by_watching, was_watched

Sighting = Literal["shown", "absent", "unclear"]
_LIBRARY_REFUSES = re.compile(r"\b(requires?|needs?) (py)?torch\W*(version\W*)?\d", re.IGNORECASE)


class Rule(Struct, frozen=True):
    source: str
    any_failure: bool = False
    match: re.Pattern[str] | None = None
    wanted: tuple[Outcome, ...] = ()
    """The failure, as the bad end showed it. A flaky one may show itself at several places."""
    ignored: tuple[Outcome, ...] = ()
    """Failures that were found to be no bug, in a search that found no other."""
    tolerated: Outcome | None = None
    """With `match`, how the user's own `--good` fails."""

    def judge(self, outcome: Outcome) -> Sighting:
        if outcome.verdict == "skip" or outcome in self.ignored:
            return "unclear"
        if self.match:
            return self._judge_output(self.match, outcome)
        if not outcome.failed:
            return "unclear" if self.needs_watching and not was_watched(outcome) else "absent"
        if outcome.verdict != "crash" and _LIBRARY_REFUSES.search(outcome.message or ""):
            return "unclear"
        if self.any_failure or not self.wanted or any(self._same(outcome, w) for w in self.wanted):
            return "shown"
        # The untouched run passed, and that is where this bug would have shown.
        return "absent" if found_by_watching(outcome) and not self.needs_watching else "unclear"

    @property
    def needs_watching(self) -> bool:
        return any(map(found_by_watching, self.wanted))

    @property
    def may_be_a_hang(self) -> bool:
        return not self.match and (self.any_failure or not self.wanted or self.wanted[0].verdict == "timeout")

    def _judge_output(self, pattern: re.Pattern[str], outcome: Outcome) -> Sighting:
        if any(pattern.search(text) for text in (outcome.stdout, outcome.stderr, outcome.message or "")):
            return "shown"
        if not outcome.failed or (self.tolerated and self._same(outcome, self.tolerated)):
            return "absent"
        return "unclear"

    def _same(self, a: Outcome, b: Outcome) -> bool:
        if a.verdict == b.verdict == "timeout" and a.line and b.line and self._share_a_loop(a.line, b.line):
            return True  # The limit stops an endless loop at any of its lines.
        return same_failure(a, b)

    def _share_a_loop(self, *lines: int) -> bool:
        try:
            loops = [
                node for node in ast.walk(ast.parse(self.source)) if isinstance(node, ast.While | ast.For)
            ]
        except SyntaxError:  # Written for a newer Python than ours.
            return False
        return any(loop.lineno <= min(lines) and max(lines) <= (loop.end_lineno or 0) for loop in loops)


def lacks_a_feature(outcome: Outcome, source: str) -> bool:
    """Whether the failure says that the build has no such function, argument or kernel."""
    attribute = re.search(r"has no attribute '(\w+)'", outcome.message or "")
    if attribute and re.search(rf"\.{attribute[1]}\s*=(?!=)", source):
        return False  # The repro set it, and torch lost it.
    return outcome.family in ("missing-api", "not-implemented", "float64")
