"""A tensor's values, written as the plainest expression that gives them."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mpsrepro.opcall.script import Code, Operand
from mpsrepro.opcall.views import base_shape, is_channels_last, sizes
from mpsrepro.probe.protocol.layouts import View

PathOf = Callable[[str], str]
"""Gives the expression for the path of a file of data, by its name."""

MOST_PRINTED = 24
_MOST_ASSIGNED = 3
_ARANGE_DTYPES = ("uint8", "int8", "int16", "int32", "float64")
_LITERAL_DTYPES = ("bool", "int64", "float32", "complex64")


class Creation(Struct, kw_only=True):
    expression: str
    assignments: list[str] = []
    """Each follows the tensor's name."""
    files: dict[str, bytes] = {}


def numpy_dtype(dtype: str) -> np.dtype[Any] | None:
    """The type in which values of a torch dtype are held here, if there is one."""
    if dtype == "bfloat16":
        return np.dtype("float32")
    return np.dtype(dtype) if dtype in np.sctypeDict else None


def literal(value: Any) -> str:
    if isinstance(value, Code):
        return value.text
    if isinstance(value, list | np.ndarray):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, complex | np.complexfloating):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str):
        text = repr(value)
        return text if '"' in value else f'"{text[1:-1]}"'
    return str(value)


def create(
    operands: Sequence[Operand], views: Sequence[View], device: str | None, path_of: PathOf
) -> Creation:
    """The base of operands that share one. `device` is source text, or None for the CPU."""
    first, shape = operands[0], base_shape(views[0])
    is_direct = device is not None and first.fill in ("ones", "zeros")
    if first.fill == "data":
        creation = _from_data(first.dtype, _laid_out(operands, views), path_of)
    else:
        creation = Creation(expression=_generated(first, shape, f", device={device}" if is_direct else ""))
    if is_channels_last(views[0]):
        memory_format = "channels_last" if len(shape) == 4 else "channels_last_3d"
        creation.expression += f".to(memory_format=torch.{memory_format})"
    if device is not None and not is_direct:
        creation.expression += f".to({device})"
    return creation


def _dtype_argument(dtype: str, *implied: str) -> str:
    return "" if dtype in implied else f", dtype=torch.{dtype}"


def _reshaped(shape: tuple[int, ...]) -> str:
    return "" if len(shape) == 1 else f".reshape({sizes(shape)})"


def _generated(operand: Operand, shape: tuple[int, ...], placement: str) -> str:
    dtype, fill = operand.dtype, operand.fill
    if fill == "arange":
        return _counting(dtype, math.prod(shape)) + _reshaped(shape)
    if fill in ("ones", "zeros") or operand.is_inexact:
        return f"torch.{fill}({sizes(shape)}{_dtype_argument(dtype, 'float32')}{placement})"
    high = 10 if fill == "randn" and dtype != "bool" else 2
    return f"torch.randint({high}, {shape}{_dtype_argument(dtype, 'int64')})"


def _counting(dtype: str, count: int) -> str:
    if dtype == "float32":
        return f"torch.arange({count}.0)"
    if dtype == "bool":
        return f"torch.arange({count}).remainder(2).bool()"
    if dtype == "int64" or dtype in _ARANGE_DTYPES:
        return f"torch.arange({count}{_dtype_argument(dtype, 'int64')})"
    return f"torch.arange({count}).to(torch.{dtype})"


def _laid_out(operands: Sequence[Operand], views: Sequence[View]) -> NDArray[Any]:
    """The base, with zeros where no operand looks."""
    flat = np.zeros(views[0].storage_size, numpy_dtype(operands[0].dtype))
    for operand, view in zip(operands, views, strict=True):
        if operand.data is not None and operand.size:
            strides = [stride * flat.itemsize for stride in view.stride]
            np.lib.stride_tricks.as_strided(flat[view.offset :], view.shape, strides)[...] = operand.data
    shape = base_shape(views[0])
    if is_channels_last(views[0]):
        return np.moveaxis(flat.reshape([shape[dim] for dim in views[0].order]), -1, 1)
    return flat.reshape(shape)


def _from_data(dtype: str, base: NDArray[Any], path_of: PathOf) -> Creation:
    if not base.size or base.size > MOST_PRINTED:
        return _from_many(dtype, base, path_of)
    text = literal(base if base.ndim else base[()])
    return Creation(expression=f"torch.tensor({text}{_dtype_argument(dtype, *_LITERAL_DTYPES)})")


def _from_many(dtype: str, base: NDArray[Any], path_of: PathOf) -> Creation:
    if np.count_nonzero(base) <= _MOST_ASSIGNED:
        places = [tuple(index) for index in np.argwhere(base).tolist()]
        return Creation(
            expression=f"torch.zeros({sizes(base.shape)}{_dtype_argument(dtype, 'float32')})",
            assignments=[f"[{sizes(index)}] = {literal(base[index])}" for index in places],
        )
    first = base.flat[0]
    if np.array_equal(base, np.broadcast_to(first, base.shape), equal_nan=True):
        typed = _dtype_argument(dtype, *_LITERAL_DTYPES)
        return Creation(expression=f"torch.full({base.shape}, {literal(first)}{typed})")
    content = base.tobytes()
    name = f"values-{hashlib.sha256(content).hexdigest()[:8]}.bin"
    read = f"torch.from_file({path_of(name)}, size={base.size}{_dtype_argument(base.dtype.name, 'float32')})"
    narrowed = "" if base.dtype.name == dtype else f".to(torch.{dtype})"
    return Creation(expression=read + _reshaped(base.shape) + narrowed, files={name: content})
