"""What the parts of a sample are for, and whether the CPU can be asked about a changed one."""

from __future__ import annotations

import re
from typing import Iterable

import torch

from ..calls import tensors_in
from ..compare.call import Call
from ..compare.tolerance import is_inexact

_INDICES = ("index", "indices")
_COUNTERS = ("state_steps", "grad_scale", "found_inf", "inv_scale", "scalars")
# These trust their caller with shapes, and would read out of bounds.
_UNCHECKED = re.compile(
    r"backward|unsafe|unpool|ctc|embedding_bag|segment|lu_(?!factor)|ldl|as_strided|_batch_norm|batch_norm_"
    r"|lstm|gru|rnn|^_(?:fft|[cp]dist|weight_norm|trilinear|reshape_alias)"
)
_ON_LISTS = re.compile(r"_foreach_|_fused_(?:adam|sgd|adagrad)")


def is_among(tensor: torch.Tensor, tensors: Iterable[torch.Tensor]) -> bool:
    """By identity, where `in` would compare values."""
    return any(tensor is each for each in tensors)


def data_of(call: Call) -> list[torch.Tensor]:
    """The tensors that the op computes on: not its indices, masks or counters."""
    others = tensors_in([call.named.get(name) for name in _INDICES + _COUNTERS])
    dtypes = [tensor.dtype for tensor in [*filter(is_inexact, call.tensors), *call.tensors]]
    return [t for t in call.tensors if t.dtype == dtypes[0] and not is_among(t, others)]


def indices_of(call: Call) -> list[torch.Tensor]:
    named = tensors_in([call.named.get(name) for name in (*_INDICES, "target")])
    return [tensor for tensor in named if tensor.dtype in (torch.int64, torch.int32)]


def works_on_lists(call: Call) -> bool:
    return bool(_ON_LISTS.search(call.schema.name))


def checks_shapes(call: Call) -> bool:
    return not (_UNCHECKED.search(call.schema.name) or works_on_lists(call))


def has_scales(call: Call) -> bool:
    """`interpolate` derives the output's size from its scales, so neither that nor the input's can vary."""
    return any(name.startswith("scales") and value for name, value in call.named.items())


def is_forbidden(call: Call) -> bool:
    """The documentation rules these calls out, though the CPU's kernel takes them."""
    named = call.named
    if named.get("include_last_offset"):  # with indices past the last bag, the gradient reads out of bounds
        return bool(named["offsets"].flatten()[-1:].tolist() != [named["indices"].numel()])
    if call.schema.name.startswith("index_") and "index" in named and not named["self"].numel():
        length = named["self"].shape[named["dim"] % named["self"].dim()]  # the CPU returns before it checks
        return bool((named["index"] >= length).any())
    if call.schema.name == "topk":  # a result of no dimensions cannot be empty
        return not (named["k"] or named["self"].dim())
    if "scaled_dot_product" not in call.schema.name:
        return False
    is_masked_twice = named.get("is_causal") and named.get("attn_mask") is not None
    return is_masked_twice or named["key"].shape[-2:-1] != named["value"].shape[-2:-1]


def copy_of(call: Call) -> Call:
    return call.map(lambda _, value: value.clone() if isinstance(value, torch.Tensor) else value)


def results_on_cpu(call: Call) -> list[torch.Tensor] | None:
    """None if the CPU refuses the call, or ought to."""
    if is_forbidden(call):
        return None
    copied = copy_of(call)
    try:
        return tensors_in(copied.run())
    except Exception:
        return None


def tiled(tensor: torch.Tensor, count: int) -> torch.Tensor:
    """A flat tensor of the same values, so that they stay within the op's domain."""
    flat = tensor.reshape(-1) if tensor.numel() else tensor.new_ones(1)
    return flat.repeat(-(-count // len(flat)))[:count]
