"""Other values for each argument that is no tensor, chosen by its type and name in the schema."""

from __future__ import annotations

import json
import math
import re
from typing import Any, Callable, Iterator

import torch

from ...calls import describe_constant, rebuild_constant
from ...compare.call import Call
from ...protocol.axes import ARGUMENT, Change
from ..parts import checks_shapes, has_scales

# These say where a result goes or how it is stored, or promise something of the other arguments.
_KEPT = re.compile(
    r"device|layout|pin_memory|generator|non_blocking|sparse.*|cudnn.*|benchmark|deterministic|allow_tf32"
    r"|assume_.*|unsafe|check_errors|half_to_float|sorted|hermitian|pivot|driver|compute_mode|scales.*"
    r"|implicit|storage_offset|out_dtype"
)
# All that a program may change freely where the op does not check its arguments against each other.
_FREE = {"maximize", "weight_decay", "dropout", "train", "alpha", "value", "scalar", "weight"}
_DIMS = re.compile(r"dims?\d?|dimension|axis\d?|(?:start|end)_dim")
_ENUMS = re.compile(r"reduction|.*mode")

_TINY = 1e-7
"""It is 0 to a cache whose keys have six decimals."""
_NUMBERS = (0, _TINY, 1, -1, 2, 0.25, 0.75, -2.5, 3, 400)
# The op takes other values, but its Python function refuses them, or they mean nothing or a vast result.
_RANGES: dict[str, Callable[[float], bool]] = {
    **dict.fromkeys(("dropout", "dropout_p", "momentum"), lambda number: 0 <= number <= 1),
    **dict.fromkeys(("eps", "norm_type", "max_norm", "scale"), lambda number: number > 0),
    "step": lambda number: number != _TINY,
}
_UNBOUNDED = dict.fromkeys(("min", "max", "other", "fill_value", "ord"), (math.inf, -math.inf))
_INTEGERS = (0, 1, -1, 2, 3, -2, 5)
_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int32, torch.uint8, torch.bool)
_WORDS = {
    "approximate": ("none", "tanh"),
    "rounding_mode": ("floor", "trunc"),
    "reduce": ("sum", "prod", "mean", "amax", "amin", "add", "multiply"),
    "side": ("left", "right"),
    "padding": ("same", "valid"),
}


def changes(call: Call) -> Iterator[Change]:
    for argument in call.op._schema.arguments:
        name, kind = argument.name, str(getattr(argument, "real_type", argument.type))
        if _KEPT.fullmatch(name) or not (checks_shapes(call) or name in _FREE):
            continue
        if name == "output_size" and has_scales(call):
            continue
        given = call.named[name]
        # Python's functions turn `dtype=None` into the schema's default.
        may_be_none = kind.startswith("Optional") and (name != "dtype" or argument.default_value is None)
        others = [*_others(call, name, kind, given), *[None] * may_be_none]
        if isinstance(given, torch.Tensor):
            own = ""
        elif any(isinstance(each, torch.Tensor) for each in (given if isinstance(given, list) else [])):
            continue
        else:
            own = _level(given)
        for level in dict.fromkeys(map(_level, others)):
            if level != own:
                yield Change(ARGUMENT, name, level)


def with_argument(call: Call, change: Change) -> Call:
    name, value = change.part, rebuild_constant(json.loads(change.level))
    place = call.schema.parameters.index(name)
    if call.op._schema.arguments[place].kwarg_only:
        return Call(call.op, call.args, {**call.kwargs, name: value})
    positional = call.schema.parameters[: max(place + 1, len(call.args))]
    return Call(call.op, [value if each == name else call.named[each] for each in positional], call.kwargs)


def _level(value: Any) -> str:
    return json.dumps(list(value) if isinstance(value, (list, tuple)) else describe_constant(value))


def _others(call: Call, name: str, kind: str, given: Any) -> Iterator[Any]:
    kind = re.sub(r"^Optional\[(.*)\]$", r"\1", kind).replace("SymInt", "int")
    rank = max(call.tensors[0].dim(), 1) if call.tensors else 1
    dims = range(-rank, rank)
    if kind == "bool":
        yield from (False, True)
    elif kind in ("number", "float"):
        numbers = [*filter(_RANGES.get(name, lambda _: True), _NUMBERS), *_UNBOUNDED.get(name, ())]
        yield from map(float, numbers) if kind == "float" else numbers
    elif kind == "ScalarType":
        yield from _DTYPES
    elif kind == "MemoryFormat":
        yield from (torch.contiguous_format, torch.channels_last)
    elif kind == "str":
        yield from _WORDS.get(name, ())
    elif kind == "int":
        yield from dims if _DIMS.fullmatch(name) else range(3) if _ENUMS.fullmatch(name) else _INTEGERS
    elif kind == "List[int]" and _DIMS.fullmatch(name):
        yield from ([dim] for dim in dims)
        yield from ([], [0, -1], [-1, -2], list(range(rank)), [dim - rank for dim in range(rank)])
    elif kind == "List[int]":
        yield from _other_lists(list(given) if isinstance(given, (list, tuple)) else [])


def _other_lists(given: list[int]) -> Iterator[list[int]]:
    """For a padding, a stride, a kernel or an output's size. They are even, uneven, negative and empty."""
    yield from ([number] * len(given) for number in (0, 1, 2, 3, 7, -1))
    for place in range(len(given)):
        yield [number + (at == place) for at, number in enumerate(given)]
        yield [2 * (at == place) for at in range(len(given))]
    yield from ([], [*given, 2, 0], [*given, 0, 0, 2, 0], [0, 0, 2, 0], [0, 0, 0, 0, 2, 0], [2] * 5)
