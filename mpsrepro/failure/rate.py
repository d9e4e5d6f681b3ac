"""How often a failure shows, and so how many runs a claim needs. No I/O.

A rate is not known, only sampled, so a few early failures must not pass for "it always fails". Before any
run, a failure is as likely to show every time as to have some other rate, and all other rates are equally
likely. It is absent from a build once it would rarely have missed as many runs in a row as it did there.
"""

import math
from itertools import count
from typing import NamedTuple

LIKELY = 0.9
"""For a step that is checked again later, where a mistake costs only time."""
SURE = 0.99
VERY_SURE = 0.998
"""Leaves room for a rate that a short sample has put too high, so that under 1 claim in 100 is wrong."""

RAREST = 1 / 5
"""The rate to allow for while it has not been measured."""
MOST_RUNS = 100
"""The most that are spent on one question about one build."""
FAILURES_TO_KNOW = 6


class Rate(NamedTuple):
    """Runs where the failure is known to be: how many showed it, and how many missed it."""

    failures: int = 0
    misses: int = 0

    @property
    def runs(self) -> int:
        return self.failures + self.misses

    @property
    def is_flaky(self) -> bool:
        return self.misses > 0

    @property
    def is_known(self) -> bool:
        return self.failures >= FAILURES_TO_KNOW

    @property
    def twice(self) -> "Rate":
        """The rate at which it shows in two runs in a row."""
        both = math.ceil(self.failures**2 / self.runs)
        return Rate(both, self.runs - both)

    def runs_needed(self, confidence: float) -> int:
        """How many runs would show the failure at least once, if it is there."""
        if not self.failures:
            return math.ceil(math.log(1 - confidence, 1 - RAREST))
        missed = 1.0 if self.misses else 1 / (self.failures + 2)  # the chance that it is flaky at all
        for runs in count(1):
            missed *= (self.misses + runs) / (self.runs + runs + 1)
            if missed <= 1 - confidence:
                break
        return runs

    @property
    def runs_to_rule_out(self) -> int:
        """How many passes it takes to tell a user that the failure is gone."""
        needed = self.runs_needed(VERY_SURE)
        return needed if self.is_known else max(needed, UNMEASURED.runs_needed(SURE))

    def runs_to_show(self, confidence: float) -> int:
        """How long to wait for it where a miss claims nothing. Until it has missed, that is one run."""
        return min(self.runs_needed(confidence), MOST_RUNS) if self.is_flaky else 1


UNMEASURED = Rate()
