"""Shrinking a script and naming its conditions, with a predicate in the oracle's place."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.probe.protocol.layouts import LAYOUTS
from mpsrepro.reduce.op.conditions import find_conditions
from mpsrepro.reduce.op.shrink import cost, shrink
from tests.support.op_calls import call_of, operand, script_of


def shrunk(script, fails):
    """The result, and the best script of each round."""
    bests = []

    def first_failing(best, candidates):
        bests.append(best)
        return next(filter(fails, candidates), None)

    return shrink(script, first_failing), bests


def first(script):
    return next(script.calls[-1].operands())[1]


def last_argument(script):
    return script.calls[-1].arguments[-1].value


FEATURES = {
    "dtype": lambda tensor: tensor.dtype,
    "traits": lambda tensor: tensor.view.traits,
    "rank": lambda tensor: len(tensor.view.shape),
}


@settings(max_examples=20)
@given(
    shape=st.lists(st.integers(2, 9), min_size=1, max_size=4),
    dtype=st.sampled_from(["float16", "int32", "bool"]),
    layout=st.sampled_from(list(LAYOUTS)),
    needed=st.sets(st.sampled_from(list(FEATURES))),
)
def test_what_the_failure_needs_is_kept_and_the_rest_goes(shape, dtype, layout, needed):
    tensor = operand(*shape, dtype=dtype, layout=layout)

    def fails(script):
        return all(FEATURES[name](first(script)) == FEATURES[name](tensor) for name in needed)

    result, bests = shrunk(script_of(call_of("op", tensor, alpha=(7, 1))), fails)
    assert fails(result)
    assert all(after is before or cost(after) < cost(before) for before, after in pairwise(bests))
    assert (last_argument(result), first(result).fill) == (1, "ones")
    assert not tensor.is_inexact or first(result).dtype == (dtype if "dtype" in needed else "float32")
    assert max(first(result).view.shape, default=1) <= (2 if "traits" in needed else 1)
    assert first(result).view.traits == (tensor.view.traits if "traits" in needed else ())


@settings(max_examples=6)
@given(st.integers(1, 70_000), st.integers(0, 5000))
def test_a_threshold_of_size_is_found_exactly(threshold, excess):
    start = script_of(call_of("neg", operand(threshold + excess), is_pointwise=True))
    result, _ = shrunk(start, lambda script: first(script).size >= threshold)
    assert first(result).size == threshold


@settings(max_examples=6)
@given(st.integers(2, 12), st.integers(0, 100))
def test_a_threshold_of_an_argument_is_found_exactly(threshold, excess):
    start = script_of(call_of("op", operand(1), groups=(threshold + excess, 1)))
    result, _ = shrunk(start, lambda script: last_argument(script) >= threshold)
    assert last_argument(result) == threshold


@settings(max_examples=6)
@given(st.integers(0, 6), st.integers(0, 8))
def test_the_one_value_that_matters_is_found(row, column):
    data = np.linspace(-1, 1, 63, dtype="float32").reshape(7, 9)
    data[row, column] = 88.5
    start = script_of(call_of("exp", operand(7, 9, fill="data", data=data), is_pointwise=True))
    result, _ = shrunk(start, lambda script: first(script).fill == "data" and 88.5 in first(script).data)
    assert first(result).data.ravel().tolist() == [88.5]


@settings(max_examples=6)
@given(st.sets(st.integers(0, 9), max_size=3))
def test_exactly_the_earlier_calls_that_matter_are_kept(needed):
    calls = [call_of(f"op{number}", operand(2, key=number)) for number in range(11)]
    wanted = [calls[number].op for number in (*sorted(needed), 10)]
    result, _ = shrunk(script_of(*calls), lambda script: {call.op for call in script.calls} >= set(wanted))
    assert [call.op for call in result.calls] == wanted


class Predicate:
    """In the oracle's place. `says(script)` is whether it fails, or else a result such as `unclear`."""

    def __init__(self, says, verdict="crash"):
        self._says = says
        self.failure = Failure(Repro(name="bug.py"), Outcome(repro="bug.py", verdict=verdict))

    def results(self, scripts):
        return [{True: "shown", False: "absent"}.get(said, said) for said in map(self._says, scripts)]

    def first_failing(self, scripts, isolated=False):
        return next((script for script in scripts if self._says(script) is True), None)


