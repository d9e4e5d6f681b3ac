"""The one JSON description of an op call, for watching, reducing and sweeping.

    {"op": "aten.cumsum.default", "args": [VALUE], "kwargs": {NAME: VALUE},
     "storages": [{"bytes": 256, "dtype": "int32", "device": "mps"}]}

A VALUE is null, a bool, an int, a finite float, a string, a list of VALUEs, or one of:

    {"type": "tensor", "dtype": "int32", "shape": [8, 4], "stride": [8, 2], "offset": 0, "device": "mps",
     "storage": 0}                      with "conj": true or "neg": true where that bit is set
    {"type": "float", "value": "nan" | "inf" | "-inf"}
    {"type": "complex", "real": VALUE, "imag": VALUE}
    {"type": "dtype" | "layout" | "memory_format", "name": "float32"}       an attribute of `torch`
    {"type": "device", "name": "cuda:0"}
    {"type": "generator"}               rebuilt as None, the default generator
    {"type": "opaque", "name": "ScriptObject"}                              cannot be rebuilt

"storage" is an index into "storages", so tensors that share memory have the same one; a storage's "dtype"
is that of the first tensor on it. A sparse, nested or quantised tensor has null for "storage", "stride" and
"offset", and cannot be rebuilt.

Values are kept apart from the description, as raw bytes in the machine's order.
"""

from __future__ import annotations

from typing import Any, TypedDict


class StorageDescription(TypedDict):
    bytes: int
    dtype: str
    device: str


class CallDescription(TypedDict):
    op: str
    args: list[Any]
    kwargs: dict[str, Any]
    storages: list[StorageDescription]


class Piece(TypedDict):
    """What was saved of one storage: `bytes` of them from `start`, which lie in the data from `at`.

    They cover all that the call's tensors show of that storage.
    """

    at: int
    start: int
    bytes: int


class CallSample(TypedDict):
    """One aten call on the CPU with its values, from which a sweep makes cases."""

    call: CallDescription
    saved: list[Piece | None]
    data: str
    """In base64."""


def device_of(call: CallDescription) -> str:
    """The accelerator that a call involves, or else `cpu`."""
    names = [storage["device"] for storage in call["storages"]]
    for value in [*call["args"], *call["kwargs"].values()]:
        if isinstance(value, dict) and value["type"] == "device":
            names.append(value["name"])
    return next((name for name in names if name != "cpu"), "cpu")
