"""Which samples an op gets, and how their sizes and values are changed."""

import pytest
import torch

from mpsrepro.probe.compare.call import Call
from mpsrepro.probe.protocol.axes import ARGUMENT, LARGE_SIZE, SIZE, VALUES
from mpsrepro.probe.sweep.changes import changed, changes_of
from mpsrepro.probe.sweep.samples import BestSamples, unpack
from mpsrepro.probe.sweep.shapes import in_other_ranks

aten, CUBE = torch.ops.aten, torch.arange(60.0).view(3, 4, 5)


def variants(call, axis):
    return [it for change in changes_of(call) if change.axis == axis and (it := changed(call, [change]))]


def test_an_op_sampled_in_one_rank_gets_the_others_before_more_of_that_one():
    best = BestSamples()
    for dim in (-1, 0, 1, 2):
        for descending in (False, True):
            best.offer(Call(aten.sort.default, [CUBE, dim, descending], {}))
    best.add_ranks()
    assert sorted(unpack(sample).tensors[0].dim() for sample in best.most_unlike(4)) == [1, 2, 3, 4]


@pytest.mark.parametrize("dim", [1, -2])
def test_another_rank_keeps_the_dimension_that_is_worked_along(dim):
    call = Call(aten.gather.default, [CUBE, dim, torch.full((3, 2, 5), 3)], {})
    others = list(in_other_ranks(call))
    assert [tuple(it.tensors[0].shape) for it in others] == [(4, 5), (4,), (3, 3, 4, 5)]
    assert all(it.tensors[0].shape[it.args[1]] == 4 and (it.args[1] < 0) == (dim < 0) for it in others)


def test_an_op_with_no_dim_keeps_its_rank():
    assert not list(in_other_ranks(Call(aten.tril.default, [CUBE], {})))


def test_lengths_that_depend_on_each_other_are_emptied_together():
    sizes = variants(Call(aten.topk.default, [torch.arange(5.0), 3], {}), SIZE)
    assert any(it.tensors[0].shape == (0,) and it.args[1] == 0 for it in sizes)


def test_a_length_of_one_meets_long_ones():
    sizes = variants(Call(aten.linear.default, [CUBE, torch.ones(2, 5)], {}), SIZE)
    shapes = [(*it.tensors[0].shape[:2], len(it.tensors[1])) for it in sizes]
    assert any(batch > 64 and tokens == 1 and features > 128 for batch, tokens, features in shapes)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8])
def test_a_sort_meets_the_largest_integer(dtype):
    values = variants(Call(aten.sort.default, [CUBE.to(dtype)], {}), VALUES)
    assert any(it.tensors[0].max() == torch.iinfo(dtype).max for it in values)


@pytest.mark.parametrize(("op", "longest"), [(aten.linalg_inv_ex, 1025), (aten._linalg_eigh, 257)])
def test_only_a_quick_solver_gets_a_large_matrix(op, longest):
    call = Call(op.default, [torch.eye(3)], {})
    assert max(len(it.tensors[0]) for it in variants(call, SIZE) + variants(call, LARGE_SIZE)) == longest


def test_the_order_of_a_polygamma_is_no_length():
    assert {each.named["n"] for each in variants(Call(aten.polygamma.default, [2, CUBE], {}), SIZE)} == {2}


def test_a_dtype_is_none_only_where_python_passes_that_on():
    def dtypes(op, *args):
        return {each.named["dtype"] for each in variants(Call(op, args, {"dtype": torch.int32}), ARGUMENT)}

    assert None in dtypes(aten.sum.default, CUBE)
    assert None not in dtypes(aten.tril_indices.default, 3, 3)
