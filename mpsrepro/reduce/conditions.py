"""What a failure depends on. Each statement rests on variants of the smallest case that were run."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from mpsrepro.probe.layouts import contiguous
from mpsrepro.reduce import simplify, sizes
from mpsrepro.reduce.oracle import Oracle, Result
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
_ROOMY_LENGTH = 5

Variation = Callable[[Case], Case]


def find_conditions(oracle: Oracle, case: Case) -> tuple[Condition, ...]:
    experiment = _Experiment(oracle, case)
    finders = (_dtypes, _layouts, _aliasing, _sizes, _rank, _values, _arguments, _history)
    return tuple(condition for find in finders for condition in find(experiment, case))


class _Experiment:
    def __init__(self, oracle: Oracle, case: Case) -> None:
        self.oracle, self._case = oracle, case
        pairs = sizes.places_by_length(case).get(2, [])
        roomy = sizes.resized(simplify.filled(case, "ones"), pairs, _ROOMY_LENGTH)
        self._witnesses = [
            simplify.filled(case, "randn"),
            *(simplify.filled(roomy, fill) for fill in ("arange", "rand")),
        ]

    def vary(self, variations: Sequence[Variation]) -> list[Result]:
        """A few tiny values can hide a wrong result by chance, so a pass must hold for others too."""
        results = self.oracle.results([vary(self._case) for vary in variations])
        doubted = [index for index, result in enumerate(results) if result == "passes"]
        if self.oracle.failure.verdict == "mismatch":
            checks = list(product(doubted, self._witnesses))
            again = self.oracle.results([variations[index](witness) for index, witness in checks])
            for (index, _), result in zip(checks, again, strict=True):
                results[index] = "fails" if result == "fails" else results[index]
        return results

    def passes(self, *variations: Variation) -> bool:
        return all(result == "passes" for result in self.vary(variations))


def _dtypes(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    def changed(old: str, new: str) -> Variation:
        keys = {operand.key for operand in case.operands if operand.dtype == old}
        return partial(simplify.with_dtype, keys=keys, dtype=new)

    present = list(dict.fromkeys(operand.dtype for operand in case.operands))
    if len(present) == 2 and experiment.passes(changed(*present), changed(*reversed(present))):
        needs = f"mixed dtypes ({listed(present, 'and')})"
        yield Condition(axis="dtype", needs=needs, otherwise="with one dtype")
        return
    for dtype in present:
        others = [other for other in _DTYPES if other != dtype]
        results = dict(zip(others, experiment.vary([changed(dtype, other) for other in others]), strict=True))
        passes = tuple(other for other in others if results[other] == "passes")
        fails = (dtype, *(other for other in others if results[other] == "fails"))
        is_index = len(present) > 1 and results.get("float32") == "other"
        if set(passes) - {"bool"} and not is_index:  # many ops mean something else by a mask
            needs, shown = _dtype_words(fails, passes)
            if len(present) > 1:
                needs += _in(case, next(each for each in case.operands if each.dtype == dtype))
            otherwise = f"in {listed(shown, 'or')}"
            yield Condition(axis="dtype", needs=needs, otherwise=otherwise, fails=fails, passes=passes)


def _dtype_words(fails: Sequence[str], passes: Sequence[str]) -> tuple[str, Sequence[str]]:
    """And the dtypes that are worth naming as passing: one of the other kind, and each exception."""
    for words, kind in (("an integer dtype", (*_INTEGERS, "bool")), ("a floating-point dtype", _FLOATS)):
        outside = [dtype for dtype in passes if dtype not in kind]
        if len(fails) > 2 and set(fails) <= set(kind) and outside:
            return words, [outside[0], *(dtype for dtype in passes if dtype in kind and dtype != "bool")]
    if len(fails) > len(passes):
        return f"a dtype such as {fails[0]}", passes
    return listed(fails, "or"), passes[:3]


def _layouts(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    sharers = Counter(each.storage for each in case.operands)
    alone = [each for each in case.operands if sharers[each.storage] == 1]
    odd = [each for each in alone if each.bits or each.view != contiguous(each.view.shape)]
    results = experiment.vary([partial(_made_contiguous, key=each.key) for each in odd])
    needed = [each for each, result in zip(odd, results, strict=True) if result == "passes"]
    if needed:
        needs = listed([_layout_words(each) + _in(case, each) for each in needed], "and")
        traits = tuple(dict.fromkeys(trait for each in needed for trait in each.view.traits))
        otherwise = "on a fresh copy" if set(traits) <= {"offset"} else "when contiguous"
        yield Condition(axis="layout", needs=needs, otherwise=otherwise, fails=traits, passes=("contiguous",))


def _made_contiguous(case: Case, key: int) -> Case:
    view = next(contiguous(each.view.shape) for each in case.operands if each.key == key)
    return case.with_operand(key, view=view, bits="")


def _layout_words(operand: Operand) -> str:
    words = [_LAYOUT_WORDS[trait] for trait in operand.view.traits]
    words += [f"a lazy {operand.bits}"] if operand.bits else []
    return " with ".join(words) or "storage behind the view"


def _in(case: Case, operand: Operand) -> str:
    return f" in `{name_operands(case)[operand.key]}`" if len(case.operands) > 1 else ""


def _aliasing(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    if case.is_aliased and experiment.passes(simplify.unshared):
        yield Condition(axis="aliasing", needs="tensors that share memory", otherwise="when they do not")


def _sizes(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    can_grow = all(operand.data is None for operand in case.operands)
    for length, places in sizes.places_by_length(case).items():
        if length <= _LARGEST_PLAIN_LENGTH:
            continue
        lengths = [length - 1, length + 1, 2 * length] if can_grow else [length - 1]
        below, *above = experiment.oracle.results([sizes.resized(case, places, each) for each in lengths])
        if below == "passes":
            is_threshold = above == ["fails", "fails"]
            yield Condition(
                axis="size",
                needs=f"a size of {'at least ' * is_threshold}{length:,}",
                otherwise=f"at {length - 1:,}",
                fails=tuple(map(str, [length, *lengths[1:]] if is_threshold else [length])),
                passes=(str(length - 1),),
            )


def _rank(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    """Only where a dimension of size 1 is needed: dropping another would change the layout too."""
    highest = max(case.operands, key=lambda operand: len(operand.view.shape), default=None)
    if highest is None or (rank := len(highest.view.shape)) < 4 or 1 not in highest.view.shape:
        return
    results = experiment.oracle.results(list(sizes.with_fewer_dimensions(case)))
    if "passes" in results and "fails" not in results and "channels-last" not in highest.view.traits:
        yield Condition(axis="rank", needs=f"{rank} dimensions", otherwise=f"with {rank - 1}")


def _values(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    for operand in case.operands:
        if operand.fill == "data" or (operand.is_inexact and operand.fill in _FILL_WORDS):
            variants = [simplify.filled(case, fill, operand.storage) for fill in ("randn", "rand")]
            results = experiment.oracle.results(variants)
            if "passes" in results and "fails" not in results:
                needs = _FILL_WORDS[operand.fill] + _in(case, operand)
                yield Condition(axis="values", needs=needs, otherwise="with random values")


def _arguments(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    def by_default(varied: Case, index: int) -> Case:
        call = varied.calls[-1]
        return varied.with_call(-1, call.with_argument(index, call.arguments[index].default))

    for index, argument in enumerate(case.calls[-1].arguments if len(case.calls) == 1 else ()):
        is_optional = not (argument.default == REQUIRED or argument.is_default)
        if is_optional and experiment.passes(partial(by_default, index=index)):
            given = "" if operands_in(argument.value) else literal(argument.value)
            yield Condition(
                axis="argument",
                needs=f"{argument.name}={given}",
                otherwise=f"with the default {argument.name}",
            )


def _history(experiment: _Experiment, case: Case) -> Iterator[Condition]:
    if earlier := len(case.calls) - 1:
        needs = "the call before it" if earlier == 1 else f"the {earlier} calls before it"
        if experiment.oracle.first_failing([case.but(calls=case.calls[-1:])], isolated=True) is None:
            yield Condition(axis="history", needs=needs, otherwise="alone")
    if case.repeats > 1:
        yield Condition(axis="chance", needs="many calls", otherwise="now and then")
