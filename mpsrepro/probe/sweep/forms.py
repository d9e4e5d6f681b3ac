"""An op's overloads for being called as a function, in place, and with `out=`."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..compare.call import Call, schema_of
from ..protocol.axes import FUNCTION, IN_PLACE, OUT

_FACTORY_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


def form_of(op: Any) -> str:
    if schema_of(op).outs:
        return OUT
    first = op._schema.arguments[0].alias_info if op._schema.arguments else None
    return IN_PLACE if first is not None and first.is_write else FUNCTION


@functools.lru_cache(maxsize=None)
def overloads_like(op: Any) -> dict[str, Any]:
    """By form. Those that PyTorch generates only call another, and are left out."""
    found = {}
    schema = schema_of(op)
    for name in (schema.name, schema.name + "_"):
        packet = getattr(getattr(torch.ops, schema.namespace), name, None)
        for other in [getattr(packet, overload) for overload in packet.overloads()] if packet else []:
            if _inputs(other) == _inputs(op) and _has_kernel_of_its_own(other):
                found[form_of(other)] = other
    return {**found, form_of(op): op}


def as_call_of(op: Any, call: Call) -> Call:
    """The same inputs for another overload. Its `out=` tensors are still to be added."""
    schema = schema_of(op)
    kwargs = {
        name: value
        for name, value in call.kwargs.items()
        if name in schema.parameters and name not in call.schema.outs
    }
    return Call(op, call.args, kwargs)


def _has_kernel_of_its_own(op: Any) -> bool:
    name = f"{op._schema.name}.{op._schema.overload_name}".rstrip(".")
    return bool(torch._C._dispatch_has_kernel(name)) and "generated" not in schema_of(op).tags


def _inputs(op: Any) -> list[tuple[str, str]]:
    """A factory's `out=` takes the place of its options."""
    left_out = {*schema_of(op).outs, *_FACTORY_OPTIONS}
    return [
        (argument.name, str(argument.type))
        for argument in op._schema.arguments
        if not (argument.kwarg_only and argument.name in left_out)
    ]
