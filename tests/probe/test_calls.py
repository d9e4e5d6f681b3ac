"""The description of a call, and the comparison outside any dispatch mode. These import torch themselves."""

import json
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mpsrepro.probe import calls
from mpsrepro.probe.compare.call import Call
from mpsrepro.probe.compare.check import check_call

aten = torch.ops.aten
DTYPES = [torch.float32, torch.bfloat16, torch.int16, torch.bool, torch.complex64]


@st.composite
def views(draw):
    base = torch.arange(200).remainder(7).to(draw(st.sampled_from(DTYPES)))
    shape = draw(st.lists(st.integers(0, 4), max_size=3))
    strides = [draw(st.integers(0, 9)) for _ in shape]
    view = base.as_strided(shape, strides, draw(st.integers(0, 20)))
    return view.conj() if draw(st.booleans()) else view


def round_trip(op, *args, **kwargs):
    described = json.loads(json.dumps(calls.describe_call(op, args, kwargs), allow_nan=False))
    return described, calls.rebuild_call(described, calls.storage_contents(described))


@given(views())
def test_a_tensor_comes_back_with_its_layout_and_values(view):
    described = calls.describe_call(aten.clone.default, [view], {})
    data = bytes(view.untyped_storage().tolist())
    contents = calls.storage_contents(described, [{"at": 2, "start": 0, "bytes": len(data)}], b"--" + data)
    op, (rebuilt,), _ = calls.rebuild_call(described, contents)
    assert calls.describe_call(op, [rebuilt], {}) == described
    assert torch.equal(rebuilt, view)


def test_tensors_that_shared_a_storage_do_so_again():
    grid = torch.zeros(4, 4)
    described, (_, ([first, second, other],), _) = round_trip(
        aten.cat.default, [grid[0], grid[:, 0], grid[0] + 1]
    )
    first.fill_(9)
    assert len(described["storages"]) == 2
    assert second[0] == 9 and other[0] != 9


def test_constants_survive_strict_json():
    given_values = [
        -math.inf,
        complex(1, math.inf),
        torch.half,
        torch.strided,
        torch.channels_last,
        [1, None],
    ]
    _, (_, args, kwargs) = round_trip(aten.full.default, *given_values, math.nan, device=torch.device("cpu"))
    assert args[:-1] == given_values and math.isnan(args[-1])
    assert kwargs == {"device": torch.device("cpu")}


@pytest.mark.parametrize("argument", [object(), torch.zeros(2, 2, device="meta")], ids=["object", "meta"])
def test_what_cannot_be_rebuilt_is_refused(argument):
    with pytest.raises(calls.NotRebuildable):
        round_trip(aten.clone.default, argument)


@settings(max_examples=60)
@given(views(), st.sampled_from([aten.sum.default, aten.exp.default, aten.clone.default, aten.t.default]))
def test_a_sound_op_is_compared_and_found_right_on_any_layout(view, op):
    ran, judged = check_call(Call(op, [view], {}))
    assert (judged.finding, judged.not_compared) == (None, None)
    assert ran.error is None or view.dim() > 2


def test_a_strided_bug_is_found_without_a_mode():
    out = torch.zeros(3, 12)[:, ::2]
    _, judged = check_call(Call(aten.narrow_copy.out, [torch.arange(30.0).view(5, 6), 0, 1, 3], {"out": out}))
    assert (judged.finding["count"], judged.finding["total"]) == (17, 18)
