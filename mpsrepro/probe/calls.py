"""Describe a live op call in the format of `protocol/calls.py`, and rebuild one from its description."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import Any, Callable, Dict, Sequence

import torch

from .protocol.calls import CallDescription, Piece, StorageDescription, device_of
from .protocol.op_names import parse_op

Value = Dict[str, Any]

_BRANCHES = (list, tuple, dict)
_NAMED_TYPES = {torch.dtype: "dtype", torch.layout: "layout", torch.memory_format: "memory_format"}


class NotRebuildable(Exception):
    """The call has an argument, or an op, that this build cannot make from a description."""


def leaves(tree: Any) -> list[Any]:
    """What nested lists, tuples and dicts hold, in order."""
    if not isinstance(tree, _BRANCHES):
        return [tree]
    found = []
    for branch in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(branch, _BRANCHES):
            found += leaves(branch)
        else:
            found.append(branch)
    return found


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: map_leaves(function, branch) for name, branch in tree.items()}
    if isinstance(tree, (list, tuple)):
        return [map_leaves(function, b) if isinstance(b, _BRANCHES) else function(b) for b in tree]
    return function(tree)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a tensor is no more than a strided view of real memory."""
    return tensor.layout is torch.strided and not (
        tensor.is_nested or tensor.is_quantized or tensor.is_meta or tensor._is_zerotensor()
    )


def storage_key(tensor: torch.Tensor) -> int:
    """Equal for tensors on one storage, for as long as they live."""
    return int(tensor.untyped_storage()._cdata)


@functools.lru_cache(maxsize=None)
def constant_name(value: object) -> str:
    """`float32` for `torch.float32`."""
    return str(value).rpartition(".")[2]


def describe_call(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> CallDescription:
    storages: dict[int, tuple[int, StorageDescription]] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return _describe_tensor(value, storages)
        return describe_constant(value)

    return {
        "op": str(op),
        "args": map_leaves(describe, args),
        "kwargs": map_leaves(describe, kwargs),
        "storages": [storage for _, storage in storages.values()],
    }


def with_constants_of(
    described: CallDescription, args: Sequence[Any], kwargs: dict[str, Any]
) -> CallDescription:
    """The description of a call with the same tensors. An optimiser has hundreds, and new rates each step."""

    def update(old: Any, value: Any) -> Any:
        has_tensors = any(isinstance(leaf, torch.Tensor) for leaf in leaves(value))
        return old if has_tensors else map_leaves(describe_constant, value)

    return {
        **described,
        "args": list(map(update, described["args"], args)),
        "kwargs": {name: update(described["kwargs"][name], value) for name, value in kwargs.items()},
    }


def describe_constant(value: Any) -> Any:
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"type": "float", "value": str(value)}
    if isinstance(value, complex):
        real, imag = describe_constant(value.real), describe_constant(value.imag)
        return {"type": "complex", "real": real, "imag": imag}
    if type(value) in _NAMED_TYPES:
        return {"type": _NAMED_TYPES[type(value)], "name": constant_name(value)}
    if isinstance(value, torch.device):
        return {"type": "device", "name": _device_name(value)}
    if isinstance(value, torch.Generator):
        return {"type": "generator"}
    return {"type": "opaque", "name": type(value).__name__}


@functools.lru_cache(maxsize=None)
def _device_name(device: torch.device) -> str:
    return "mps" if device.type == "mps" else str(device)


def _describe_tensor(tensor: torch.Tensor, storages: dict[int, tuple[int, StorageDescription]]) -> Value:
    dtype, device = constant_name(tensor.dtype), _device_name(tensor.device)
    shape = [] if tensor.is_nested else list(tensor.shape)
    described: Value = {"type": "tensor", "dtype": dtype, "shape": shape, "device": device}
    if not is_plain(tensor):
        return {**described, "stride": None, "offset": None, "storage": None}
    storage = tensor.untyped_storage()
    entry: StorageDescription = {"bytes": storage.nbytes(), "dtype": dtype, "device": device}
    index, _ = storages.setdefault(storage._cdata, (len(storages), entry))
    described.update(stride=list(tensor.stride()), offset=tensor.storage_offset(), storage=index)
    if tensor.is_conj():
        described["conj"] = True
    if tensor.is_neg():
        described["neg"] = True
    return described


def find_op(name: str) -> Any:
    """The overload that a description names."""
    try:
        namespace, packet, overload = parse_op(name)
        return getattr(getattr(getattr(torch.ops, namespace), packet), overload)
    except (AttributeError, RuntimeError) as error:
        raise NotRebuildable(f"torch {torch.__version__} has no op {name}") from error


