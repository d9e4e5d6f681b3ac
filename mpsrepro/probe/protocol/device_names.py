"""The names of devices, and where a script's text means one."""

from __future__ import annotations

import ast
import re

ACCELERATORS = ("mps", "cuda", "xpu")
MPS_NAME = re.compile(r"mps(:\d+)?")

_CALLS_THAT_TAKE_TEXT = ("print", "getattr", "hasattr")


def kind_of(device: str) -> str:
    """`cuda` for `cuda:1`."""
    return device.partition(":")[0]


def is_text_call(node: ast.Call) -> bool:
    """Whether `"mps"` as an argument of this call is only a word, and not a device."""
    return isinstance(node.func, ast.Name) and node.func.id in _CALLS_THAT_TAKE_TEXT
