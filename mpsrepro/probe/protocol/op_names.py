"""The one reading of an op's name."""

from __future__ import annotations

import functools
from typing import NamedTuple


class OpName(NamedTuple):
    """The three parts of `aten.clamp_.Tensor`."""

    namespace: str
    packet: str
    overload: str

    @property
    def base(self) -> str:
        """`clamp`: one name for an op's functional, in-place and `out=` forms."""
        return self.packet if self.packet.endswith("__") else self.packet.rstrip("_")

    @property
    def operation(self) -> str:
        """`aten.clamp`: the base name, set apart from a library's op of that name."""
        return f"{self.namespace}.{self.base}"

    @property
    def forward(self) -> str:
        """`gelu` for `aten.gelu_backward.default`, and for `aten.gelu.default`."""
        return self.base.partition("_backward")[0]

    @property
    def is_backward(self) -> bool:
        return self.forward != self.base

    @property
    def plain(self) -> str:
        """`softmax` for `aten._softmax.out`: what a person would call it."""
        return self.packet.strip("_")

    @property
    def short(self) -> str:
        """`clamp_.Tensor`: the exact overload, without `aten` and `default`."""
        namespace = "" if self.namespace == "aten" else self.namespace
        overload = "" if self.overload == "default" else self.overload
        return ".".join(filter(None, [namespace, self.packet, overload]))


@functools.lru_cache(maxsize=4096)
def parse_op(name: str) -> OpName:
    """Reads `aten.clamp_.Tensor`, `aten::clamp_` and `clamp_`. A name alone is aten's."""
    parts = name.replace("::", ".").split(".", 2)
    if len(parts) == 1:
        return OpName("aten", name, "")
    return OpName(parts[0], parts[1], parts[2] if len(parts) > 2 else "")
