"""How many runs an answer takes. No I/O.

A bug's rate is not known, only sampled, so a few early failures must not pass for "it always fails".
Before any run, a bug is as likely to show every time as to have some other rate, and all other rates are
equally likely. A build is good once a bad one would rarely have passed as often as it did.
"""

import math
from itertools import count

WHILE_SEARCHING = 0.9
"""A wrong `good` on the way costs only time: the final check finds it, and the search goes back."""
FINAL = 0.99
FINAL_WHEN_FLAKY = 0.998
"""Leaves room for a second edge, and for a rate that a short sample has put too high."""
RAREST = 1 / 5
"""The rate to allow for while no failure has been seen."""


def passes_needed(failures: int, misses: int, confidence: float) -> int:
    """`failures` and `misses` count the runs on builds that are known to be bad."""
    chance = 1.0 if misses else 1 / (failures + 2)  # That the bug is flaky at all.
    for passes in count(1):
        chance *= (misses + passes) / (failures + misses + passes + 1)
        if chance <= 1 - confidence:
            break
    return passes


def passes_needed_blind(confidence: float) -> int:
    return math.ceil(math.log(1 - confidence, 1 - RAREST))


def rate_is_known(failures: int, misses: int, runs_are_cheap: bool) -> bool:
    return failures >= (6 if misses or runs_are_cheap else 3)
