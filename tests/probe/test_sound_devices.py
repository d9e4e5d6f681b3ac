"""What a sound GPU does is excused, with the reason, and a fault in the same op is still found."""

import numpy as np
import pytest
import torch

from mpsrepro.probe.compare.call import Call
from mpsrepro.probe.compare.dropout import wrong_share
from mpsrepro.probe.compare.public import KEPT
from mpsrepro.probe.compare.reference import results_of
from mpsrepro.probe.compare.refusals import is_misuse
from mpsrepro.probe.compare.results import Comparison, NotCompared
from mpsrepro.probe.compare.tolerance import Override
from mpsrepro.probe.watch.compiled import _precision

aten, tensor = torch.ops.aten, torch.tensor
NONE, MEAN, SUM = range(3)


def judged(op, args, *got, **kwargs):
    call = Call(op, args, kwargs).as_if_on(torch.device("mps"))
    return Comparison(call, Call(op, args, kwargs), results_of(call, got), Override()).judge()


def one_by_one(values, step=np.add):
    """Rounded after each term, as CUDA scans along an outer dimension."""
    return torch.from_numpy(step.accumulate(values.numpy()))


def repeating(length, dtype):
    return tensor([-8.4783735, -7.9505868, 5.2072277, 8.3971996, 1.1]).repeat(length // 5).to(dtype)


@pytest.mark.parametrize(("dtype", "length"), [(torch.float32, 66_000), (torch.float16, 1000)])
def test_a_scan_may_round_after_each_term(dtype, length):
    x = torch.full([length], 0.1, dtype=dtype)
    judgement = judged(aten.cumsum.default, [x, 0], one_by_one(x))
    assert judgement.finding is None and "after each term" in judgement.excuse


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_scan_that_forgets_its_carry_is_found(dtype):
    x = repeating(66_000, dtype).abs() / 16
    assert judged(aten.cumsum.default, [x, 0], x.view(-1, 500).cumsum(1).flatten()).finding


def test_a_long_scan_that_is_one_percent_off_is_found():
    x = repeating(66_000, torch.float32)
    got = x.cumsum(0)
    got[65_536:] *= 1.01
    assert judged(aten.cumsum.default, [x, 0], got).finding["region"] == [(65_536, 66_000)]


def test_a_sum_that_stalls_is_not_said_to_pass():
    x = torch.ones(9000, dtype=torch.float16)
    with pytest.raises(NotCompared, match="too many terms for float16"):
        judged(aten.cumsum.default, [x, 0], one_by_one(x))


TERMS = torch.full([600], 0.1, dtype=torch.float16)
FIRST, TOTAL = torch.zeros(600, dtype=torch.int64), torch.zeros(1, dtype=torch.float16)


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (aten.scatter_add.default, [TOTAL, 0, FIRST, TERMS]),
        (aten.scatter_reduce.two, [TOTAL, 0, FIRST, TERMS, "sum"]),
        (aten.index_add.default, [TOTAL, 0, FIRST, TERMS]),
        (aten.index_put.default, [TOTAL, [FIRST], TERMS, True]),
        (aten.put.default, [TOTAL, FIRST, TERMS, True]),
        (aten.embedding_dense_backward.default, [TERMS[:, None], FIRST, 1, -1, False]),
        (aten.replication_pad1d_backward.default, [TERMS[None], TOTAL[None], [599, 0]]),
        (aten.upsample_linear1d_backward.default, [TERMS[None, None], [600], [1, 1, 1], True]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_atomic_adds_may_each_round_but_not_be_lost(op, args):
    shape = op(*args).shape
    assert judged(op, args, one_by_one(TERMS)[-1].view(shape)).finding is None
    assert judged(op, args, one_by_one(TERMS)[100].view(shape)).finding


def test_a_plain_sum_may_not_be_kept_in_half_precision():
    assert judged(aten.sum.default, [TERMS], one_by_one(TERMS)[-1]).finding


@pytest.mark.parametrize(("reduction", "is_read"), [(NONE, False), (SUM, False), (MEAN, True)])
def test_the_total_weight_of_a_loss_counts_only_where_it_is_read(reduction, is_read):
    args = [-torch.ones(2, 3), tensor([1, -100]), None, reduction, -100]
    loss, _ = aten.nll_loss_forward(*args)
    assert bool(judged(aten.nll_loss_forward.default, args, loss, tensor(2.0)).finding) == is_read
    assert judged(aten.nll_loss_forward.default, args, loss + 1, tensor(1.0)).finding


def test_batch_norm_may_save_its_variance():
    args = [torch.arange(6.0).view(3, 2), None, None, True, 0.1, 1e-5]
    op = aten._native_batch_norm_legit.no_stats
    assert judged(op, args, *op(*args)[:2], args[0].var(0, correction=0)).finding is None


SMALL = tensor([1e-41, 1.0])


@pytest.mark.parametrize(
    ("op", "args", "got"),
    [
        (aten.gt.Scalar, [SMALL, 0], [False, True]),
        (aten.log.default, [SMALL], [-torch.inf, 0.0]),
        (aten.ceil.default, [SMALL], [0.0, 1.0]),
        (aten.ge.Scalar, [tensor([0.0, 1.0]), 1e-41], [True, True]),
    ],
)
def test_subnormal_inputs_may_count_as_zero(op, args, got):
    judgement = judged(op, args, tensor(got))
    assert judgement.finding is None and "subnormal" in judgement.excuse
    assert not (judgement.makes_non_finite and judgement.cpu_does_too)
    assert judged(op, args, tensor([got[0], type(got[1])(not got[1])])).finding["count"] == 1


def test_a_copy_may_not_lose_small_halves():
    x = tensor([1e-5], dtype=torch.float16)
    assert judged(aten.clone.default, [x], x * 0).finding


def test_an_agreeing_result_needs_no_excuse():
    assert judged(aten.log.default, [SMALL], SMALL.log()).excuse is None


def test_a_half_precision_sum_that_overflows_on_the_cpu_is_not_compared():
    args = [-torch.ones(1, 1, 1, 70_000).half(), torch.zeros(1, 1, 70_000).long(), None, MEAN, -100]
    with pytest.raises(NotCompared, match="overflows"):
        judged(aten.nll_loss2d_forward.default, args, tensor(8.0).half(), tensor(4096.0).half())


def test_a_product_whose_terms_overflow_is_not_compared_and_one_whose_terms_fit_is():
    left, right = tensor([[3e19, -3e19, 1.0]]), tensor([[3e19], [2e19], [1.0]])
    with pytest.raises(NotCompared, match="overflows"):
        judged(aten.mm.default, [left, right], tensor([[-torch.inf]]))
    assert judged(aten.mm.default, [left / 100, right], tensor([[-torch.inf]])).finding


def test_a_solution_that_overflows_on_the_cpu_too_is_not_compared():
    matrix, got = tensor([[1.0, 0, 0], [3e30, 1, 0], [0, 3e30, 1]]), tensor([[1], [-3e30], [torch.nan]])

    def solved(matrix):
        return judged(aten.linalg_solve_triangular.default, [matrix, torch.eye(3)[:, :1]], got, upper=False)

    with pytest.raises(NotCompared, match="overflows"):
        solved(matrix)
    assert solved(matrix.clamp(max=3)).finding


def test_the_determinant_of_a_singular_matrix_is_noise():
    matrix = tensor([[1.1, 2.3, 0.7]], dtype=torch.float64).expand(3, 3)
    _, *scratch = aten._linalg_det(matrix)
    for value, is_wrong in ((1e-30, False), (1e-9, True)):
        got = tensor(value, dtype=torch.float64)
        assert bool(judged(aten._linalg_det.default, [matrix], got, *scratch).finding) == is_wrong


def test_a_coordinate_may_round_into_the_next_pixel():
    image = tensor([1.5, -0.3, -2.2]).view(1, 1, 3, 1).half()
    grid, op = tensor([[[[0.0, -0.0003]]]]).half(), aten.grid_sampler_2d_backward.default

    def arguments(grid):
        return [torch.ones(1, 1, 1, 1).half(), image, grid, 0, 0, False, [False, True]]

    _, beyond = op(*arguments(-grid * 9))
    assert judged(op, arguments(grid), None, beyond).finding is None
    assert judged(op, arguments(grid - 0.2), None, beyond).finding


def test_a_graph_under_autocast_has_the_tolerance_of_its_dtype():
    with torch.autocast("cpu", torch.bfloat16):
        assert _precision([SMALL]).eps == torch.finfo(torch.bfloat16).eps


def test_a_gradient_at_nan_is_left_to_the_formula_and_one_at_a_number_is_not():
    """An H100 masks it with `x <= low or x >= high`, and the CPU's vector code with the opposite test."""
    upstream, x = torch.ones(32), torch.linspace(-0.5, 0.5, 32).index_fill(0, tensor(3), torch.nan)
    got = aten.hardtanh_backward(upstream, x, -1, 1)
    got[3] = 1 - got[3]
    assert judged(aten.hardtanh_backward.default, [upstream, x, -1, 1], got).finding is None
    got[4] = 0
    assert judged(aten.hardtanh_backward.default, [upstream, x, -1, 1], got).finding["count"] == 1


def test_nan_may_stand_for_infinity_only_in_an_op_with_several_formulas():
    x, y, nan = tensor([1.0]), tensor([torch.inf]), tensor([torch.nan])
    assert judged(aten.lerp.Scalar, [x, y, 0.25], nan).finding is None
    assert judged(aten.lerp.Scalar, [x, y, 0.25], x).finding
    assert judged(aten.add.Tensor, [x, y], nan).finding


def test_gelu_may_cancel_in_half_precision_even_where_no_result_is_large():
    x = tensor([-3.0, -3.5], dtype=torch.float16)
    assert judged(aten.gelu.default, [x], x * ((x * 0.5**0.5).erf() + 1) / 2).finding is None
    assert judged(aten.gelu.default, [x], x / 100).finding


# A sweep of an H200 with torch 2.11 met each of the following kinds, and took it for a bug.


def test_a_threshold_may_be_rounded_to_the_tensors_dtype():
    args = [tensor([4.3203125, 5.0, 1.0]).half(), 4.319086, -0.869]
    assert judged(aten.threshold.default, args, tensor([-0.869, 5.0, -0.869]).half()).finding is None
    assert judged(aten.threshold.default, args, tensor([-0.869, -0.869, -0.869]).half()).finding


def test_a_small_result_of_large_terms_may_move_as_a_rounding_of_its_input_moves_it():
    x = tensor([-6.5, -6.0625, 0.125])
    got = x.polygamma(4)
    got[0] = -0.022345427
    assert judged(aten.polygamma.default, [4, x], got).finding is None


def test_the_device_may_overflow_rightly_where_the_cpu_is_wrong():
    x = tensor([3.129, 5.105]).half()
    assert judged(aten.polygamma.default, [17, x], x.double().polygamma(17).half()).finding is None


def test_float64_may_be_more_exact_than_the_cpu_but_not_as_rough_as_float32():
    args = [repeating(1025, torch.float64)[None, None], [7], False]
    exact = aten.upsample_linear1d(*args)
    assert judged(aten.upsample_linear1d.default, args, exact + 4e-13).finding is None
    assert judged(aten.upsample_linear1d.default, args, exact.float().double()).finding


INFINITE = tensor([[1.0, torch.inf], [2.0, 3.0]])


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "got"),
    [
        (aten.baddbmm.default, [torch.ones(1, 2, 2), *[INFINITE[None]] * 2], {"alpha": 0}, -1.0),
        (aten._pdist_forward.default, [INFINITE[[0, 0]], 0.0], {}, 1.0),
        (aten.upsample_bilinear2d.default, [INFINITE[None, None], [1, 2], True], {}, torch.nan),
        (aten.rms_norm.default, [INFINITE, [2]], {}, torch.nan),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_where_infinity_spreads_is_up_to_the_kernel(op, args, kwargs, got):
    with pytest.raises(NotCompared, match="NaN or infinity"):
        judged(op, args, torch.full_like(op(*args, **kwargs), got), **kwargs)


def test_a_running_product_may_meet_infinity_with_a_part_that_has_vanished():
    x = tensor([-torch.inf, 1e-30, 1e-30])
    assert judged(aten.cumprod.default, [x, 0], tensor([-torch.inf, -torch.inf, torch.nan])).finding is None
    assert judged(aten.cumprod.default, [x, 0], tensor([-torch.inf, -torch.inf, 0])).finding


def test_a_product_may_overflow_on_the_way_only_if_its_factors_can():
    with pytest.raises(NotCompared, match="overflows"):
        judged(aten.prod.default, [tensor([1e30, 1e-30, 1e30])], tensor(torch.inf))
    assert judged(aten.prod.default, [tensor([1e30, 1e-30, 10])], tensor(torch.inf)).finding


@pytest.mark.parametrize("op", [aten.sum.default, aten.prod.default])
def test_a_dtype_argument_casts_infinity_to_any_integer(op):
    assert "cast" in judged(op, [INFINITE], tensor(2**63 - 8), dtype=torch.int64).excuse
    assert judged(op, [INFINITE.clamp(max=4)], tensor(2**63 - 8), dtype=torch.int64).finding


def test_an_op_that_takes_only_a_shape_casts_nothing():
    assert judged(aten.ones_like.default, [INFINITE], torch.zeros(2, 2).long(), dtype=torch.int64).finding


def test_infinity_may_be_moved_into_integers_as_any_of_them():
    zeros, got = torch.zeros(1, 2, dtype=torch.int32), tensor([[1, 2**31 - 1]], dtype=torch.int32)
    assert judged(aten.select_scatter.default, [zeros, INFINITE[0], 0, 0], got).finding is None
    assert judged(aten.select_scatter.default, [zeros, INFINITE[1], 0, 0], got).finding


@pytest.mark.parametrize(
    ("end", "dtype", "got", "is_wrong"),
    [
        (-3, torch.uint8, [1, 255, 255], False),
        (997, torch.int32, [1, 2**31 - 1, 2**31 - 1], False),
        (997, torch.int32, [5, 2**31 - 1, 2**31 - 1], True),
        (2, torch.uint8, [1, 255, 255], True),
        (2, torch.int64, [1, 9, 100], False),
        (2, torch.int64, [1, 8, 100], True),
        (53, torch.bfloat16, [1, 4.2e26, torch.inf], False),
        (53, torch.float32, [1, 4.2e26, torch.inf], True),
    ],
)
def test_logspace_may_round_its_exponents_and_cast_its_powers(end, dtype, got, is_wrong):
    judgement = judged(aten.logspace.default, [0, end, 3], tensor(got, dtype=dtype), dtype=dtype)
    assert bool(judgement.finding) == is_wrong


def test_a_logspace_of_integers_begins_at_a_whole_exponent():
    got = tensor([1, 1000, 1000000, 999999680, 1000000258048, 999998846140416, 999999434550935552, 2**63 - 1])
    assert judged(aten.logspace.default, [0.25, -3, 8, 1e-07], got, dtype=torch.int64).finding is None


@pytest.mark.parametrize("op", [aten.mode.default, aten._unique2.default])
def test_nan_may_count_as_one_value_or_as_many_but_infinity_is_a_value(op):
    def judged_beside(value):
        x = tensor([2.0, value, 1.0, 1.0])
        values, *others = op(x)
        return judged(op, [x], values + 1, *others)

    with pytest.raises(NotCompared, match="NaN"):
        judged_beside(torch.nan)
    assert judged_beside(torch.inf).finding


def test_a_scaled_product_may_overflow_before_it_is_scaled():
    def scaled(factor):
        args = [tensor([1.0]), tensor([3e38]), tensor([factor])]
        return judged(aten.addcmul.default, args, tensor([torch.inf]), value=0.25)

    with pytest.raises(NotCompared, match="overflows"):
        scaled(2.0)
    assert scaled(1.0).finding


def test_the_root_of_minus_infinity_may_be_a_power_or_nan():
    args = [tensor([-torch.inf, -4.0]), 0.5]
    assert judged(aten.pow.Tensor_Scalar, args, tensor([torch.inf, torch.nan])).finding is None
    assert judged(aten.pow.Tensor_Scalar, args, tensor([torch.inf, 2.0])).finding


def test_draws_among_subnormal_numbers_may_round_either_way():
    def drawn(to):
        got = (torch.rand(20_000, generator=torch.Generator().manual_seed(0)) < 0.5) * (0.6 * to)
        return judged(aten.uniform.default, [torch.zeros(20_000).half(), 0.0, to], got.half())

    assert drawn(1e-7).finding is None
    assert drawn(1e-2).finding["kind"] == "distribution"


def test_a_floored_quotient_may_step_when_its_divisor_alone_is_rounded():
    args = [torch.full([64], -198.625).half(), tensor(3.61161)]
    assert judged(aten.floor_divide.default, args, torch.full([64], -56.0).half()).finding is None
    assert judged(aten.floor_divide.default, args, torch.full([64], -59.0).half()).finding


def test_an_eps_may_be_rounded_to_half_precision_but_not_lost():
    args = [tensor([1000.0]).half(), 1e-7]
    assert judged(aten.logit.default, args, tensor([15.945]).half()).finding is None
    assert judged(aten.logit.default, args, tensor([7.6]).half()).finding


def test_rounding_to_decimals_may_overflow_as_its_documentation_says():
    x = tensor([511.75, 2.0]).half()
    assert judged(aten.round.decimals, [x], tensor([torch.inf, 2]).half(), decimals=3).finding is None
    assert judged(aten.round.decimals, [x], tensor([512, torch.inf]).half(), decimals=3).finding


def test_the_mean_over_an_ignored_target_may_be_zero_only_without_a_batch():
    def finding(scores, target):
        return judged(aten.nll_loss_forward.default, [scores, target, None, MEAN, 0], *torch.zeros(2)).finding

    assert finding(-torch.ones(3), tensor(0)) is None
    assert finding(-torch.ones(1, 3), tensor([0]))


def test_a_total_weight_may_round_after_each_sample():
    args = [torch.zeros(64, 1, 13, 7).half(), torch.zeros(64, 13, 7).long(), None, MEAN, -100]
    op, loss = aten.nll_loss2d_forward.default, tensor(0.0).half()
    assert judged(op, args, loss, tensor(5864.0).half()).finding is None
    assert judged(op, args, loss, tensor(5000.0).half()).finding


@pytest.mark.parametrize(("batch", "is_wrong"), [(125, False), (2, True)])
def test_the_gradient_of_a_convolution_may_round_after_each_sample(batch, is_wrong):
    ones = torch.ones(batch, 1, 1250 // batch).half()
    args = [ones, ones, ones[:1, :, :1], None, [1], [0], [1], False, [0], 1, [False, True, False]]
    judgement = judged(aten.convolution_backward.default, args, None, tensor([[[1260.0]]]).half(), None)
    assert bool(judgement.finding) == is_wrong


def test_weights_of_nan_do_not_tell_how_many_were_dropped():
    def share(key):
        args = [torch.ones(1, 1, 256, 2), key, key, None, False, 0.5]
        kept = {KEPT: torch.ones(1, 1, 256, 2, dtype=torch.bool)}
        return wrong_share(Call(aten._scaled_dot_product_efficient_attention.default, args, kept))

    assert share(-INFINITE[None, None]) is None
    assert "drops 0%" in share(torch.ones(1, 1, 2, 2))["summary"]


@pytest.mark.parametrize("inner", [0, 2])
def test_a_cast_that_the_cpu_refuses_only_for_empty_operands_is_no_misuse(inner):
    ones = torch.ones(2, 2, dtype=torch.int64)
    call = Call(aten.addmm_.default, [ones, ones[:, :inner], ones[:inner]], {}).as_if_on(torch.device("cuda"))
    error = RuntimeError("result type Float can't be cast to the desired output type Long")
    assert is_misuse(call, error) == bool(inner)
