"""Compare a huge pointwise call or product a slice at a time, so that no whole copy of it is made."""

from __future__ import annotations

from typing import Any

import torch

from ..protocol.events import FindingData
from .call import Call
from .finding import SAMPLES, summarise_values
from .memory import HELD_BYTES, Inputs, on_host, weight
from .reference import host_call
from .results import Comparison, Judgement
from .tolerance import Override

SLICE_ELEMENTS = 1 << 22
# For a layer's product: its weight, and the dimension of that which gives the result's last.
_WEIGHTS = {"mm": ("mat2", 1), "addmm": ("mat2", 1), "linear": ("weight", 0)}


def is_sliced(call: Call, results: list[Any]) -> bool:
    if len(results) != 1 or not isinstance(results[0], torch.Tensor) or call.schema.outs:
        return False
    if call.schema.name in _WEIGHTS:
        name, dim = _WEIGHTS[call.schema.name]
        matrix = call.named[name]
        is_shared = sum(tensor is matrix for tensor in call.tensors) > 1
        return weight([matrix]) > HELD_BYTES and _outermost(matrix) == dim and not is_shared
    if not call.schema.is_pointwise or weight(results) <= HELD_BYTES or call.schema.is_seeded:
        return False
    return bool(torch.broadcast_shapes(*(tensor.shape for tensor in call.tensors)) == results[0].shape)


def compare_in_slices(call: Call, inputs: Inputs, result: torch.Tensor, override: Override) -> Judgement:
    matrix, matrix_dim, whole = None, 0, None
    if call.schema.name in _WEIGHTS:
        name, matrix_dim = _WEIGHTS[call.schema.name]
        matrix, whole = call.named[name], call.args[call.schema.name == "addmm"]
    dim = _outermost(result) if matrix is None else result.dim() - 1
    length = result.shape[dim]
    step = max(1, SLICE_ELEMENTS * length // (result if matrix is None else matrix).numel())
    merged, whole_call = None, Judgement()
    for start in range(0, length, step):

        def piece(tensor: torch.Tensor, start: int = start) -> torch.Tensor:
            earlier, size = inputs.twins.get(id(tensor), tensor), min(step, length - start)
            if tensor is matrix:
                return on_host(earlier.narrow(matrix_dim, start, size))
            if tensor is whole or not tensor.dim():
                return on_host(earlier)
            return on_host(earlier.expand(result.shape).narrow(dim, start, size))

        got = on_host(result.narrow(dim, start, min(step, length - start)))
        judged = Comparison(call, host_call(call, piece), [got], override).judge()
        first_non_finite = whole_call if whole_call.makes_non_finite else judged
        whole_call = first_non_finite._replace(excuse=whole_call.excuse or judged.excuse)
        if judged.finding is not None and judged.finding["kind"] != "values":
            return judged
        if judged.finding is not None:
            merged = _merge(merged, _shifted(judged.finding, dim, start), result.numel())
    return whole_call._replace(finding=merged)


def _outermost(tensor: torch.Tensor) -> int:
    """Slices along this dimension are compact stretches of storage."""
    return max(range(tensor.dim()), key=lambda dim: (tensor.shape[dim] > 1, tensor.stride(dim)))


def _shifted(found: FindingData, dim: int, start: int) -> FindingData:
    for sample in found["samples"]:
        sample["index"] = [at + start * (d == dim) for d, at in enumerate(sample["index"])]
    low, high = found["region"][dim]
    found["region"][dim] = low + start, high + start
    return found


def _merge(merged: FindingData | None, found: FindingData, total: int) -> FindingData:
    if merged is not None:
        found = {
            **found,
            "count": merged["count"] + found["count"],
            "non_finite": merged["non_finite"] + found["non_finite"],
            "samples": (merged["samples"] + found["samples"])[:SAMPLES],
            "region": [(min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(merged["region"], found["region"])],
            "misplaced": merged["misplaced"] and found["misplaced"],
        }
    found["total"] = total
    return {**found, "summary": summarise_values(found)}