def conditions(calls, says, verdict="crash"):
    found = find_conditions(Predicate(says, verdict), script_of(*calls))
    return [f"{condition.needs}; not {condition.otherwise}" for condition in found]


def ones(*shape, **fields):
    return operand(*shape, fill="ones", **fields)


@pytest.mark.parametrize(
    ("calls", "fails", "expected"),
    [
        (
            [call_of("op", ones(2, dtype="int32", layout="stepped"))],
            lambda s: not first(s).is_inexact and "stepped" in first(s).view.traits,
            ["an integer dtype; not in float32", "gaps in storage; not when contiguous"],
        ),
        (
            [call_of("op", ones(1, dtype="bfloat16"))],
            lambda s: first(s).dtype == "bfloat16",
            ["bfloat16; not in float32, float16 or int64"],
        ),
        (
            [call_of("op", ones(1, dtype="float16"), ones(1, key=1))],
            lambda s: len({each.dtype for each in s.operands}) == 2,
            ["mixed dtypes (float16 and float32); not with one dtype"],
        ),
        (
            [call_of("op", ones(1025))],
            lambda s: first(s).size > 1024,
            ["a size of at least 1,025; not at 1,024"],
        ),
        ([call_of("op", ones(1025))], lambda s: first(s).size == 1025, ["a size of 1,025; not at 1,024"]),
        (
            [call_of("op", ones(0))],
            lambda s: not first(s).size,
            ["an empty tensor; not when it is not empty"],
        ),
        (
            [call_of("op", ones(1, 1, 1, 1, 1))],
            lambda s: len(first(s).view.shape) > 4,
            ["5 dimensions; not with 4 dimensions"],
        ),
        (
            [call_of("op", operand(1, fill="zeros"))],
            lambda s: first(s).fill == "zeros",
            ["zeros; not with random values"],
        ),
        (
            [call_of("op", ones(2), ones(1, key=1), is_pointwise=True)],
            lambda s: len({each.size for each in s.operands}) == 2,
            ["broadcasting; not with tensors of one shape"],
        ),
        (
            [call_of("op", ones(1), ones(1))],
            lambda s: len(s.operands) == 1,
            ["the same tensor twice; not with a copy of it"],
        ),
        (
            [call_of("op", ones(1), beta=(2, 1))],
            lambda s: last_argument(s) != 1,
            ["beta=2; not with the default beta"],
        ),
        ([call_of("op", ones(1))] * 2, lambda s: len(s.calls) == 2, ["the call before it; not alone"]),
    ],
    ids="kind dtype mixed threshold size empty rank values broadcast twice argument history".split(),  # noqa: SIM905
)
def test_each_condition_is_named_and_no_other(calls, fails, expected):
    assert conditions(calls, fails) == expected


@pytest.mark.parametrize("result", ["shown", "unclear", "wrong"])
def test_no_condition_is_claimed_unless_a_variant_passed(result):
    call = call_of("op", ones(9, 1, 3, dtype="float16", layout="stepped"), ones(3, key=1), beta=(2, 1))
    assert conditions([call], lambda script: result) == []


def test_a_wrong_result_that_ones_would_hide_is_not_laid_to_the_layout():
    def fails(script):
        return bool(first(script).view.traits) or first(script).fill != "ones"

    calls = [call_of("op", ones(2, layout="stepped"))]
    assert conditions(calls, fails, "crash") == ["gaps in storage; not when contiguous"]
    assert conditions(calls, fails, "mismatch") == []
