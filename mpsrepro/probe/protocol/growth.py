"""Whether a series of memory readings keeps growing."""

from __future__ import annotations

from typing import Sequence

SEGMENTS = 4
LEAST_READINGS = 12
LEAST_PROCESS_BYTES = 256 << 10
"""Less growth than this is within what an allocator does of its own accord."""
EVENNESS = 0.4
"""Each stretch must grow by this share of the average, which rules out one step, or a cache that filled."""


def steady_growth(readings: Sequence[int], least_total: int) -> float:
    """Bytes from one reading to the next, or 0 unless the growth holds to the end.

    The first half is warm-up. The rest is cut into stretches, and their lowest readings are compared, since
    memory that is merely in use comes and goes.
    """
    if len(readings) < LEAST_READINGS:
        return 0
    length = len(readings) // 2 // SEGMENTS
    late = readings[-length * SEGMENTS :]
    floors = [min(late[start : start + length]) for start in range(0, len(late), length)]
    total = floors[-1] - floors[0]
    average = total / (SEGMENTS - 1)
    rises = [after - before for before, after in zip(floors, floors[1:])]
    still_rising = length < 4 or min(late[-(length // 4) :]) - floors[-1] >= EVENNESS * average / 2
    if total < least_total or min(rises) < EVENNESS * average or not still_rising:
        return 0
    return average / length
