"""A quick check on the device for NaN and infinity. It only decides whether a call is compared."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..calls import is_plain, view_on
from ..compare.call import Call
from ..compare.memory import span, weight
from ..compare.tolerance import is_inexact
from ..compare.traits import only_moves_values

# Reductions on MPS have aborted on huge tensors and on high ranks, so ours are of neither kind.
_MOST_ELEMENTS, _MOST_DIMENSIONS = 1 << 26, 4
_WIDE = {torch.float32, torch.bfloat16}
_LARGEST_COPY = 128 << 10
"""Up to this size a copy costs no more than a sum on the device, and needs no kernel for its shape."""


def may_make_non_finite(call: Call) -> bool:
    """An op that only moves values cannot, unless it brings them in or narrows their range."""
    if not only_moves_values(call) or any(tensor.is_cpu for tensor in call.tensors):
        return True
    dtypes = {
        each.dtype if isinstance(each, torch.Tensor) else each for each in call.leaves if _is_typed(each)
    }
    is_narrowing = len(dtypes) > 1 and not dtypes <= _WIDE
    return is_narrowing or any(isinstance(each, float) and not math.isfinite(each) for each in call.leaves)


def _is_typed(value: Any) -> bool:
    dtype = value.dtype if isinstance(value, torch.Tensor) else value
    return isinstance(dtype, torch.dtype) and bool(dtype.is_floating_point)


class FinitenessCheck:
    def __init__(self) -> None:
        self._all_were_finite = True

    def expect_non_finite(self) -> None:
        """Something has reached the device unseen."""
        self._all_were_finite = False

    def is_finite(self, values: list[Any]) -> bool:
        try:
            is_finite = all(math.isfinite(abs(total)) for total in _totals(values))
        except (RuntimeError, TypeError):
            return True
        self._all_were_finite &= is_finite
        return is_finite

    def were_finite(self, call: Call) -> bool:
        """What the call is about to overwrite. On a device, all of that was the result of an earlier op."""
        is_known = self._all_were_finite and call.backend != "cpu"
        return is_known or not call.written or self.is_finite(call.written)


def _totals(values: list[Any]) -> list[complex]:
    totals: list[complex] = []
    pieces = []
    for value in values:
        if isinstance(value, float):
            totals.append(value)
        elif isinstance(value, torch.Tensor) and is_inexact(value) and is_plain(value):
            pieces += _pieces(value)
    # An optimiser's hundreds of tensors in one call. On MPS that would be a kernel for each all the same.
    if len(pieces) > 8 and _can_be_summed_together(pieces):
        return [*totals, torch.stack(torch._foreach_norm(pieces, 1)).sum().item()]
    return [*totals, *map(_total, pieces)]


def _can_be_summed_together(tensors: list[torch.Tensor]) -> bool:
    (device, dtype), *others = {(each.device, each.dtype) for each in tensors}
    return not others and dtype == torch.float32 and device.type in ("cuda", "cpu")


def _total(tensor: torch.Tensor) -> complex:
    size = tensor.element_size()
    if tensor.numel() * size <= _LARGEST_COPY and tensor.is_contiguous():
        tensor = tensor.cpu()
    total: complex = (tensor.sum(dtype=torch.float32) if size < 4 else tensor.sum()).item()
    return total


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
