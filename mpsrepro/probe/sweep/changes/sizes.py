"""Other sizes for a sample. The CPU tells which lengths must move together, as a product's inner two do."""

from __future__ import annotations

import collections
import itertools
import json
import math
import random
import re
from typing import Any, Iterator, Sequence, Tuple

import torch

from ...compare.call import Call
from ...compare.traits import is_solver
from ...protocol.axes import BROADCAST, GIANT_SIZE, LARGE_SIZE, PAST_FLOAT32, SIZE, Change
from ..parts import checks_shapes, has_scales, results_on_cpu, tiled, works_on_lists

Place = Tuple[str, int, int]
"""A parameter, one of its leaves, and a dimension of that. For a number that is a length, the last is -1."""
Dimension = Sequence[Place]

# Around the widths of a SIMD group (32), of tiles and of a threadgroup (1024), and past 15 and 16 bits.
_SHORT = (0, 1, 2, 7, 17, 31, 32, 33, 64, 65, 127, 256, 257)
_LONG = (1025, 4099, 32_769, 66_003)
_EVEN = (0, 1, 8, 16, 33, 64, 129)
_BESIDE_ONES = (257, 129, 65, 33, 17, 9)
_REALISTIC = (1, 1, 2, 3, 4, 8, 13, 16, 32, 64, 80, 128, 192, 224, 768, 1024)
_A_TILE, _LONGEST, _GIANT = 17, 2**24 + 3, (2**31 + 11, 2**32 + 15)
_MIXES = 24
_WIDE, _HUGE = _LONG[-1], (1031, 1033)
_MOST_ELEMENTS = {SIZE: 1 << 16, LARGE_SIZE: 1 << 22}
_MOST_WORK = {SIZE: 1 << 20, LARGE_SIZE: 1 << 25}
_MOST_TRIES, _MOST_DIMENSIONS, _LONGEST_SOLVED, _MOST_RESULTS = 100, 8, 257, 16

_LENGTHS = {"size", "shape", "normalized_shape", "k", "n", "m", "steps", "end", "num_samples", "groups"}
_BROADCAST_IN_PYTHON = re.compile(r"_loss|cross_entropy")
_SLOW_WHEN_LONG = re.compile(r"multilabel|pdist|^mode|matrix_exp|householder|ormqr")
_DIRECT_SOLVERS = re.compile(r"linalg_(inv|lu_factor|cholesky|solve)")
"""These are quick enough for a matrix that is wider than a threadgroup."""
_LONGEST_WITH_SLOW_GRADIENT = 2000


def changes(call: Call) -> Iterator[Change]:
    dimensions = _dimensions(call)
    for axis, lengths in dict.fromkeys(_assignments(call, dimensions)):
        yield Change(axis, json.dumps(dimensions), json.dumps(lengths))
    if len(call.tensors) > 1 and checks_shapes(call) and not _BROADCAST_IN_PYTHON.search(call.schema.name):
        for number, tensor in enumerate(call.tensors[:3]):
            for level in ["lower rank", "higher rank", "no dimensions", *map(str, range(tensor.dim()))]:
                yield Change(BROADCAST, str(number), level)


def resized(call: Call, change: Change) -> Call:
    return _with_lengths(call, json.loads(change.part), json.loads(change.level))


def enlarged(call: Call, layout: str) -> Call | None:
    """The sample with a first tensor that is `wide`, `tall` or `huge`. None if it cannot grow so."""
    name, leaf, first = next(each for each in _leaves(call) if each[2] is call.tensors[0])
    last = first.dim() - 1
    wanted = {"wide": {last: _WIDE}, "tall": {0: _WIDE}, "huge": dict(zip((last - 1, last), _HUGE))}[layout]
    dimensions, known = _dimensions(call), _lengths(call)
    long = {at: n for dim, n in wanted.items() for at, it in enumerate(dimensions) if (name, leaf, dim) in it}
    if len(long) < len(wanted) or (layout == "tall" and not last):
        return None
    own = [known[dimension[0]] for dimension in dimensions]
    if not all(_grows_evenly(call, dimensions[at], own[at]) for at in long):
        return None
    for others in ([min(length, 2) for length in own], own):
        lengths = [long.get(at, other) for at, other in enumerate(others)]
        if _axis_of(call, dimensions, lengths):
            resized = _with_lengths(call, dimensions, lengths)
            if results_on_cpu(resized) is not None:
                return resized
    return None


