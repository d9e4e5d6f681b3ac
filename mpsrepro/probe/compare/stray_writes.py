"""Memory that an op changed although it had no business to."""

from __future__ import annotations

import collections

import torch

from ..calls import memory_of, storage_key, view_on
from ..protocol.events import FindingData
from .call import Call
from .finding import differing, finding
from .memory import SMALL_BYTES, Inputs, Window, read_bytes, weight


def stray_write(call: Call, inputs: Inputs, *, in_inputs: bool) -> FindingData | None:
    """Beside the views that the call writes, and with `in_inputs` in its other small storages too."""
    written = set(map(id, call.written))
    for key, before in inputs.windows.items():
        targets = [tensor for tensor in inputs.sharing[key] if id(tensor) in written]
        size = before.flat.numel()
        if not size or any(_fills(target, size) for target in targets):
            continue
        if not targets and (size > SMALL_BYTES or not in_inputs):
            continue
        tensor = (targets or inputs.sharing[key])[0]
        after = read_bytes(tensor, before.start, before.start + size)
        if size <= SMALL_BYTES and memory_of(after).tobytes() == memory_of(before.flat).tobytes():
            continue
        changed = after != before.flat
        for target in targets:
            _bytes_shown(changed, before.start, target).fill_(False)
        if changed.any():
            return _describe(changed, before, after, tensor, is_target=bool(targets))
    return None


def may_overlap(call: Call) -> bool:
    """A quick test for the overlaps that PyTorch looks for."""
    keys = collections.Counter(map(storage_key, call.tensors)) if call.written else {}
    return any(_is_expanded(target) or keys[storage_key(target)] > 1 for target in call.written)


def _is_expanded(tensor: torch.Tensor) -> bool:
    return any(stride == 0 and length > 1 for length, stride in zip(tensor.shape, tensor.stride()))


def overlap(call: Call) -> bool:
    """Whether the call writes memory that it also reaches in another way: its result is then undefined."""
    for target in call.written:
        if _is_expanded(target):
            return True
        for other in call.tensors:
            if storage_key(other) == storage_key(target) and _share_bytes(call, target, other):
                return True
    return False


def _share_bytes(call: Call, target: torch.Tensor, other: torch.Tensor) -> bool:
    if other is target:
        occurrences = sum(tensor is target for tensor in call.tensors)
        if occurrences > 1 and not (call.schema.is_pointwise or call.schema.name.startswith("_foreach_")):
            return True
    elif call.schema.is_pointwise and other.is_set_to(target):
        return False
    marks = torch.zeros(target.untyped_storage().nbytes(), dtype=torch.bool, device="cpu")
    _bytes_shown(marks, 0, target).fill_(True)
    if other is target:
        return int(marks.count_nonzero()) < weight([target])
    return bool(_bytes_shown(marks, 0, other).any())


def _fills(tensor: torch.Tensor, size: int) -> bool:
    return bool(tensor.is_contiguous() and tensor.numel() * tensor.element_size() >= size)


def _bytes_shown(marks: torch.Tensor, start: int, tensor: torch.Tensor) -> torch.Tensor:
    """The part of a mask over a storage's bytes, from `start` on, that `tensor` covers."""
    if not tensor.numel():
        return marks[:0]
    size = tensor.element_size()
    strides = [stride * size for stride in tensor.stride()]
    offset = tensor.storage_offset() * size - start
    # An `out=` tensor may have grown past the old end of its storage, and then `view_on` grows the mask.
    return view_on(marks.untyped_storage(), torch.bool, offset, (*tensor.shape, size), (*strides, 1))


def _describe(
    changed: torch.Tensor, before: Window, after: torch.Tensor, tensor: torch.Tensor, *, is_target: bool
) -> FindingData:
    size = tensor.element_size()
    whole = changed.numel() // size * size
    bad = changed[:whole].view(-1, size).any(1)
    detail = differing(bad, before.flat[:whole].view(tensor.dtype), after[:whole].view(tensor.dtype))
    first = before.start // size
    detail["region"] = [(low + first, high + first) for low, high in detail["region"]]
    for sample in detail["samples"]:
        sample["index"] = [sample["index"][0] + first]
    if is_target:
        return finding(
            "outside", f"overwrites {detail['count']:,} elements outside the view it was given", **detail
        )
    return finding("input", f"changes {detail['count']:,} elements of an input's storage", **detail)
