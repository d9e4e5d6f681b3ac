"""A sweep makes only the calls that a program can make."""

import pytest
import torch

from mpsrepro.probe.compare.call import Call
from mpsrepro.probe.protocol.axes import BACKWARD, FUNCTION, IN_PLACE, OUT, Case
from mpsrepro.probe.sweep.cases import Invalid, ValidCase
from mpsrepro.probe.sweep.reach import as_called
from mpsrepro.probe.sweep.shapes import shaped_for

aten, X, ROW = torch.ops.aten, torch.rand(2, 3, 4), torch.ones(3)
GRADIENT = Call(aten._softmax_backward_data.default, [X, X + 1, 0, torch.float32], {})
NORM_ARGUMENTS = [X, None, None, ROW, ROW + 1, True, 0.1, 1e-5]
NORM = Call(aten.batch_norm.default, [*NORM_ARGUMENTS, False], {})
INNER_NORM = Call(aten.native_batch_norm.default, NORM_ARGUMENTS, {})


def bags(*offsets):
    tensors = [torch.rand(5, 2), torch.arange(4), torch.tensor(offsets)]
    return Call(aten.embedding_bag.default, [*tensors, False, 0, False, None, True], {})


def added_to_empty(columns):
    return Call(aten.index_add.default, [torch.ones(0, columns), -1, torch.arange(3), torch.ones(0, 3)], {})


def is_made(call, form, layout="contiguous", part="all"):
    try:
        return bool(ValidCase(Case(0, form, "float32", layout, part), call))
    except Invalid:
        return False


@pytest.mark.parametrize(
    ("call", "case", "expected"),
    [
        (Call(aten.gelu.default, [X], {}), [OUT], True),
        (Call(aten.reflection_pad1d.default, [X, [1, 1]], {}), [OUT], False),
        (GRADIENT, [FUNCTION, "transposed", "first"], True),
        (GRADIENT, [FUNCTION, "transposed", "others"], False),
        (GRADIENT, [OUT], False),
        (Call(GRADIENT.op, [X.half(), X.half(), 0, torch.float32], {}), [FUNCTION], False),
        (INNER_NORM, [OUT], False),
        (NORM, [BACKWARD], True),
        (NORM, [FUNCTION, "stepped", "others"], True),
        (NORM, [FUNCTION, "expanded", "others"], False),
        (bags(0, 2, 4), [BACKWARD], True),
        (bags(0, 2, 3), [BACKWARD], False),
        (bags(0, 2, 4), [BACKWARD, "expanded", "first"], True),
        (bags(0, 2, 4), [BACKWARD, "expanded", "others"], False),
        (Call(aten.topk.default, [ROW, 0], {}), [FUNCTION], True),
        (Call(aten.topk.default, [ROW[0], 0], {}), [FUNCTION], False),
        (added_to_empty(3), [FUNCTION], True),
        (added_to_empty(0), [FUNCTION], False),
        (Call(aten.addbmm.default, [torch.ones(3, 3), X, X.mT], {}), [IN_PLACE], True),
        (Call(aten.addbmm.default, [torch.ones(3, 1), X, X.mT], {}), [IN_PLACE], False),
    ],
)
def test_which_cases_are_made(call, case, expected):
    assert is_made(call, *case) == expected


def test_an_internal_op_is_sampled_as_the_public_op_that_calls_it():
    assert as_called(INNER_NORM, [NORM]) is NORM


def test_an_input_keeps_the_size_that_its_scale_implies():
    assert shaped_for("wide", Call(aten.upsample_linear1d.default, [X, [6], False], {}))
    assert not shaped_for("wide", Call(aten.upsample_linear1d.default, [X, [6], False, 1.7], {}))


def test_a_view_has_a_base_of_its_own_rank():
    run = ValidCase(Case(0, FUNCTION, "float32", "stepped"), Call(aten.alias.default, [X], {})).on("cpu")
    assert run.args[0].tensors[0]._base.shape == (2, 3, 8)
