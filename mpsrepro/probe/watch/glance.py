"""A quick look on the device for NaN and infinity. It only decides whether to look closer."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..calls import is_plain, view_on
from ..compare.memory import span, weight
from ..compare.tolerance import is_inexact

# Reductions on MPS have aborted on huge tensors and on high ranks, so ours are of neither kind.
_MOST_ELEMENTS, _MOST_DIMENSIONS = 1 << 26, 4


def look_finite(values: list[Any]) -> bool:
    try:
        return all(math.isfinite(abs(_total(value))) for value in values)
    except (RuntimeError, TypeError):
        return True


def _total(value: Any) -> complex:
    if not (isinstance(value, torch.Tensor) and is_inexact(value) and is_plain(value)):
        return value if isinstance(value, float) else 0
    dtype = torch.float32 if value.element_size() < 4 else None
    return sum(complex(piece.sum(dtype=dtype).item()) for piece in _pieces(value))


def _pieces(tensor: torch.Tensor) -> list[torch.Tensor]:
    """No pieces for a tensor that cannot safely be summed."""
    count = tensor.numel()
    if count <= _MOST_ELEMENTS and tensor.dim() <= _MOST_DIMENSIONS:
        return [tensor]
    start, end = span(tensor)
    if end - start != weight([tensor]):
        return []
    flat = view_on(tensor.untyped_storage(), tensor.dtype, tensor.storage_offset(), (count,), (1,))
    return list(flat.split(_MOST_ELEMENTS))
