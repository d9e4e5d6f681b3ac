"""Whether two series of measurements differ. No I/O.

The series are taken in turns, so a machine that slows down slows both. Each pair casts one vote, however
wild it is, and a difference has to be both sure and large enough to matter.
"""

import math
from collections.abc import Sequence
from statistics import median

_FEWEST_ROUNDS = 4
_ROUNDS_TO_GIVE_UP = 20
_MOST_ROUNDS = 60
_CHANCE = 0.005


def difference(a: Sequence[float], b: Sequence[float], least: float) -> int | None:
    """1 when `b` is higher, -1 when it is lower, 0 when they cannot be told apart, and None when more
    rounds are needed. `least` is the smallest difference that matters."""
    if len(a) < _FEWEST_ROUNDS:
        return None
    steps = [y - x for x, y in zip(a, b, strict=True)]
    step = median(steps)
    if abs(step) <= least:
        settled = len(a) >= _ROUNDS_TO_GIVE_UP or _spread(a) + _spread(b) <= least
        return 0 if settled else None
    gap = max(min(b) - max(a), min(a) - max(b))
    if gap > 2 * (_spread(a) + _spread(b)) or _sign_test(steps) <= _CHANCE:
        return 1 if step > 0 else -1
    return 0 if len(a) >= _MOST_ROUNDS else None


def is_exact(*series: Sequence[float]) -> bool:
    return not any(map(_spread, series))


def _spread(values: Sequence[float]) -> float:
    return max(values) - min(values)


def _sign_test(steps: Sequence[float]) -> float:
    """How often a fair coin would be as one-sided."""
    up, down = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return 2 * sum(math.comb(up + down, fewer) for fewer in range(min(up, down) + 1)) / (1 << up + down)
