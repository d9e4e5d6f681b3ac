"""A live op call, and what its schema says about it."""

from __future__ import annotations

import copy
import functools
from typing import Any, Callable, Sequence

import torch

from ..calls import leaves, map_leaves, tensors_in
from ..protocol.op_names import parse_op

CPU = torch.device("cpu")

# Their schemas do not say that the running statistics are written.
_BATCH_NORMS = {
    "batch_norm",
    "native_batch_norm",
    "cudnn_batch_norm",
    "miopen_batch_norm",
    "batch_norm_update_stats",
}
# Pointwise in all but their tags, which older builds also lack for in-place variants.
_ELEMENTWISE = {"_to_copy", "copy", "clone", "fill", "zero", "floor_divide", "gelu", "gelu_backward"}


class Schema:
    def __init__(self, op: Any) -> None:
        schema = op._schema
        name = parse_op(schema.name)
        self.namespace, self.name = name.namespace, name.base
        """The same for an op's functional, in-place and `out=` variants."""
        self.parameters = [argument.name for argument in schema.arguments]
        self.returns = len(schema.returns)
        self.defaults = {argument.name: argument.default_value for argument in schema.arguments}
        written = [a for a in schema.arguments if a.alias_info is not None and a.alias_info.is_write]
        self.written = [argument.name for argument in written]
        self.outs = [argument.name for argument in written if argument.kwarg_only]
        if self.name in _BATCH_NORMS:
            self.written += ["running_mean", "running_var"]
        if self.name == "mkldnn_rnn_layer_backward":
            self.written.append("workspace")
        self.written_at = [(name, self.parameters.index(name)) for name in self.written]
        self.tags = {str(tag).rpartition(".")[2] for tag in op.tags}
        self.is_view = not written and any(result.alias_info is not None for result in schema.returns)
        # PyTorch tags `equal` as pointwise, although it gives one answer for all elements.
        is_tagged = "pointwise" in self.tags and str(schema.returns[0].type if self.returns else "") != "bool"
        self.is_pointwise = is_tagged or self.name in _ELEMENTWISE
        self.is_seeded = "nondeterministic_seeded" in self.tags or "generator" in self.parameters


schema_of = functools.lru_cache(maxsize=None)(Schema)


@functools.lru_cache(maxsize=None)
def _type_and_name(device: torch.device) -> tuple[str, str]:
    """torch builds these strings anew each time, and each watched op needs them."""
    return device.type, str(device)


@functools.lru_cache(maxsize=None)
def has_kernel(op: Any, key: str) -> bool:
    """Whether a kernel is registered for exactly this dispatch key, such as `CPU`."""
    overload = op._schema.overload_name
    name = op._schema.name + (f".{overload}" if overload else "")
    return bool(
        torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
    )


class Call:
    def __init__(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.op, self.args, self.kwargs = op, args, kwargs
        self.schema = schema_of(op)
        self.leaves = leaves([*args, *kwargs.values()] if kwargs else args)
        self.tensors = [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]
        self.written: list[torch.Tensor] = []
        for name, position in self.schema.written_at:
            self.written += tensors_in(args[position] if position < len(args) else kwargs.get(name))
        self.device = kwargs.get("device") or CPU
        """The accelerator that the call involves, or else the CPU."""
        if self.device is CPU or self.device.type == "cpu":
            self.device = CPU
            for tensor in self.tensors:
                if not tensor.is_cpu:
                    self.device = tensor.device
                    break
        self.backend, self.device_name = _type_and_name(self.device)
        """Such as `cuda`, and `cuda:1`."""

    def run(self) -> Any:
        return self.op(*self.args, **self.kwargs)

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        """Every argument by its name in the schema, with the defaults."""
        return {**self.schema.defaults, **dict(zip(self.schema.parameters, self.args)), **self.kwargs}

    @property
    def read(self) -> list[Any]:
        """The arguments whose values can matter: all but those for `out=`."""
        return leaves([value for name, value in self.named.items() if name not in self.schema.outs])

    def map(self, function: Callable[[str, Any], Any]) -> Call:
        """The same op, with `function(parameter, leaf)` in place of each leaf of its arguments."""

        def convert(name: str, value: Any) -> Any:
            return map_leaves(functools.partial(function, name), value)

        args = [convert(name, value) for name, value in zip(self.schema.parameters, self.args)]
        return Call(self.op, args, {name: convert(name, value) for name, value in self.kwargs.items()})

    def as_if_on(self, device: torch.device) -> Call:
        """The same arguments, to be judged as a call on that device. It keeps none of its memory alive."""
        other = copy.copy(self)
        other.device, (other.backend, other.device_name) = device, _type_and_name(device)
        return other

    def results(self, returned: Any) -> list[Any]:
        """What the call gave: all that it returned, then whatever else it wrote."""
        results = [] if returned is None else leaves(returned)
        if not self.written or (len(self.written) == 1 and returned is self.written[0]):
            return results
        seen = {id(result) for result in results}
        return results + [tensor for tensor in self.written if id(tensor) not in seen]
