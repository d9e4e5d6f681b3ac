"""Small elements that are wrong beside large ones.

The usual tolerance is relative to the size of the whole result, since a small element may be what is left
when large terms cancel. For the ops here, the size of each element's own terms is known, and takes its place.
"""

from __future__ import annotations

import math
import re
from typing import Callable

import torch

from . import reference
from .accumulation import gathered_error, is_sum, sum_of_magnitudes
from .call import Call
from .tolerance import CPU_ERROR_FACTOR, Precision

_Rule = Callable[[Call, torch.Tensor], torch.Tensor]
"""From the call and the size of each element, to the size of the terms that it was made of."""

LEAST_ERROR = 2e-3
"""Relative to the element. A smaller error of a small element harms nobody."""
LEAST_SHARE = 1e-3
"""Of the elements. Large random inputs have a few that are tiny by chance, and that nothing relies on."""
_MOST_ELEMENTS = 1 << 22
_MARGIN = 2

_NEVER_CANCELS = re.compile(
    r"exp2?|sigmoid|silu|softplus|erfc|pow|mul|div|reciprocal|r?sqrt|hypot|prod|cumprod|(_safe)?_softmax"
)
# What cancels in these is about as large as their first operand.
_ADDS_TO_FIRST = re.compile(r"add|r?sub|addcmul|addcdiv|clamp(_min|_max)?|_log_softmax")
_SUBTRACTS_ONE = ("elu", "celu")
_MAY_ADD_ONE = ("softplus", "erfc")
"""In half precision a sound kernel may round that sum."""


def wrong_small_elements(
    host: Call, got: torch.Tensor, expected: torch.Tensor, precision: Precision
) -> torch.Tensor | None:
    """A mask over a first result that the usual tolerance has passed. None if there are no such elements."""
    is_inexact = got.is_floating_point() and got.element_size() > 1 and precision.roundings
    if not is_inexact or not 1 < got.numel() <= _MOST_ELEMENTS or not (terms := _rule_for(host)):
        return None
    least = max(1, math.ceil(LEAST_SHARE * got.numel()))
    rounding = _MARGIN * precision.roundings * precision.eps
    # Near the bottom of its range, a format loses what is computed on the way.
    underflow = torch.finfo(got.dtype).tiny * (32 if got.dtype == torch.float16 else 1e8)
    ours, theirs = (side if side.element_size() > 2 else side.float() for side in (got, expected))
    bad = (ours - theirs).abs() > max(LEAST_ERROR, rounding) * theirs.abs() + underflow
    if int(bad.count_nonzero()) < least:
        return None
    allowed = rounding * terms(host, theirs.abs())
    bad &= (ours - theirs).abs() > allowed
    if int(bad.count_nonzero()) < least:
        return None
    exact = reference.in_float64(host)[0]
    gathered = gathered_error(host, exact, torch.finfo(got.dtype).eps)
    allowed = allowed + CPU_ERROR_FACTOR * (theirs - exact).abs() + (0 if gathered is None else gathered)
    if precision.elementwise:  # at a step or a pole, one rounding of the input moves the result far
        for nudged, *_ in reference.nudged_in_float64(host, precision.eps):
            allowed = allowed.maximum(precision.nudge_factor * (nudged - exact).abs().nan_to_num())
    bad &= ((ours - exact).abs() > allowed) & ours.isfinite()
    return bad if int(bad.count_nonzero()) >= least else None


def _rule_for(host: Call) -> _Rule | None:
    name = host.schema.name
    if host.named.get("rounding_mode") or any(tensor.is_complex() for tensor in host.tensors):
        return None
    is_stepwise = name in _MAY_ADD_ONE and host.tensors[0].element_size() < 4
    if _NEVER_CANCELS.fullmatch(name) and not is_stepwise:
        return _own_size
    if is_sum(host):
        return _summed_size
    if name in ("var", "std", "var_mean", "std_mean"):
        return _spread_size
    is_unary = host.schema.is_pointwise and sum(torch.is_tensor(value) for value in host.read) == 1
    if _ADDS_TO_FIRST.fullmatch(name) or (is_unary and name not in _SUBTRACTS_ONE):
        return _operand_size
    return None


def _own_size(host: Call, size: torch.Tensor) -> torch.Tensor:
    """One rounding of an exponent moves the result by as many roundings as the exponent is large."""
    terms = size * (1 + size.log().abs().nan_to_num(posinf=0.0))
    if "softmax" in host.schema.name:
        return terms + size * host.tensors[0].abs()
    factors = host.tensors[0].numel() if "prod" in host.schema.name else 1
    return terms * math.sqrt(factors)


def _operand_size(host: Call, size: torch.Tensor) -> torch.Tensor:
    operand = host.tensors[0].abs()
    # The logarithm of a sum near 1 is added to, or taken from, the largest input.
    return size + (1 + operand / 32 if host.schema.name == "_log_softmax" else operand)


def _summed_size(host: Call, size: torch.Tensor) -> torch.Tensor:
    terms = sum_of_magnitudes(host)
    if host.schema.name != "convolution":
        return terms
    # Winograd's method and FFTs spread an error over the image, and may give noise for zero.
    largest = terms.amax(list(range(2, terms.dim())), keepdim=True)
    return largest.masked_fill(largest == 0, math.inf)


def _spread_size(host: Call, size: torch.Tensor) -> torch.Tensor:
    """Each deviation from the mean is as uncertain as the largest value."""
    largest = host.tensors[0].abs().amax(host.named.get("dim") or []).reshape(size.shape).to(size.dtype)
    if host.schema.name.startswith("std"):
        return largest
    return largest * (size.sqrt() + largest * torch.finfo(host.tensors[0].dtype).eps)
