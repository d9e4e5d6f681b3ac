"""Run a repro that was moved to the CPU, where each move between devices still makes a copy.

Otherwise `x.to("mps")` is `x` itself there, and a script can pass by that accident alone.
"""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..context import Context
from ..process.script import run_repro


def main(context: Context) -> None:
    for name in ("to", "cpu"):
        setattr(torch.Tensor, name, _copying(getattr(torch.Tensor, name)))
    run_repro(context)


def _copying(move: Callable[..., Any]) -> Callable[..., Any]:
    def copy(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        moved = move(tensor, *args, **kwargs)
        return moved.clone() if moved is tensor else moved

    return copy
