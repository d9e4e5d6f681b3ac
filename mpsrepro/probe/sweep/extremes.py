"""Values at the edges of a dtype, which OpInfo's samples rarely have."""

from __future__ import annotations

import torch

from ..compare.call import Call

_SPECIAL = (float("nan"), float("inf"), -0.0, -float("inf"))


def with_extremes(call: Call) -> Call | None:
    """Every second element of the first tensor is replaced."""
    if not call.tensors or not (call.schema.is_pointwise or "reduction" in call.schema.tags):
        return None  # another op may take a value for a length or an index, or never converge
    first = call.tensors[0]
    if first.dtype == torch.bool or first.is_complex():
        return None
    changed = first.flatten().clone()
    extremes = _extremes(first.dtype)
    changed[::2] = extremes.repeat(len(changed))[: len(changed[::2])]
    return call.map(lambda _, value: changed.view(first.shape) if value is first else value)


def _extremes(dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.tensor(_SPECIAL, dtype=dtype)
    # Odd, so that a detour through float32 shows; and not the least, whose negation is undefined.
    most = torch.iinfo(dtype).max
    return torch.tensor([most, most // 3 | 1, -most if dtype.is_signed else 0], dtype=dtype)
