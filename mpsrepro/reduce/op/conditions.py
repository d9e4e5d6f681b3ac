"""What a failure depends on. Each statement rests on variants of the smallest script that were run."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np
from msgspec import structs

from mpsrepro.common.text import listed
from mpsrepro.opcall.script import DEVICE, REQUIRED, Argument, Operand, Script, operands_in
from mpsrepro.opcall.spelling import name_operands
from mpsrepro.opcall.values import literal
from mpsrepro.probe.protocol.layouts import contiguous
from mpsrepro.reduce.op import shapes, simplify
from mpsrepro.reduce.op.oracle import OpOracle, Tried
from mpsrepro.reduce.result import Condition

_FLOATS = ("float32", "float16", "bfloat16")
_INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
_DTYPES = (*_FLOATS, *_INTEGERS, "bool")
_LAYOUT_WORDS = {
    "stepped": "gaps in storage",
    "transposed": "transposed strides",
    "channels-last": "the channels-last format",
    "expanded": "an expanded dimension",
    "offset": "a storage offset",
    "overlapping": "overlapping strides",
    "as_strided": "these strides",
}
_FILL_WORDS = {"data": "these values", "zeros": "zeros", "ones": "ones", "arange": "whole numbers from 0"}
_LARGEST_PLAIN_LENGTH = 4
_ROOMY_LENGTH = 5
_ROUNDING = 0.1

Variation = Callable[[Script], Script]


def find_conditions(oracle: OpOracle, script: Script) -> tuple[Condition, ...]:
    experiment = _Experiment(oracle, script)
    finders = (_dtypes, _layouts, _aliasing, _sizes, _empty, _broadcast, _rank, _values, _arguments, _history)
    return tuple(condition for find in finders for condition in find(experiment, script))


class _Experiment:
    def __init__(self, oracle: OpOracle, script: Script) -> None:
        self.oracle, self._script = oracle, script
        pairs = shapes.places_by_length(script).get(2, [])
        roomy = shapes.resized(simplify.filled(script, "ones"), pairs, _ROOMY_LENGTH)
        self._witnesses = [
            simplify.filled(script, "randn"),
            *(simplify.filled(roomy, fill) for fill in ("arange", "rand")),
        ]

    def vary(self, variations: Sequence[Variation]) -> list[Tried]:
        """A few tiny values can hide a wrong result by chance, so a pass must hold for others too."""
        results = self.oracle.results([vary(self._script) for vary in variations])
        doubted = [index for index, result in enumerate(results) if result == "absent"]
        if self.oracle.failure.outcome.verdict == "mismatch":
            checks = list(product(doubted, self._witnesses))
            again = self.oracle.results([variations[index](witness) for index, witness in checks])
            for (index, _), result in zip(checks, again, strict=True):
                results[index] = "shown" if result == "shown" else results[index]
        return results

    def passes(self, *variations: Variation) -> bool:
        return all(result == "absent" for result in self.vary(variations))


def _dtypes(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    def changed(old: str, new: str) -> Variation:
        keys = {operand.key for operand in script.operands if operand.dtype == old}
        return partial(simplify.with_dtype, keys=keys, dtype=new)

    present = list(dict.fromkeys(operand.dtype for operand in script.operands))
    if len(present) == 2 and _is_mixing(
        script, experiment.vary([changed(*present), changed(*present[::-1])])
    ):
        needs = f"mixed dtypes ({listed(present, 'and')})"
        yield Condition(axis="dtype", needs=needs, otherwise="with one dtype")
        return
    for dtype in present:
        others = [other for other in _DTYPES if other != dtype and _can_hold(script, dtype, other)]
        results = dict(zip(others, experiment.vary([changed(dtype, other) for other in others]), strict=True))
        passes = tuple(other for other in others if results[other] == "absent")
        fails = (dtype, *(other for other in others if results[other] == "shown"))
        is_index = len(present) > 1 and results.get("float32") == "unclear"
        if set(passes) - {"bool"} and not is_index:  # many ops mean something else by a mask
            needs, shown = _dtype_words(fails, passes)
            if len(present) > 1:
                needs += _in(script, next(each for each in script.operands if each.dtype == dtype))
            otherwise = f"in {listed(shown, 'or')}"
            yield Condition(axis="dtype", needs=needs, otherwise=otherwise, fails=fails, passes=passes)


def _is_mixing(script: Script, in_one_dtype: list[Tried]) -> bool:
    """`hypot` takes an integer only beside a float. Elsewhere integers are indices, and bools a mask."""
    promotes = script.calls[-1].is_pointwise and all(operand.dtype != "bool" for operand in script.operands)
    return set(in_one_dtype) == {"absent"} or (promotes and set(in_one_dtype) == {"absent", "unclear"})


def _can_hold(script: Script, old: str, new: str) -> bool:
    """A pass in a dtype says nothing of it, if the values that matter were lost in the cast."""
    given = [each for each in script.operands if each.dtype == old and each.data is not None]
    cast = simplify.with_dtype(script, {each.key for each in given}, new).operands
    return all(
        np.allclose(after.data, before.data, rtol=_ROUNDING, atol=0, equal_nan=True)
        for before, after in zip(script.operands, cast, strict=True)
        if before.data is not None and after.data is not None
    )


def _dtype_words(fails: Sequence[str], passes: Sequence[str]) -> tuple[str, Sequence[str]]:
    """And the dtypes that are worth naming as passing: one of the other kind, and each exception."""
    for words, kind in (("an integer dtype", (*_INTEGERS, "bool")), ("a floating-point dtype", _FLOATS)):
        outside = [dtype for dtype in passes if dtype not in kind]
        if len(fails) > 2 and set(fails) <= set(kind) and outside:
            return words, [outside[0], *(dtype for dtype in passes if dtype in kind and dtype != "bool")]
    if len(fails) > len(passes):
        return f"a dtype such as {fails[0]}", passes
    return listed(fails, "or"), passes[:3]


def _layouts(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    sharers = Counter(each.storage for each in script.operands)
    alone = [each for each in script.operands if sharers[each.storage] == 1]
    odd = [each for each in alone if each.bits or each.view != contiguous(each.view.shape)]
    results = experiment.vary([partial(_made_contiguous, key=each.key) for each in odd])
    needed = [each for each, result in zip(odd, results, strict=True) if result == "absent"]
    if needed:
        needs = listed([_layout_words(each) + _in(script, each) for each in needed], "and")
        traits = tuple(dict.fromkeys(trait for each in needed for trait in each.view.traits))
        otherwise = "on a fresh copy" if set(traits) <= {"offset"} else "when contiguous"
        yield Condition(axis="layout", needs=needs, otherwise=otherwise, fails=traits, passes=("contiguous",))


def _made_contiguous(script: Script, key: int) -> Script:
    view = next(contiguous(each.view.shape) for each in script.operands if each.key == key)
    return script.with_operand(key, view=view, bits="")


def _layout_words(operand: Operand) -> str:
    words = [_LAYOUT_WORDS[trait] for trait in operand.view.traits]
    words += [f"a lazy {operand.bits}"] if operand.bits else []
    return " with ".join(words) or "storage behind the view"


def _in(script: Script, operand: Operand) -> str:
    return f" in `{name_operands(script)[operand.key]}`" if len(script.operands) > 1 else ""


def _aliasing(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    if script.is_aliased and experiment.passes(simplify.unshared):
        yield Condition(axis="aliasing", needs="tensors that share memory", otherwise="when they do not")
    keys = [operand.key for _, operand in script.calls[-1].operands()]
    if len(set(keys)) < len(keys) and experiment.passes(_with_copies):
        yield Condition(axis="aliasing", needs="the same tensor twice", otherwise="with a copy of it")


def _with_copies(script: Script) -> Script:
    """An argument that is written keeps its tensor, which may be the one that is checked."""
    call, keys = script.calls[-1], count(max(operand.key for operand in script.operands) + 1)
    written = {argument.name for argument in call.arguments if argument.written}
    seen = {operand.key for operand in call.written}

    def copied(parameter: str, value: Any) -> Any:
        if not isinstance(value, Operand) or parameter in written:
            return value
        key = next(keys) if value.key in seen else value.key
        seen.add(value.key)
        return value if key == value.key else structs.replace(value, key=key, storage=key)

    return script.with_call(-1, call.map_values(copied))


def _sizes(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    edges = list(_edges(experiment, script))
    if len(edges) < 2:
        yield from edges
        return
    lengths = [f"{int(edge.fails[0]):,}" for edge in edges]
    yield Condition(
        axis="size", needs=f"sizes of {listed(lengths, 'and')}", otherwise="when one is smaller by 1"
    )


def _edges(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    can_grow = all(operand.data is None for operand in script.operands)
    for length, places in shapes.places_by_length(script).items():
        if length <= _LARGEST_PLAIN_LENGTH:
            continue
        lengths = [length - 1, length + 1, 2 * length] if can_grow else [length - 1]
        below, *above = experiment.oracle.results([shapes.resized(script, places, each) for each in lengths])
        if below == "absent":
            is_threshold = above == ["shown", "shown"]
            yield Condition(
                axis="size",
                needs=f"a size of {'at least ' * is_threshold}{length:,}",
                otherwise=f"at {length - 1:,}",
                fails=tuple(map(str, [length, *lengths[1:]] if is_threshold else [length])),
                passes=(str(length - 1),),
            )


def _empty(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    places = shapes.places_by_length(script).get(0)
    if places and experiment.passes(lambda each: shapes.resized(simplify.filled(each, "ones"), places, 1)):
        yield Condition(axis="size", needs="an empty tensor", otherwise="when it is not empty")


def _broadcast(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    shapes = {operand.view.shape for operand in script.operands}
    is_one_pointwise = len(script.calls) == 1 and script.calls[0].is_pointwise
    if is_one_pointwise and len(shapes) > 1 and experiment.passes(_of_one_shape):
        needs = "a tensor of no dimensions" if () in shapes else "broadcasting"
        yield Condition(axis="size", needs=needs, otherwise="with tensors of one shape")


def _of_one_shape(script: Script) -> Script:
    try:
        shape = np.broadcast_shapes(*(operand.view.shape for operand in script.operands))
    except ValueError:  # an `out=` tensor that is resized
        return script

    def expanded(operand: Operand) -> Operand:
        if operand.view.shape == shape:
            return operand
        data = None if operand.data is None else np.broadcast_to(operand.data, shape)
        return structs.replace(operand, view=contiguous(shape), storage=-1 - operand.key, data=data)

    return script.map_operands(expanded)


def _rank(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    """Only where a dimension of size 1 is needed: dropping another would change the layout too."""
    highest = max(script.operands, key=lambda operand: len(operand.view.shape), default=None)
    if highest is None or "channels-last" in highest.view.traits:
        return
    rank, elements = len(highest.view.shape), [operand.size for operand in script.operands]
    lower = [
        each
        for each in shapes.with_fewer_dimensions(script)
        if [operand.size for operand in each.operands] == elements
        and all(len(operand.view.shape) < rank for operand in each.operands)
    ]
    results = experiment.oracle.results(lower) if rank > 2 else []
    if "absent" in results and "shown" not in results:
        yield Condition(axis="rank", needs=f"{rank} dimensions", otherwise=f"with {rank - 1} dimensions")


def _values(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    for operand in script.operands:
        # A short `arange` is only the plainest way to values that differ.
        is_plain = operand.fill == "arange" and operand.size <= _LARGEST_PLAIN_LENGTH
        if operand.fill == "data" or (operand.is_inexact and operand.fill in _FILL_WORDS and not is_plain):
            variants = [simplify.filled(script, fill, operand.storage) for fill in ("randn", "rand")]
            results = experiment.oracle.results(variants)
            if "absent" in results and "shown" not in results:
                needs = _FILL_WORDS[operand.fill] + _in(script, operand)
                yield Condition(axis="values", needs=needs, otherwise="with random values")


def _arguments(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    def passes(index: int, value: Any) -> bool:
        return experiment.passes(lambda each: each.with_call(-1, each.calls[-1].with_argument(index, value)))

    for index, argument in enumerate(script.calls[-1].arguments if len(script.calls) == 1 else ()):
        if argument.is_default or argument.value == DEVICE:
            continue
        name, is_tensor = argument.name, bool(operands_in(argument.value))
        needs = f"a tensor for {name}" if is_tensor else f"{name}={literal(argument.value)}"
        if argument.default != REQUIRED and passes(index, argument.default):
            otherwise = "without it" if is_tensor else f"with the default {name}"
            yield Condition(axis="argument", needs=needs, otherwise=otherwise)
            continue
        for other in _rivals(argument, script):
            if passes(index, other):
                yield Condition(axis="argument", needs=needs, otherwise=f"with {name}={other}")
                break


def _rivals(argument: Argument, script: Script) -> list[int]:
    """Numbers with which the call would still have work to do: any kernel is right along a length of 1."""
    value = argument.value
    if type(value) is not int:
        return []
    if not shapes.is_dimension(argument.name):
        return [value - 1] if value > _LARGEST_PLAIN_LENGTH else []
    shape = script.operands[0].view.shape if script.operands else ()
    shortest = 2 if script.check != "runs" else 1
    return [dim for dim, length in enumerate(shape) if length >= shortest and dim != value % len(shape)]


def _history(experiment: _Experiment, script: Script) -> Iterator[Condition]:
    if earlier := len(script.calls) - 1:
        needs = "the call before it" if earlier == 1 else f"the {earlier} calls before it"
        if experiment.oracle.first_failing([script.but(calls=script.calls[-1:])], isolated=True) is None:
            yield Condition(axis="history", needs=needs, otherwise="alone")
    if script.repeats > 1:
        yield Condition(axis="chance", needs="many calls", otherwise="now and then")
