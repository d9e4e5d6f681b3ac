"""Compare a huge pointwise call a slice at a time, so that no whole copy of it is made."""

from __future__ import annotations

from typing import Any

import torch

from .call import Call
from .finding import SAMPLES, Finding, summarise_values
from .memory import HELD_BYTES, Inputs, on_host, weight
from .reference import host_call
from .results import Comparison, Judgement
from .tolerance import Override

SLICE_ELEMENTS = 1 << 22


def is_sliced(call: Call, results: list[Any]) -> bool:
    if not call.schema.is_pointwise or len(results) != 1 or not isinstance(results[0], torch.Tensor):
        return False
    if weight(results) <= HELD_BYTES or call.schema.outs or call.schema.is_seeded:
        return False
    return bool(torch.broadcast_shapes(*(tensor.shape for tensor in call.tensors)) == results[0].shape)


def compare_in_slices(call: Call, inputs: Inputs, result: torch.Tensor, override: Override) -> Judgement:
    # Slices along the outermost dimension in memory are compact stretches of storage.
    dim = max(range(result.dim()), key=lambda d: (result.shape[d] > 1, result.stride(d)))
    length = result.shape[dim]
    step = max(1, SLICE_ELEMENTS * length // result.numel())
    merged, non_finite = None, False
    for start in range(0, length, step):

        def piece(tensor: torch.Tensor, start: int = start) -> torch.Tensor:
            if not tensor.dim():
                return tensor
            return tensor.expand(result.shape).narrow(dim, start, min(step, length - start))

        host = host_call(call, lambda tensor: on_host(piece(inputs.twins.get(id(tensor), tensor))))
        judged = Comparison(call, host, [on_host(piece(result))], override).judge()
        non_finite |= judged.makes_non_finite
        if judged.finding is not None and judged.finding["kind"] != "values":
            return judged
        if judged.finding is not None:
            merged = _merge(merged, _shifted(judged.finding, dim, start), result.numel())
    return Judgement(merged, None, non_finite)


def _shifted(found: Finding, dim: int, start: int) -> Finding:
    for sample in found["samples"]:
        sample["index"] = [at + start * (d == dim) for d, at in enumerate(sample["index"])]
    found["region"][dim] = [edge + start for edge in found["region"][dim]]
    return found


def _merge(merged: Finding | None, found: Finding, total: int) -> Finding:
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
