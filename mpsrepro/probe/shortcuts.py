"""Slow imports that torch makes on first use, and that a trial can do without."""

from __future__ import annotations

import sys
from typing import Any


def spare_dtensor_import() -> None:
    """`assert_close` spends over a second importing DTensor, to ask whether it was given one."""
    comparison: Any = sys.modules.get("torch.testing._comparison")
    unwrap = getattr(comparison, "_unwrap_dtensor_for_comparison", None)
    if unwrap is None:
        return

    def unwrap_if_possible(actual: Any, expected: Any) -> Any:
        return unwrap(actual, expected) if "torch.distributed.tensor" in sys.modules else (actual, expected)

    comparison._unwrap_dtensor_for_comparison = unwrap_if_possible