def broadcast(call: Call, change: Change) -> Call | None:
    """One operand loses or gains dimensions, or has length 1 in the one that the level names."""
    tensor = call.tensors[int(change.part)]
    if change.level == "higher rank":
        other = torch.stack([tensor, tensor.flip(-1) if tensor.dim() else tensor])
    elif change.level == "no dimensions":
        other = tiled(tensor, 1)[0]
    else:
        dim = int(change.level) if change.level.isdigit() else 0
        if dim >= tensor.dim() or not tensor.shape[dim]:
            return None
        other = tensor.narrow(dim, 0, 1) if change.level.isdigit() else tensor[0]
    return call.map(lambda _, value: other.clone() if value is tensor else value)


def _dimensions(call: Call) -> list[Dimension]:
    """The smallest sets of places whose length can change while all others stay."""
    lengths = _lengths(call)
    if works_on_lists(call):  # such an op takes on trust that its lists match
        first = call.tensors[0].shape
        alike = [(name, leaf) for name, leaf, value in _leaves(call) if getattr(value, "shape", 0) == first]
        return [[(name, leaf, dim) for name, leaf in alike] for dim in range(len(first))]
    if not checks_shapes(call):
        return []
    found: list[Dimension] = []
    for length in sorted(set(lengths.values()) - {0}):
        places = [place for place in lengths if lengths[place] == length]
        sets = (each for count in range(len(places)) for each in itertools.combinations(places, count + 1))
        taken: set[Place] = set()
        for each in itertools.islice(filter(taken.isdisjoint, itertools.islice(sets, 4096)), _MOST_TRIES):
            if results_on_cpu(_with_lengths(call, [each], [max(2 * length, 3)])) is not None:
                found.append(each)
                taken.update(each)
        # A count that a tensor's length limits, as topk's does, can only shrink by itself.
        counts = [(place,) for place in places if place[2] == -1 and place not in taken]
        found += [it for it in counts if results_on_cpu(_with_lengths(call, [it], [length - 1])) is not None]
    order = list(lengths)
    return sorted(found, key=lambda dimension: order.index(dimension[0]))[:_MOST_DIMENSIONS]


