"""The error that a sound kernel can gather in a long sum that it keeps in the result's own type.

Scans and atomic adds round after every term, in an order that the device chooses. Each rounding is at most
half a unit of the partial sum, so their total is bounded by the number of terms and the largest partial sum.
"""

from __future__ import annotations

import re
from typing import Any

import torch

from . import reference
from .call import Call
from .tolerance import is_inexact, widen

_SUMS = re.compile(
    r"(b?add)?b?mm|(add)?mv|v?dot|linear|(nan)?sum|mean|cumsum|linalg_vector_norm|norm|convolution"
    r"|index_add|scatter_add|(_adaptive_)?avg_pool\dd|embedding_dense_backward"
)
_SCANS = ("cumsum", "cumprod", "logcumsumexp", "_logcumsumexp")
_SCALED = ("addcmul", "addcdiv")
_INDEXED_SUMS = ("scatter_add", "scatter_reduce", "index_add", "index_reduce", "bincount")
_SCATTERED_GRADIENTS = re.compile(r"(embedding|upsample|_pad\d|pool|grid_sampler|unfold).*_backward")


def is_sum(call: Call) -> bool:
    return bool(_SUMS.fullmatch(call.schema.name))


def adds_in_any_order(call: Call) -> bool:
    """Whether a device may use atomic adds, so that even two of its own runs can differ."""
    name, named = call.schema.name, call.named
    if named.get("reduce") in ("amax", "amin"):
        return False
    if name == "nll_loss2d_forward":
        return bool(named["reduction"])
    asked = named.get("accumulate") or (name == "scatter" and named.get("reduce"))
    return bool(asked or name in _INDEXED_SUMS or _SCATTERED_GRADIENTS.search(name))


def gathered_error(host: Call, exact: torch.Tensor, eps: float, index: int = 0) -> torch.Tensor | None:
    """The bound for each element of one result, whose float64 value is `exact`. None for other ops."""
    if index and host.schema.name != "nll_loss2d_forward":  # that adds up its weights as it does its losses
        return None
    size = exact.abs().nan_to_num(nan=0.0, posinf=0.0)
    if host.schema.name in _SCANS and exact.dim():
        return eps / 2 * _partial_results(host, size)
    if host.schema.name in ("gelu", "gelu_backward"):  # 1 + erf(x) cancels, and is then scaled by this
        return eps * host.tensors[0].double().abs().nan_to_num(nan=0.0, posinf=0.0)
    if not adds_in_any_order(host):
        return None
    magnitudes = sum_of_magnitudes(host, index).nan_to_num(nan=0.0, posinf=0.0)
    # No partial sum exceeds that of all the terms of one sign.
    return eps / 2 * (_terms(host, exact) - 1).clamp(min=0) * (magnitudes + size) / 2


def sum_of_magnitudes(host: Call, index: int = 0) -> torch.Tensor:
    """For an op that adds up terms: one of its results, if none of them had a sign."""
    return reference.in_float64(host.map(_without_sign))[index].abs()


def is_product_of_elements(call: Call) -> bool:
    return call.schema.name in ("prod", "cumprod")


def has_partial_results(call: Call) -> bool:
    return is_sum(call) or is_product_of_elements(call) or call.schema.name in _SCALED


def largest_on_the_way(host: Call) -> torch.Tensor:
    """For an op that `has_partial_results`: how large one can be for each element, in any order."""
    if is_product_of_elements(host):
        host = host.map(lambda name, it: widen(it).abs().clamp(min=1) if name == "self" else it)
    elif host.schema.name in _SCALED:
        host = host.map(lambda name, it: max(abs(it), 1) if name == "value" else it)
    return sum_of_magnitudes(host)


def times_written(host: Call, shape: torch.Size) -> torch.Tensor:
    """For an op that writes where an index says: how often it writes each element of its result."""
    name, named = host.schema.name, host.named
    writes = torch.zeros(shape, dtype=torch.int64, device="cpu")
    if "index_put" in name:
        torch.ops.aten.index_put_(writes, named["indices"], writes.new_ones(()), True)
    elif name.startswith("scatter"):
        writes.scatter_add_(named["dim"], named["index"].long(), writes.new_ones(named["index"].shape))
    elif name.startswith("index_"):
        writes.index_add_(named["dim"], named["index"], writes.new_ones(named["source"].shape))
    elif name == "put":
        writes.put_(named["index"], torch.ones_like(named["index"]), accumulate=True)
    elif name == "bincount":
        writes += named["self"].bincount(minlength=len(writes))
    else:
        dims = 3 if "3d" in name else 2
        indices = named["indices"].flatten(-dims)
        writes.flatten(-dims).scatter_add_(-1, indices, torch.ones_like(indices))
    return writes


def _partial_results(host: Call, size: torch.Tensor) -> torch.Tensor:
    """The sum of a scan's results so far, each weighted by how much of its error reaches the element."""
    dim = host.named["dim"]
    if host.schema.name == "cumprod":
        return size * torch.ones_like(size).cumsum(dim)
    return (size if host.schema.name == "cumsum" else size + 1).cumsum(dim)


def _terms(host: Call, exact: torch.Tensor) -> torch.Tensor:
    name = host.schema.name
    if name == "nll_loss2d_forward":  # one for each sample of the batch
        return exact.new_tensor(len(host.named["target"]))
    if "backward" not in name:
        return times_written(host, exact.shape) + 1
    upstream = host.tensors[0]
    counted = host.map(lambda _, value: torch.ones_like(value) if value is upstream else value)
    weights = reference.in_float64(counted)[0].abs()
    if re.search("embedding|_pad|max_pool|nearest|unfold", name):
        return weights
    # Each term is shared between two neighbours in each spatial dimension.
    return weights.clamp(min=1) * 2 ** max(exact.dim() - 2, 1)


def _without_sign(name: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor) and is_inexact(value) and name != "grid":
        wide = widen(value)
        return wide.abs().to(wide.dtype)
    return abs(value) if name in ("alpha", "beta", "value") else value
