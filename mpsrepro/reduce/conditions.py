"""What a failure depends on. Each statement rests on variants of the smallest case that were run."""

from collections.abc import Iterator

from mpsrepro.probe.layouts import contiguous
from mpsrepro.reduce import simplify, sizes
from mpsrepro.reduce.oracle import Oracle
from mpsrepro.reduce.result import Condition, listed
from mpsrepro.scripting.calls import name_operands
from mpsrepro.scripting.case import REQUIRED, Case, Operand, operands_in
from mpsrepro.scripting.values import literal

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


def find_conditions(oracle: Oracle, case: Case) -> tuple[Condition, ...]:
    finders = (_dtypes, _layouts, _aliasing, _sizes, _rank, _values, _arguments, _history)
    return tuple(condition for find in finders for condition in find(oracle, case))


def _passes(oracle: Oracle, case: Case) -> bool:
    return oracle.results([case]) == ["passes"]


def _dtypes(oracle: Oracle, case: Case) -> Iterator[Condition]:
    present = list(dict.fromkeys(operand.dtype for operand in case.operands))
    if len(present) == 2 and all(
        _passes(oracle, simplify.with_dtype(case, old, new)) for old, new in (present, present[::-1])
    ):
        yield Condition(
            axis="dtype", needs=f"mixed dtypes ({listed(present, 'and')})", otherwise="with one dtype"
        )
        return
    for dtype in present:
        others = [other for other in _DTYPES if other != dtype]
        results = oracle.results([simplify.with_dtype(case, dtype, other) for other in others])
        passes = [other for other, result in zip(others, results, strict=True) if result == "passes"]
        fails = [dtype, *(other for other, result in zip(others, results, strict=True) if result == "fails")]
        if passes:
            needs, shown = _dtype_words(fails, passes)
            otherwise = f"in {listed(shown, 'or')}"
            yield Condition(
                axis="dtype", needs=needs, otherwise=otherwise, fails=tuple(fails), passes=tuple(passes)
            )


def _dtype_words(fails: list[str], passes: list[str]) -> tuple[str, list[str]]:
    """And the dtypes that are worth naming as passing: one of the other kind, and each exception."""
    for words, kind in (("an integer dtype", (*_INTEGERS, "bool")), ("a floating-point dtype", _FLOATS)):
        outside = [dtype for dtype in passes if dtype not in kind]
        if len(fails) > 2 and set(fails) <= set(kind) and outside:
            return words, [outside[0], *(dtype for dtype in passes if dtype in kind)]
    if len(fails) > len(passes):
        return f"a dtype such as {fails[0]}", passes
    return listed(fails, "or"), passes[:3]


def _layouts(oracle: Oracle, case: Case) -> Iterator[Condition]:
    odd = [each for each in case.operands if each.bits or each.view != contiguous(each.view.shape)]
    plain = [case.with_operand(each.key, view=contiguous(each.view.shape), bits="") for each in odd]
    needed = [each for each, result in zip(odd, oracle.results(plain), strict=True) if result == "passes"]
    if needed:
        names = name_operands(case)
        words = [
            _layout_words(each) + (f" in {names[each.key]}" if len(names) > 1 else "") for each in needed
        ]
        traits = tuple(dict.fromkeys(trait for each in needed for trait in each.view.traits))
        is_contiguous = all(set(each.view.traits) <= {"offset"} for each in needed)
        otherwise = "on a fresh copy" if is_contiguous else "when contiguous"
        yield Condition(
            axis="layout",
            needs=listed(words, "and"),
            otherwise=otherwise,
            fails=traits,
            passes=("contiguous",),
        )


def _layout_words(operand: Operand) -> str:
    words = [_LAYOUT_WORDS[trait] for trait in operand.view.traits]
    words += [f"a lazy {operand.bits}"] if operand.bits else []
    return " with ".join(words) or "storage behind the view"


def _aliasing(oracle: Oracle, case: Case) -> Iterator[Condition]:
    if case.is_aliased and _passes(oracle, simplify.unshared(case)):
        yield Condition(axis="aliasing", needs="tensors that share memory", otherwise="when they do not")


def _sizes(oracle: Oracle, case: Case) -> Iterator[Condition]:
    can_grow = all(operand.data is None for operand in case.operands)
    for length, places in sizes.places_by_length(case).items():
        if length <= _LARGEST_PLAIN_LENGTH:
            continue
        lengths = [length - 1, length + 1, 2 * length] if can_grow else [length - 1]
        below, *above = oracle.results([sizes.resized(case, places, each) for each in lengths])
        if below == "passes":
            is_threshold = above == ["fails", "fails"]
            yield Condition(
                axis="size",
                needs=f"a size of {'at least ' * is_threshold}{length:,}",
                otherwise=f"at {length - 1:,}",
                fails=tuple(map(str, [length, *lengths[1:]] if is_threshold else [length])),
                passes=(str(length - 1),),
            )


def _rank(oracle: Oracle, case: Case) -> Iterator[Condition]:
    """Only where a dimension of size 1 is needed: dropping another would change the layout too."""
    highest = max(case.operands, key=lambda operand: len(operand.view.shape), default=None)
    if highest is None or (rank := len(highest.view.shape)) < 3 or 1 not in highest.view.shape:
        return
    results = oracle.results(list(sizes.with_fewer_dimensions(case)))
    if "passes" in results and "fails" not in results and "channels-last" not in highest.view.traits:
        yield Condition(axis="rank", needs=f"{rank} dimensions", otherwise=f"with {rank - 1}")


def _values(oracle: Oracle, case: Case) -> Iterator[Condition]:
    names = name_operands(case)
    for operand in case.operands:
        if operand.fill == "data" or (operand.is_inexact and operand.fill in _FILL_WORDS):
            variants = [simplify.filled(case, fill, operand.storage) for fill in ("randn", "rand")]
            results = oracle.results(variants)
            if "passes" in results and "fails" not in results:
                where = f" in {names[operand.key]}" if len(names) > 1 else ""
                yield Condition(
                    axis="values", needs=_FILL_WORDS[operand.fill] + where, otherwise="with random values"
                )


def _arguments(oracle: Oracle, case: Case) -> Iterator[Condition]:
    call = case.calls[-1]
    for index, argument in enumerate(call.arguments if len(case.calls) == 1 else ()):
        if argument.default == REQUIRED or argument.is_default or argument.written:
            continue
        if _passes(oracle, case.with_call(-1, call.with_argument(index, argument.default))):
            given = "" if operands_in(argument.value) else literal(argument.value)
            yield Condition(
                axis="argument", needs=f"{argument.name}={given}", otherwise=f"without {argument.name}"
            )


def _history(oracle: Oracle, case: Case) -> Iterator[Condition]:
    if earlier := len(case.calls) - 1:
        needs = "the call before it" if earlier == 1 else f"the {earlier} calls before it"
        if oracle.first_failing([case.but(calls=case.calls[-1:])], isolated=True) is None:
            yield Condition(axis="history", needs=needs, otherwise="alone")
    if case.repeats > 1:
        yield Condition(axis="chance", needs="many calls", otherwise="in some of them")
