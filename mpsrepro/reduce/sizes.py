"""Changes that make a case's tensors smaller. They are guesses: one that breaks the call is turned down."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from msgspec import structs

from mpsrepro.probe.layouts import LAYOUTS, View, contiguous
from mpsrepro.scripting.case import Case, Operand
from mpsrepro.scripting.values import numpy_dtype

Place = tuple[int, int]
"""An operand's key, and one of its dimensions."""

_MOST_PAIRED = 6


def places_by_length(case: Case) -> dict[int, list[Place]]:
    places = defaultdict(list)
    for operand in case.operands:
        for dim, length in enumerate(operand.view.shape):
            places[length].append((operand.key, dim))
    return places


def shorter(case: Case) -> Iterator[Case]:
    """Dimensions of one length may be tied: all of them, those that broadcast together, or a pair."""
    ranks = {operand.key: len(operand.view.shape) for operand in case.operands}
    has_data = any(operand.fill == "data" for operand in case.operands)
    for length, places in places_by_length(case).items():
        aligned = defaultdict(list)
        for key, dim in places:
            aligned[dim - ranks[key]].append((key, dim))
        pairs = combinations(places, 2) if len(places) <= _MOST_PAIRED else ()
        groups = [places, *aligned.values(), *([place] for place in places), *pairs]
        for group in dict.fromkeys(map(frozenset, groups)):
            for new in _ladder(length):
                # The values that matter may lie anywhere.
                starts = {0, length - new, (length - new) // 2} if has_data else {0}
                yield from (resized(case, group, new, start) for start in sorted(starts))
                yield _with_length_replaced(resized(case, group, new), length, new)


def shorter_in_step(case: Case) -> Iterator[Case]:
    """Sizes that are tied by a ratio or a difference, as a convolution's input and output are."""
    shapes = {operand.key: operand.view.shape for operand in case.operands}
    for back in range(1, max(map(len, shapes.values()), default=0) + 1):
        lengths = {
            (key, len(shape) - back): shape[-back] for key, shape in shapes.items() if len(shape) >= back
        }
        for group in (
            lengths,
            *(dict(pair) for pair in combinations(list(lengths.items())[:_MOST_PAIRED], 2)),
        ):
            if len(set(group.values())) < 2:
                continue
            unit, least = math.gcd(*group.values()), min(group.values())
            for new in _ladder(unit):
                yield _each_resized(case, {place: length // unit * new for place, length in group.items()})
            for new in _ladder(least):
                yield _each_resized(case, {place: length - least + new for place, length in group.items()})


def excerpts(case: Case) -> Iterator[Case]:
    """Just an extreme value, and its neighbour: else a fault of magnitude passes for one of size."""
    case = case.map_operands(_spelt_out)
    for operand in case.operands if len(case.calls) == 1 else ():
        if operand.data is None or operand.size < 2:
            continue
        values = np.abs(operand.data) if operand.data.dtype.kind == "c" else operand.data
        extremes = {values.argmax(), values.argmin(), np.abs(values).argmin()}
        for flat, most in product(sorted(extremes), (1, 2)):
            yield capped(_around(case, operand, np.unravel_index(flat, values.shape), most), most)


def _spelt_out(operand: Operand) -> Operand:
    held = numpy_dtype(operand.dtype)
    if operand.fill != "arange" or held is None or operand.dtype == "bool":
        return operand
    with np.errstate(over="ignore"):
        data = np.arange(operand.size).astype(held).reshape(operand.view.shape)
    return structs.replace(operand, fill="data", data=data)


def _around(case: Case, operand: Operand, index: Sequence[Any], most: int) -> Case:
    """The tensors that broadcast with the operand are cut at the same place."""
    shapes = {each.key: each.view.shape for each in case.operands}
    for back, (length, at) in enumerate(zip(operand.view.shape[::-1], index[::-1], strict=True), 1):
        places = [
            (key, len(shape) - back)
            for key, shape in shapes.items()
            if len(shape) >= back and shape[-back] == length
        ]
        if length > most:
            case = resized(case, places, most, min(int(at), length - most))
    return case


def _each_resized(case: Case, lengths: dict[Place, int]) -> Case:
    for place, length in lengths.items():
        case = resized(case, [place], length)
    return case


def capped(case: Case, most: int) -> Case:
    for length, places in sorted(places_by_length(case).items()):
        if length > most:
            case = _with_length_replaced(resized(case, places, most), length, most)
    return case


def resized(case: Case, places: Collection[Place], length: int, start: int = 0) -> Case:
    def resize(operand: Operand) -> Operand:
        view, data = operand.view, operand.data
        for dim in (dim for key, dim in places if key == operand.key):
            view = view.with_axis(dim, length=length)
            data = None if data is None else data[(slice(None),) * dim + (slice(start, start + length),)]
        return structs.replace(operand, view=view, data=data)

    return case.map_operands(resize)


def with_fewer_dimensions(case: Case) -> Iterator[Case]:
    rank = max((len(operand.view.shape) for operand in case.operands), default=0)
    for dim in range(rank if rank > 1 else 0):
        highest = [(each.key, dim) for each in case.operands if len(each.view.shape) == rank]
        from_left = [(each.key, dim) for each in case.operands if len(each.view.shape) > max(dim, 1)]
        from_right = [(each.key, dim + len(each.view.shape) - rank) for each in case.operands]
        for places in (highest, from_left, from_right):
            dropped = _without(case, places)
            yield from (dropped, _renumbered(dropped, dim, rank))
    # One of several tensors of equal rank could go alone too, by broadcasting, but nobody would write that.
    ranks = [len(operand.view.shape) for operand in case.operands]
    for operand in (each for each in case.operands if ranks.count(len(each.view.shape)) == 1):
        yield from (_without(case, [(operand.key, dim)]) for dim in range(len(operand.view.shape)))


def flattened(case: Case) -> Iterator[Case]:
    """With all the elements in one dimension, a threshold can be found to the element."""

    def flatten(operand: Operand) -> Operand:
        if len(operand.view.shape) < 2:
            return operand
        trait = next((each for each in operand.view.traits if each in ("stepped", "offset")), "contiguous")
        view = LAYOUTS[trait]([operand.size]) or contiguous([operand.size])
        return structs.replace(
            operand, view=view, data=None if operand.data is None else operand.data.ravel()
        )

    flat = case.map_operands(flatten)
    yield flat.map_values(lambda name, value: 0 if is_dimension(name) and _is_integer(value) else value)


def _ladder(length: int) -> list[int]:
    """Small lengths, the usual thresholds, and steps that close in on any other."""
    powers = [1 << exponent for exponent in range(length.bit_length())]
    rungs = {*powers, *(power + 1 for power in powers), *(length - length // power for power in powers)}
    return sorted(rung for rung in rungs | {length - 1} if 0 < rung < length)


def _with_length_replaced(case: Case, old: int, new: int) -> Case:
    """In the arguments that repeat a size, and in the indices that lead into it."""

    def replace(name: str, value: Any) -> Any:
        return new if _is_integer(value) and value == old and not is_dimension(name) else value

    def wrap(operand: Operand) -> Operand:
        if operand.data is None or operand.dtype not in ("int32", "int64"):
            return operand
        return structs.replace(operand, data=operand.data % new)

    return case.map_values(replace).map_operands(wrap)


def _without(case: Case, places: Collection[Place]) -> Case:
    dims = dict(places)

    def drop(operand: Operand) -> Operand:
        dim, view = dims.get(operand.key, -1), operand.view
        if dim < 0 or len(view.shape) < 2 or not view.shape[dim]:
            return operand
        order = tuple(other - (other > dim) for other in view.order if other != dim)
        raw = view.raw and view.raw[:dim] + view.raw[dim + 1 :]
        lower = View(view.axes[:dim] + view.axes[dim + 1 :], order, view.lead, raw, view.tail)
        return structs.replace(
            operand, view=lower, data=None if operand.data is None else operand.data.take(0, dim)
        )

    return case.map_operands(drop)


def _renumbered(case: Case, dropped: int, rank: int) -> Case:
    """The arguments that count dimensions, or list their sizes, after one is gone."""

    def renumber(dim: int) -> int:
        return min(dim % rank - (dim % rank > dropped), rank - 2)

    def adjust(name: str, value: Any) -> Any:
        if _is_integer(value) and is_dimension(name):
            return renumber(value)
        if not (isinstance(value, list) and value and all(map(_is_integer, value))):
            return value
        if is_dimension(name):
            return [renumber(dim) for dim in value if dim % rank != dropped or len(value) == 1]
        return value[:dropped] + value[dropped + 1 :] if len(value) == rank else value

    for position, call in enumerate(case.calls):
        for index, argument in enumerate(call.arguments):
            if not argument.is_default:
                call = call.with_argument(index, adjust(argument.name, argument.value))
        case = case.with_call(position, call)
    return case


def is_dimension(parameter: str) -> bool:
    return "dim" in parameter or parameter in ("axis", "source", "destination")


def _is_integer(value: Any) -> bool:
    return type(value) is int