def _assignments(call: Call, dimensions: list[Dimension]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Lengths for all the dimensions, each with the axis that its cost puts it on."""
    known, drawn = _lengths(call), random.Random(0)
    own = [known[dimension[0]] for dimension in dimensions]
    may_be_long = [_grows_evenly(call, dimension, length) for dimension, length in zip(dimensions, own)]
    longest_slow = _LONG[0] if _DIRECT_SOLVERS.search(call.schema.name) else _LONGEST_SOLVED

    def one_of(length: int, at: int, others: Sequence[int]) -> list[int]:
        return [length if number == at else other for number, other in enumerate(others)]

    tried = [one_of(length, at, own) for at in range(len(own)) for length in _SHORT]
    tried += [[length] * len(own) for length in _EVEN]
    tried += [[drawn.choice(_REALISTIC) for _ in own] for _ in range(_MIXES)]
    tried += _with_ones(call, dimensions)
    for at, length in itertools.product(range(len(own)), _LONG):
        # Only the first dimension may stay short beside a tile, since it is often a batch.
        beside = [[min(each, 3) for each in own], [_A_TILE] * len(own), [2] + [_A_TILE] * (len(own) - 1)]
        beside += [[1] * len(own)] * (length == _LONG[0])  # as when one token is decoded
        tried += [one_of(length, at, others) for others in beside]
    for lengths in tried:
        is_too_long = any(n > longest_slow and not may for n, may in zip(lengths, may_be_long))
        axis = _axis_of(call, dimensions, lengths)
        if axis and not is_too_long and lengths != own:
            yield axis, tuple(lengths)
    # Some lengths limit each other, as a kernel's and an image's do.
    for one, other in itertools.combinations(range(len(own)), 2):
        lengths = one_of(_SHORT[-1], one, one_of(_SHORT[-1], other, own))
        if _elements(call, dimensions, lengths) <= _MOST_ELEMENTS[SIZE]:
            yield SIZE, tuple(lengths)
    for axis, length in [(PAST_FLOAT32, _LONGEST), *((GIANT_SIZE, length) for length in _GIANT)]:
        lengths = one_of(length, len(own) - 1, [1] * len(own))
        if own and may_be_long[-1] and _elements(call, dimensions, lengths) <= 4 * length:
            yield axis, tuple(lengths)


def _with_ones(call: Call, dimensions: list[Dimension]) -> Iterator[list[int]]:
    """One length or two are 1, which often picks another kernel. The others are as long as is cheap."""
    places = range(len(dimensions))
    for ones in itertools.combinations_with_replacement(places, 2):
        longest_first = ([1 if at in ones else length for at in places] for length in _BESIDE_ONES)
        yield from itertools.islice((it for it in longest_first if _axis_of(call, dimensions, it) == SIZE), 1)


def _axis_of(call: Call, dimensions: list[Dimension], lengths: Sequence[int]) -> str | None:
    """None if such a case would cost too much."""
    elements, work = _elements(call, dimensions, lengths), math.prod(lengths)
    fitting = (axis for axis in _MOST_WORK if elements <= _MOST_ELEMENTS[axis] and work <= _MOST_WORK[axis])
    return next(fitting, None)


def has_slow_gradient(call: Call) -> bool:
    """Whether the backward pass is too slow at these sizes, though the op itself is not."""
    if call.schema.name == "cumprod":  # under a dispatch mode its gradient is a loop over the elements
        return bool(call.tensors[0].numel() > _LONGEST_WITH_SLOW_GRADIENT)
    # A solver's gradient has a square matrix of its longest side.
    sides = (length for tensor in call.tensors for length in tensor.shape[-2:])
    return is_solver(call) and any(length > _LONGEST_WITH_SLOW_GRADIENT for length in sides)


def _grows_evenly(call: Call, dimension: Dimension, length: int) -> bool:
    """Whether the op's time and results grow no faster than this length does."""
    is_square = len({place[:2] for place in dimension}) < len(dimension)
    if (is_square and is_solver(call)) or _SLOW_WHEN_LONG.search(call.schema.name):
        return False
    short, long = (results_on_cpu(_with_lengths(call, [dimension], [length * n])) for n in (16, 32))
    if short is None or long is None or len(long) > _MOST_RESULTS:
        return False
    return sum(map(torch.numel, long)) <= 3 * sum(map(torch.numel, short))


def _leaves(call: Call) -> list[tuple[str, int, Any]]:
    found: list[tuple[str, int, Any]] = []
    counts: collections.Counter[str] = collections.Counter()

    def note(name: str, value: Any) -> Any:
        found.append((name, counts[name], value))
        counts[name] += 1
        return value

    call.map(note)
    return found


def _lengths(call: Call) -> dict[Place, int]:
    found: dict[Place, int] = {}
    for name, leaf, value in _leaves(call):
        if isinstance(value, torch.Tensor):
            free = value.shape[:2] if has_scales(call) else value.shape
            found.update(((name, leaf, dim), length) for dim, length in enumerate(free))
        elif name in _LENGTHS and type(value) is int and value > 0 and not call.schema.is_pointwise:
            found[name, leaf, -1] = value
    return found


def _shapes(call: Call, dimensions: Sequence[Dimension], lengths: Sequence[int]) -> list[Any]:
    """For each leaf, a tensor's new shape, or the new value of anything else."""
    new = {tuple(place): length for dimension, length in zip(dimensions, lengths) for place in dimension}
    return [
        torch.Size(new.get((name, leaf, dim), length) for dim, length in enumerate(value.shape))
        if isinstance(value, torch.Tensor)
        else new.get((name, leaf, -1), value)
        for name, leaf, value in _leaves(call)
    ]


def _elements(call: Call, dimensions: Sequence[Dimension], lengths: Sequence[int]) -> int:
    return sum(each.numel() for each in _shapes(call, dimensions, lengths) if isinstance(each, torch.Size))


def _with_lengths(call: Call, dimensions: Sequence[Dimension], lengths: Sequence[int]) -> Call:
    shapes, fill = iter(_shapes(call, dimensions, lengths)), _solvable if is_solver(call) else _filled

    def resize(_: str, value: Any) -> Any:
        shape = next(shapes)
        if not isinstance(value, torch.Tensor):
            return shape
        return value if shape == value.shape else fill(value, shape)

    return call.map(resize)


def _filled(tensor: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """The tensor's values, repeated. Floats rise slowly, so that the largest lies near the end."""
    flat = tiled(tensor, shape.numel())
    if tensor.is_floating_point() and tensor.numel() < shape.numel() <= 2 * _LONGEST:
        flat = (flat * torch.linspace(0.75, 1, len(flat))).to(tensor.dtype)
    return flat.view(shape)


def _solvable(tensor: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """Repeated values would make a singular matrix, whose factors are anyone's choice."""
    if tensor.dim() < 2 or not (tensor.is_floating_point() or tensor.is_complex()):
        return _filled(tensor, shape)
    if shape[-2:] == tensor.shape[-2:]:
        return tiled(tensor, shape.numel()).view(shape)
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    if shape[-1] == shape[-2]:
        matrix = matrix + matrix.mT + torch.eye(shape[-1]) * 6 * math.sqrt(shape[-1])
    return matrix.to(tensor.dtype)
