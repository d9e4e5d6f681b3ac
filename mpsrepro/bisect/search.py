"""The search itself: a function of a list and a predicate, with no I/O and no idea of a build.

The list runs from the good side to the bad side, so the search for a fix is given its list backwards.
The change that is found is the one nearest to the last bad item.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, TypeVar

T = TypeVar("T")
Mark = Literal["good", "bad", "untested"]
Marks = Sequence[Mark | None]
"""None is an item that has not been tried."""
Predicate = Callable[[Sequence[T], bool], Sequence[Mark]]
"""Marks items. It is asked again about those that the search rests on, and may change its mind.
The flag is set when its marks would be the final answer."""

# How many untestable items the search puts up with, inside a change and while it looks for an end.
PATIENCE_INSIDE = 32
PATIENCE_OUTSIDE = 8


@dataclass(frozen=True)
class Preferences:
    width: int = 1
    """How many items can be tried at once."""
    cheap: Collection[int] = ()


NO_PREFERENCES = Preferences()


@dataclass(frozen=True)
class SearchStep:
    marks: Marks
    trying: Sequence[int]
    likely_next: Sequence[int] = ()
    steps_left: int | None = None


def search(
    items: Sequence[T],
    predicate: Predicate[T],
    known: Marks,
    preferences: Preferences = NO_PREFERENCES,
    on_step: Callable[[SearchStep], None] = lambda step: None,
) -> tuple[int, int] | None:
    """The places of the good and the bad item around a change. All between them are untested."""
    marks = list(known)

    def ask(step: SearchStep, final: bool = False) -> bool:
        on_step(step)
        answers = predicate([items[index] for index in step.trying], final)
        for index, answer in zip(step.trying, answers, strict=True):
            marks[index] = answer
        return marks != step.marks

    while True:
        good, bad = bracket(marks)
        step = _next_step(list(marks), preferences)
        ends = [index for index in (bad, good) if index is not None]
        if ask(SearchStep(step.marks, ends, step.trying, step.steps_left), final=not step.trying):
            continue
        if not step.trying:
            return None if good is None or bad is None else (good, bad)
        ask(step)


def bracket(marks: Marks) -> tuple[int | None, int | None]:
    """The last good item that has a bad one after it, and the first such bad one, as far as they exist."""
    bads = [index for index, mark in enumerate(marks) if mark == "bad"]
    goods = [index for index, mark in enumerate(marks) if mark == "good" and (not bads or index < bads[-1])]
    good = max(goods, default=None)
    return good, next((index for index in bads if good is None or index > good), None)


def spread(marks: Marks) -> Iterator[int]:
    """Every untried item, each in the middle of the longest stretch that is left."""
    stretches = _untried_stretches(marks, range(len(marks)))
    while stretches:
        longest = max(stretches, key=len)
        stretches.remove(longest)
        middle = len(longest) // 2
        yield longest[middle]
        stretches += filter(None, (longest[:middle], longest[middle + 1 :]))


def _next_step(marks: list[Mark | None], preferences: Preferences) -> SearchStep:
    trying = _propose(marks, preferences)
    likely_next: list[int] = []
    if len(trying) == 1:
        for guess in ("good", "bad"):
            likely_next += _propose([*marks[: trying[0]], guess, *marks[trying[0] + 1 :]], preferences)
    good, bad = bracket(marks)
    if good is None or bad is None:
        return SearchStep(marks, trying, likely_next)
    untried = marks[good:bad].count(None)
    return SearchStep(marks, trying, likely_next, math.ceil(math.log(untried + 1, preferences.width + 1)))


def _propose(marks: Marks, preferences: Preferences) -> list[int]:
    good, bad = bracket(marks)
    if good is not None and bad is not None:
        return _inside(marks, range(good + 1, bad), preferences)
    if bad is not None:
        return _outside(marks, range(bad - 1, -1, -1), marks.count("bad"))
    return _outside(marks, range(0 if good is None else good + 1, len(marks)), marks.count("good"))


def _inside(marks: Marks, gap: range, preferences: Preferences) -> list[int]:
    untried = [index for index in gap if marks[index] is None]
    untestable = len(gap) - len(untried)
    if not untried or untestable >= PATIENCE_INSIDE:
        return []
    # Untestable builds come in runs, so the neighbours of one are the worst place to go on.
    stretch = max(_untried_stretches(marks, gap), key=len) if preferences.width == 1 else untried
    parts = preferences.width + 1
    aims = [stretch[len(stretch) * part // parts] for part in range(1, parts)]
    if preferences.width == 1 and (cheap := [index for index in untried if index in preferences.cheap]):
        return [min(cheap, key=lambda index: abs(index - aims[0]))]
    return list(dict.fromkeys(aims))


def _outside(marks: Marks, outwards: range, tried: int) -> list[int]:
    """Look for the missing end, in growing strides, since the nearest change is the one that matters."""
    stretches = _untried_stretches(marks, outwards)
    if not stretches:
        return []
    if marks[outwards[-1]] is None:
        last = stretches[-1]
        untestable = len(outwards) - sum(map(len, stretches))
        return [last[min(3 ** (tried + untestable), len(last)) - 1]]
    if marks[outwards[0]] is None:
        return [stretches[0][len(stretches[0]) // 2]]
    if sum(marks[index] == "untested" for index in outwards) >= PATIENCE_OUTSIDE:
        return []
    longest = max(stretches, key=len)
    return [longest[len(longest) // 2]]


def _untried_stretches(marks: Marks, indices: range) -> list[list[int]]:
    return [list(group) for untried, group in groupby(indices, lambda i: marks[i] is None) if untried]
