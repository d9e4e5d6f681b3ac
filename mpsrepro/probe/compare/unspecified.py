"""Results that may rightly differ from the CPU's: ties, undefined casts and writes, and factorisations.

Each rule takes the call on the host, the device's results and the CPU's, and gives for each result either a
mask of the elements that are excused, or one bool for all of them. Rules run only on a disagreement.
"""

from __future__ import annotations

import math
import re
from typing import Any, Callable, List, Union

import torch

from ..calls import tensors_in
from .accumulation import times_written
from .call import Call
from .tolerance import is_inexact, widen
from .traits import only_moves_values

Results = List[Any]
Excuses = List[Union[torch.Tensor, bool]]
Rule = Callable[[Call, Results, Results], Excuses]

OPEN_FORMULA = "what NaN or infinity in its inputs gives depends on how its formula is written"
_HAS_SEVERAL_FORMULAS = re.compile(
    r"backward|_fused_|lerp|addc|addr|upsample|loss|(?:layer|group|batch|re)_?norm|^var|^std|prod|pow"
)


def excuses(call: Call, got: Results, expected: Results) -> Excuses:
    found = _rule_for(call)[0](call, got, expected)
    return found + [False] * (len(got) - len(found))


def what_is_undefined(call: Call) -> str:
    """Why `excuses` excused a result of this op."""
    return _rule_for(call)[1]


def _rule_for(call: Call) -> tuple[Rule, str]:
    return _RULES.get(call.schema.name, (_cast_on_the_way, _CASTS))


def groups_nan(call: Call) -> bool:
    """Whether the op must tell if one NaN equals another, and where they belong. Nothing says so."""
    return bool(re.match(r"_?unique|mode$", call.schema.name) and call.named["self"].isnan().any())


def left_to_the_formula(call: Call, got: torch.Tensor, expected: torch.Tensor) -> torch.Tensor | None:
    """For inputs that are not all finite: the elements in which two equal formulas can part."""
    if not (_HAS_SEVERAL_FORMULAS.search(call.schema.name) and is_inexact(got)):
        return None
    excused = ~got.isfinite() & ~expected.isfinite()
    if "backward" in call.schema.name:  # whether NaN lies within a range depends on how that is asked
        for tensor in call.tensors[1:]:
            excused |= tensor.isnan() if tensor.shape == got.shape else False
    return excused