@functools.lru_cache(maxsize=None)
def parameters_of(name: str) -> dict[str, Any]:
    """An op's parameters in order, each with its described default. Empty for what is no op."""
    try:
        arguments = find_op(name)._schema.arguments
    except (NotRebuildable, AttributeError):
        return {}
    return {each.name: map_leaves(describe_constant, each.default_value) for each in arguments}


def rebuild_call(
    call: CallDescription, contents: Sequence[torch.Tensor], device: str | None = None
) -> tuple[Any, list[Any], dict[str, Any]]:
    """The op and its live arguments. `contents` has a flat CPU tensor for each storage, and is not changed.

    `device` takes the place of the device on which the call ran. What was on the CPU beside it stays there.
    """
    original = device_of(call)

    def place(name: str) -> str:
        return device if device is not None and name == original else name

    storages = [
        flat.to(place(storage["device"]), copy=True).untyped_storage()
        for flat, storage in zip(contents, call["storages"])
    ]

    def rebuild(value: Any) -> Any:
        if isinstance(value, list):
            return [rebuild(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value["type"] == "tensor":
            return _rebuild_tensor(value, storages)
        if value["type"] == "device":
            return torch.device(place(value["name"]))
        return rebuild_constant(value)

    kwargs = {name: rebuild(value) for name, value in call["kwargs"].items()}
    return find_op(call["op"]), rebuild(call["args"]), kwargs


def _rebuild_tensor(value: Value, storages: Sequence[Any]) -> torch.Tensor:
    if value["storage"] is None:
        raise NotRebuildable("a sparse, nested or quantised tensor cannot be rebuilt")
    dtype = rebuild_constant({"type": "dtype", "name": value["dtype"]})
    tensor = view_on(storages[value["storage"]], dtype, value["offset"], value["shape"], value["stride"])
    return with_bits(tensor, value.get("conj", False), value.get("neg", False))


def rebuild_constant(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value["type"] == "float":
        return float(value["value"])
    if value["type"] == "complex":
        return complex(rebuild_constant(value["real"]), rebuild_constant(value["imag"]))
    if value["type"] == "generator":
        return None
    constant = getattr(torch, value["name"], None)
    if type(constant) not in _NAMED_TYPES:
        raise NotRebuildable(f"{value['name']} cannot be rebuilt on torch {torch.__version__}")
    return constant


def view_on(
    storage: Any, dtype: torch.dtype, offset: int, shape: Sequence[int], stride: Sequence[int]
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, stride)


def with_bits(tensor: torch.Tensor, conj: bool, neg: bool) -> torch.Tensor:
    tensor = tensor.conj() if conj else tensor
    return torch._neg_view(tensor) if neg else tensor


def memory_of(flat: torch.Tensor) -> memoryview:
    """The bytes of a dense CPU tensor, without a copy and without NumPy. Valid while the tensor lives."""
    size = flat.numel() * flat.element_size()
    return memoryview((ctypes.c_ubyte * size).from_address(flat.data_ptr())).cast("B")


def storage_contents(
    call: CallDescription, saved: Sequence[Piece | None] = (), data: bytes = b"", seed: int = 0
) -> list[torch.Tensor]:
    """What `rebuild_call` needs: each storage's saved values where there are any, and else generated ones."""
    generator = torch.Generator().manual_seed(seed)
    contents = []
    for index, storage in enumerate(call["storages"]):
        piece = saved[index] if saved else None
        if piece is None:
            contents.append(_generate(storage, generator))
            continue
        flat = torch.zeros(storage["bytes"], dtype=torch.uint8, device="cpu")
        start, at, size = piece["start"], piece["at"], piece["bytes"]
        if size:
            memory_of(flat)[start : start + size] = memoryview(data)[at : at + size]
        contents.append(flat)
    return contents


def _generate(storage: StorageDescription, generator: torch.Generator) -> torch.Tensor:
    """Normal floats, and integers of 0 and 1, which are valid as most indices."""
    dtype = rebuild_constant({"type": "dtype", "name": storage["dtype"]})
    count = -(-storage["bytes"] // torch.empty(0, dtype=dtype, device="cpu").element_size())
    if dtype.is_floating_point or dtype.is_complex:
        drawn = torch.complex64 if dtype.is_complex else torch.float32
        return torch.randn(count, dtype=drawn, generator=generator, device="cpu").to(dtype)
    return torch.randint(2, (count,), generator=generator, device="cpu").to(dtype)
