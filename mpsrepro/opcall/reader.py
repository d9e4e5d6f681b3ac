"""The failing call as a watched run saved it, and the calls that a script could make of it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct, structs
from numpy.typing import NDArray

from mpsrepro.data.outcome import Outcome
from mpsrepro.opcall.script import DEVICE, REQUIRED, Argument, Code, Gradient, Operand, Returns, ScriptCall
from mpsrepro.opcall.values import numpy_dtype
from mpsrepro.opcall.views import padded
from mpsrepro.probe.protocol.layouts import contiguous, view_of
from mpsrepro.trial.verdict import watch_log
from mpsrepro.trial.verdict.watch_log import CALL_VALUES, FAILING_CALL, Piece, sent

# The repro can write to the channel, and these names go into a script.
Name = Annotated[str, Meta(pattern=r"\A\w+(:\d+)?\Z")]
Count = Annotated[int, Meta(ge=0, le=sys.maxsize)]


class FailingCall(Struct, frozen=True, kw_only=True):
    """In the formats of `probe/calls.py`."""

    call: dict[str, Any]
    saved: list[Any] = []
    data: bytes = b""
    earlier: list[dict[str, Any]] = []

    @classmethod
    def of(cls, outcome: Outcome) -> "FailingCall | None":
        found = next(sent(outcome, FAILING_CALL, cls), None)
        return found and structs.replace(found, data=outcome.files.get(CALL_VALUES, b""))

    @property
    def device(self) -> str:
        """The accelerator that the call involves, or else `cpu`."""
        names = [*_device_names(self.call.get("storages")), *_device_names(self.call.get("kwargs"))]
        return next((name for name in names if name != "cpu"), "cpu")


class _Parameter(Struct):
    name: str
    source: list[str]
    keyword: bool
    written: bool
    default: Any = REQUIRED
    value: str | bool | None = None
    shape_from: str | None = None
    choices: list[str] = []


class _Spelling(Struct):
    function: str
    returns: Returns
    parameters: list[_Parameter]
    gradient_from: str | None = None


class Study(Struct, kw_only=True):
    """What `probe/kinds/study.py` says of an op. The last spelling is the op's own."""

    op: str
    parameters: list[str]
    written: list[str]
    is_view: bool
    is_pointwise: bool = False
    spellings: list[_Spelling]


class _Tensor(Struct, frozen=True):
    dtype: Name
    shape: tuple[Count, ...]
    stride: tuple[Count, ...]
    offset: Count
    device: Name
    storage: Count
    conj: bool = False
    neg: bool = False


class _Storage(Struct):
    bytes: Count


class CallReader:
    """Turns descriptions into calls whose operands all have keys of their own."""

    def __init__(self, studies: Sequence[Study], device: str) -> None:
        self._studies = {study.op: study for study in studies}
        self._device = device
        self._keys = count()

    def spellings(
        self, description: dict[str, Any], saved: Sequence[Any] = (), data: bytes = b""
    ) -> list[ScriptCall]:
        """The most usual first. None at all for a library's op, or for a sparse tensor."""
        with suppress(ValueError, LookupError):
            call = msgspec.convert(description, watch_log.Call)
            study = self._studies[call.op]
            values = _Values(call, saved, data, self._device, self._keys)
            given = dict(zip(study.parameters, call.args, strict=False)) | call.kwargs
            defaults = {each.name: each.default for each in study.spellings[-1].parameters}
            named = {
                name: values.read(value, name in study.written) for name, value in (defaults | given).items()
            }
            return [found for each in study.spellings for found in _spelt(study, each, named, values)]
        return []


def _spelt(
    study: Study, spelling: _Spelling, named: dict[str, Any], values: "_Values"
) -> Iterator[ScriptCall]:
    def argument(parameter: _Parameter) -> Argument:
        default, given = values.read(parameter.default), [named[name] for name in parameter.source]
        value = given if len(given) > 1 else given[0] if given else default
        if parameter.value is not None:
            value = parameter.value
        elif parameter.shape_from and spelling.gradient_from:
            value = values.input_of(named[spelling.gradient_from], named[parameter.shape_from])
        elif parameter.choices and isinstance(value, int):
            value = parameter.choices[value]
        written = not set(parameter.source).isdisjoint(study.written)
        return Argument(
            name=parameter.name, value=value, default=default, keyword=parameter.keyword, written=written
        )

    arguments = tuple(map(argument, spelling.parameters))
    call = ScriptCall(
        op=study.op,
        function=spelling.function,
        arguments=arguments,
        returns=spelling.returns,
        is_view=study.is_view,
        is_pointwise=study.is_pointwise,
    )
    if spelling.gradient_from is None:
        yield call
        return
    for name, operand in call.operands():
        if operand.is_inexact:
            yield structs.replace(call, gradient=Gradient(name, named[spelling.gradient_from]))