def _same(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return (one == other) | (one.isnan() & other.isnan())


def _points_at(source: torch.Tensor, dim: int, indices: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Where `indices` along `dim` are in range and lead to `values`."""
    source = torch.atleast_1d(source)
    shape = list(source.shape)
    shape[dim] = -1
    lined_up = indices.reshape(shape).long()
    inside = lined_up.clamp(0, source.shape[dim] - 1)
    return ((inside == lined_up) & _same(source.gather(dim, inside), values.reshape(shape))).view(
        indices.shape
    )


def _tied_indices(call: Call, got: Results, expected: Results) -> Excuses:
    if len(got) != 2 or call.named.get("stable"):
        return []
    dim = call.named["dim"]
    values, indices = got
    valid = _points_at(call.named["self"], dim, indices, values)
    if call.schema.name in ("sort", "topk") and indices.dim():
        valid &= (indices.sort(dim).values.diff(dim=dim) != 0).all(dim, keepdim=True)
    if call.schema.name in ("cummax", "cummin") and indices.dim():
        valid &= indices <= torch.ones_like(indices).cumsum(dim) - 1
    any_order = call.named.get("sorted") is False
    reordered = any_order and bool(_same(values.sort(dim).values, expected[0].sort(dim).values).all())
    return [reordered, valid]


def _tied_modes(call: Call, got: Results, expected: Results) -> Excuses:
    source, dim = torch.atleast_1d(call.named["self"]), call.named["dim"]
    shape = list(source.shape)
    shape[dim] = 1
    ours, theirs = ((source == side[0].reshape(shape)).sum(dim) for side in (got, expected))
    return [(ours == theirs).view(got[0].shape), _tied_indices(call, got, expected)[1]]


def _tied_position(call: Call, got: Results, expected: Results) -> Excuses:
    source, dim = torch.atleast_1d(call.named["self"]), call.named["dim"]
    if dim is None:
        source, dim = source.reshape(-1), 0
    shape = list(source.shape)
    shape[dim] = 1
    return [_points_at(source, dim, got[0], source.gather(dim, expected[0].reshape(shape)))]


def _tied_in_window(call: Call, got: Results, expected: Results) -> Excuses:
    dims = 3 if "3d" in call.schema.name else 2
    source, (values, indices) = call.named["self"], got
    valid = _points_at(source.flatten(-dims), -1, indices, values)
    pool = getattr(torch.ops.aten, call.schema.name)
    window = {name: value for name, value in call.named.items() if not isinstance(value, torch.Tensor)}
    plane = source.shape[-dims:]
    places = torch.arange(plane.numel(), device="cpu").view(1, *plane)
    # Pooling the coordinates themselves gives each window's bounds.
    for step, length in zip(places.stride()[1:], plane):
        everywhere, chosen = (places // step % length).double(), indices // step % length
        valid &= (chosen <= pool(everywhere, **window)[0]) & (chosen >= -pool(-everywhere, **window)[0])
    return [False, valid]


def _out_of_range(source: torch.Tensor, result: torch.Tensor | None) -> torch.Tensor:
    """A mask of the floats that the result's type cannot hold, if that is an integer type."""
    if result is None or not is_inexact(source) or is_inexact(result) or result.dtype == torch.bool:
        return torch.tensor(False, device="cpu")
    whole, limits = torch.real(widen(source)).trunc(), torch.iinfo(result.dtype)
    return ~((whole >= limits.min) & (whole < float(limits.max + 1)))


def _undefined_cast(call: Call, got: Results, expected: Results) -> Excuses:
    return [_out_of_range(call.named.get("src", call.named["self"]), got[0]).expand(got[0].shape)]


def _cast_on_the_way(call: Call, got: Results, expected: Results) -> Excuses:
    """An op casts its inputs if it is given a `dtype`, or if it moves floats into integers."""
    casts = call.named.get("dtype") is not None or only_moves_values(call)
    takes_only_shape = re.search(r"_like$|^new_", call.schema.name)
    sources = tensors_in(call.read) if casts and not takes_only_shape else []
    return [any(_out_of_range(source, got[0]).any() for source in sources)]


def _rounded_exponents(call: Call, got: Results, expected: Results) -> Excuses:
    """`logspace` steps its exponents in the result's type, or else in float32, and casts its powers."""
    result, base = got[0], call.named["base"]
    if result.is_complex() or base <= 0:  # a negative base has a power only where its exponent is whole
        return [base < 0]
    as_type = float if is_inexact(result) else math.trunc
    ends = [as_type(float(call.named[name])) for name in ("start", "end")]
    exponents = torch.linspace(*ends, result.numel(), dtype=torch.float64, device="cpu").view(result.shape)
    eps = torch.finfo(result.dtype if is_inexact(result) else torch.float32).eps
    error = 2 * eps * max(map(abs, ends))
    powers = torch.stack([base ** (exponents - error), base ** (exponents + error)])
    least, most = powers.amin(0) * (1 - 2 * eps), powers.amax(0) * (1 + 2 * eps)
    is_near = (result >= least.to(result.dtype)) & (result <= most.to(result.dtype))
    return [is_near | _out_of_range(most, result) | _out_of_range(exponents, result).any()]


def _overflow_of_decimals(call: Call, got: Results, expected: Results) -> Excuses:
    """The documentation of `round` says that scaling by the decimals may overflow."""
    if not is_inexact(got[0]):
        return []
    scale = 10.0 ** abs(call.named.get("decimals", 0))
    scaled = widen(call.named["self"]).abs().clamp(min=1) * scale
    return [(scale > 1) & (scaled > torch.finfo(got[0].dtype).max) & ~got[0].isfinite()]


def _mean_of_nothing(call: Call, got: Results, expected: Results) -> Excuses:
    """For one sample without a batch, CUDA gives 0 on purpose where the CPU gives NaN."""
    named = call.named
    is_ignored = named["self"].dim() == 1 and bool((named["target"] == named["ignore_index"]).all())
    return [(got[0] == 0) & is_ignored]


def _undefined_shift(call: Call, got: Results, expected: Results) -> Excuses:
    amount = torch.as_tensor(call.named["other"]).long()
    return [((amount < 0) | (amount >= 8 * got[0].element_size())).expand(got[0].shape)]


def _written_twice(call: Call, got: Results, expected: Results) -> Excuses:
    """Which of several writes to one element wins is not defined."""
    named = call.named
    if named.get("accumulate") or named.get("reduce") or "value" in named:
        return []
    return [times_written(call, got[0].shape) > 1]


def _gram(columns: torch.Tensor) -> torch.Tensor:
    return columns.mH @ columns


def _svd(call: Call, u: torch.Tensor, s: torch.Tensor, vh: torch.Tensor) -> Results:
    if not call.named["compute_uv"]:
        return [s]
    rank = s.shape[-1]
    return [s, (u[..., :rank] * s.unsqueeze(-2)) @ vh[..., :rank, :], _gram(u), _gram(vh.mH)]


def _eigh(call: Call, values: torch.Tensor, vectors: torch.Tensor) -> Results:
    if not call.named["compute_v"]:
        return [values]
    return [values, (vectors * values.unsqueeze(-2)) @ vectors.mH, _gram(vectors)]


def _eig(call: Call, values: torch.Tensor, vectors: torch.Tensor | None = None) -> Results:
    # In one tensor, so that imaginary parts that are all noise are measured against the whole.
    spectrum = [torch.stack([part.sort().values for part in (values.real, values.imag, values.abs())])]
    if vectors is None:
        return spectrum
    matrix = call.named["self"].to(vectors.dtype)
    residual = matrix @ vectors - vectors * values.unsqueeze(-2)
    return [*spectrum, matrix + residual, vectors.abs().square().sum(-2)]


def _qr(call: Call, q: torch.Tensor, r: torch.Tensor) -> Results:
    return [_gram(r), r.tril(-1)] + ([q @ r, _gram(q)] if q.numel() else [])


def _lu(call: Call, p: torch.Tensor, lower: torch.Tensor, upper: torch.Tensor) -> Results:
    return [p @ lower @ upper if p.numel() else lower @ upper, lower.triu(), upper.tril(-1)]


def _lu_factor(call: Call, packed: torch.Tensor, pivots: torch.Tensor, info: torch.Tensor) -> Results:
    return _lu(call, *torch.lu_unpack(packed, pivots))


def _same_invariants(invariants: Callable[..., Results]) -> Rule:
    """A factorisation is right if what does not depend on signs, order or pivots is right."""

    def rule(call: Call, got: Results, expected: Results) -> Excuses:
        tolerance = torch.finfo(got[0].dtype).eps ** 0.5
        ours, theirs = (
            invariants(call, *(widen(t) if is_inexact(t) else t for t in side)) for side in (got, expected)
        )
        agree = all(
            not a.numel() or bool((a - b).abs().max() <= tolerance * b.abs().max())
            for a, b in zip(ours, theirs)
        )
        return [agree] * len(got)

    return rule


def _failed_factorisation(call: Call, got: Results, expected: Results) -> Excuses:
    """Where `info` says that a matrix has no such factor, the factor is arbitrary."""
    failed = (got[-1] != 0) & (expected[-1] != 0)
    return [failed[..., None, None].expand(got[0].shape), failed]


def _singular(call: Call, got: Results, expected: Results) -> Excuses:
    """Rounding decides whether such a matrix has a zero pivot or a tiny one."""
    matrix = call.named["A"]
    spectrum = torch.linalg.svdvals(widen(matrix).nan_to_num(0, 0, 0))
    noise = spectrum[..., 0] * matrix.shape[-1] * torch.finfo(matrix.dtype).eps
    singular = spectrum[..., -1] <= noise
    if call.schema.name == "_linalg_det":
        return [singular & (got[0].abs() <= (spectrum + noise[..., None]).prod(-1) * matrix.shape[-1])]
    if call.schema.name == "_linalg_slogdet":
        return [singular & ~result.isnan() for result in got[:2]]
    each = singular[..., None] if got[0].dim() < matrix.dim() else singular[..., None, None]
    return [each.expand(got[0].shape), singular]


def _not_a_factor(call: Call, got: Results, expected: Results) -> Excuses:
    """A Cholesky factor's diagonal is real. Libraries differ in whether they read its imaginary part."""
    factor = call.tensors[0 if call.schema.name == "cholesky_inverse" else 1]
    return [factor.is_complex() and bool(factor.diagonal(0, -2, -1).imag.any())]


_TIES = "the order among ties, or of an unsorted result, is undefined"
_REPEATS = "the order among repeated indices is undefined"
_CASTS = "a cast of a float beyond an integer type's range is undefined"
_FACTORS = "the signs, order and pivots of a factorisation are not unique"

_RULES: dict[str, tuple[Rule, str]] = {
    name: (rule, reason)
    for names, rule, reason in (
        ("sort topk max min median nanmedian kthvalue cummax cummin", _tied_indices, _TIES),
        ("mode", _tied_modes, _TIES),
        ("argmax argmin", _tied_position, _TIES),
        ("max_pool2d_with_indices max_pool3d_with_indices", _tied_in_window, _TIES),
        ("adaptive_max_pool2d adaptive_max_pool3d", _tied_in_window, _TIES),
        ("_to_copy copy", _undefined_cast, _CASTS),
        ("logspace", _rounded_exponents, "it may round its exponents, and cast powers that do not fit"),
        ("round", _overflow_of_decimals, "rounding to decimals may overflow"),
        ("nll_loss_forward", _mean_of_nothing, "the mean over one ignored target may be 0 or NaN"),
        (
            "bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ __ilshift__ __irshift__",
            _undefined_shift,
            "a shift beyond the type's width is undefined",
        ),
        ("index_put _index_put_impl _unsafe_index_put scatter index_copy put", _written_twice, _REPEATS),
        ("max_unpool2d max_unpool3d", _written_twice, _REPEATS),
        ("_linalg_svd", _same_invariants(_svd), _FACTORS),
        ("_linalg_eigh", _same_invariants(_eigh), _FACTORS),
        ("linalg_eig linalg_eigvals _linalg_eigvals", _same_invariants(_eig), _FACTORS),
        ("linalg_qr", _same_invariants(_qr), _FACTORS),
        ("linalg_lu", _same_invariants(_lu), _FACTORS),
        ("linalg_lu_factor_ex", _same_invariants(_lu_factor), _FACTORS),
        ("linalg_cholesky_ex", _failed_factorisation, "the matrix has no Cholesky factor"),
        (
            "cholesky_inverse cholesky_solve _cholesky_solve_helper",
            _not_a_factor,
            "its input is no Cholesky factor",
        ),
        (
            "_linalg_det _linalg_slogdet linalg_inv_ex _linalg_solve_ex",
            _singular,
            "the matrix is singular within rounding",
        ),
    )
    for name in names.split()
}
