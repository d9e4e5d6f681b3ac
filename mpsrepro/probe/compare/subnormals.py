"""A device may take a subnormal operand for zero. Metal does."""

from __future__ import annotations

from typing import Any

import torch

from .call import Call
from .tolerance import is_inexact, widen

_LEAST_FLOAT32 = torch.finfo(torch.float32).tiny


def is_subnormal(tensor: torch.Tensor) -> torch.Tensor:
    size = widen(tensor).abs()
    return (size > 0) & (size < torch.finfo(tensor.dtype).tiny)


def flushed(host: Call) -> Call | None:
    """The call with zeros in place of its subnormal inputs. None if it has none."""
    changed = []

    def flush(name: str, value: Any) -> Any:
        if isinstance(value, float) and 0 < abs(value) < _LEAST_FLOAT32:
            changed.append(name)
            return value * 0
        if isinstance(value, torch.Tensor) and is_inexact(value) and name not in host.schema.outs:
            small = is_subnormal(value)
            if value.dtype not in (torch.float64, torch.complex128) and small.any():
                changed.append(name)
                return torch.where(small, widen(value) * 0, widen(value)).to(value.dtype)
        return value

    call = host.map(flush)
    return call if changed else None