class _Values:
    """The arguments of one call."""

    def __init__(
        self, call: watch_log.Call, saved: Sequence[Any], data: bytes, device: str, keys: Iterator[int]
    ) -> None:
        self._storages = msgspec.convert(call.storages, list[_Storage])
        self._saved = msgspec.convert(saved, list[Piece | None])
        self._data, self._device, self._keys = data, device, keys
        self._operands: dict[_Tensor, Operand] = {}
        self._owners: dict[tuple[int, str], int] = {}

    def read(self, value: Any, written: bool = False) -> Any:
        match value:
            case list():
                return [self.read(item, written) for item in value]
            case {"type": "tensor"}:
                tensor = msgspec.convert(value, _Tensor)
                if tensor not in self._operands:
                    self._operands[tensor] = self._operand(tensor, written)
                return self._operands[tensor]
            case {"type": "float", "value": str(text)}:
                return float(text)
            case {"type": "complex", "real": real, "imag": imag}:
                return complex(*msgspec.convert(self.read([real, imag]), list[float]))
            case {"type": "device", "name": name}:
                return DEVICE if name == self._device else str(name)
            case {"type": "dtype" | "layout" | "memory_format", "name": name}:
                return Code(f"torch.{msgspec.convert(name, Name)}")
            case {"type": "generator"}:
                return None
            case dict():
                raise ValueError("a script cannot make this argument")
        return value

    def input_of(self, gradient: Operand, size: Any) -> Operand:
        """For a linear op, whose gradient needs only the input's size, or an embedding's number of rows."""
        shape = size if isinstance(size, list) else [size, gradient.view.shape[-1]]
        key, view = next(self._keys), contiguous(msgspec.convert(shape, list[Count]))
        return Operand(key=key, storage=key, dtype=gradient.dtype, view=view)

    def _operand(self, tensor: _Tensor, written: bool) -> Operand:
        key, view = next(self._keys), view_of(tensor.shape, tensor.stride, tensor.offset)
        data, held = self._values(tensor), numpy_dtype(tensor.dtype)
        if written and held:  # room for a write past its end to show
            room = self._storages[tensor.storage].bytes // _item_size(tensor.dtype, held)
            view = padded(view, max(view.storage_size, min(room, 2 * view.storage_size)))
        return Operand(
            key=key,
            storage=self._owners.setdefault((tensor.storage, tensor.dtype), key),
            dtype=tensor.dtype,
            view=view,
            on_device=tensor.device == self._device,
            fill="data" if data is not None else "randn" if "float" in tensor.dtype else "rand",
            data=data,
            bits=".conj()" * tensor.conj + "._neg_view()" * tensor.neg,
        )

    def _values(self, tensor: _Tensor) -> NDArray[Any] | None:
        piece, held = self._saved[tensor.storage] if self._saved else None, numpy_dtype(tensor.dtype)
        if piece is None or held is None or 0 in tensor.shape:
            return None
        size = _item_size(tensor.dtype, held)
        stored = np.ndarray(
            tensor.shape,
            np.uint16 if tensor.dtype == "bfloat16" else held,
            memoryview(self._data)[piece.at : piece.at + piece.bytes],
            tensor.offset * size - piece.start,
            [stride * size for stride in tensor.stride],
        )
        if tensor.dtype == "bfloat16":  # the upper half of a float32
            return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(held)
        return stored


def _item_size(dtype: str, held: np.dtype[Any]) -> int:
    return 2 if dtype == "bfloat16" else held.itemsize


def _device_names(values: Any) -> Iterator[str]:
    for value in values.values() if isinstance(values, dict) else values or ():
        match value:
            case {"device": name} | {"type": "device", "name": name}:
                with suppress(ValueError):
                    yield msgspec.convert(name, Name)
