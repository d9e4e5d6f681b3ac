"""The names of a sweep's axes, and how a case went. It needs no torch, so the controller uses it too."""

from __future__ import annotations

from typing import NamedTuple

from .layouts import LAYOUTS

FLOATS = ("float32", "float16", "bfloat16", "float64", "complex64", "complex128")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8", "bool")
DTYPES = FLOATS + INTEGERS
MIXED_DTYPES = ("int32+float32", "float16+float32")
"""The first tensor's dtype, and that of the others."""

STRIDES = tuple(LAYOUTS)
RANKS = ("scalar", "empty", "5-d", "6-d")
LARGE = ("wide", "tall", "huge")
EXTREME = "extreme"
ALL_LAYOUTS = (*STRIDES, *RANKS, *LARGE, EXTREME)

FUNCTION, IN_PLACE, OUT, BACKWARD = FORMS = ("function", "in-place", "out=", "backward")

TRUNCATES = "casts its result to a dtype that cannot hold it, where the CPU refuses"

MARKS = "marks"
"""The attachment that has one of the following bytes for each case that came to its end."""
PASSED, FAILED, NOT_COMPARED, INVALID = b".F?-"
SAID = "said"
"""The attachment that has what the last case wrote to standard error."""


class Case(NamedTuple):
    sample: int
    form: str
    dtype: str
    layout: str
    part: str = "all"
    """Which inputs get the layout: `all`, the `first`, or the `others`."""


def op_name(overload: str) -> str:
    """`clamp` for `aten.clamp_.Tensor`: one name for all the forms of an op."""
    packet = overload.split(".")[1]
    return packet if packet.endswith("__") else packet.rstrip("_")
