"""A trial as it travels. It is JSON, so that controller and worker may have different Pythons."""

import json
from typing import TypeVar

import msgspec
from msgspec import Struct

from mpsrepro.data.trial import Trial

T = TypeVar("T")


class Parcel(Struct, frozen=True, kw_only=True):
    digest: str
    path: str
    """The controller's folder or file, as the trial names it. The parcel is a zip with that at its top."""
    complete: bool = True
    """False for a folder so large that only the files which the repro names were packed."""


class Job(Struct, frozen=True, kw_only=True):
    trial: Trial
    parcels: tuple[Parcel, ...]
    session: str
    """One for each command, which must not inherit what a worker had imported for an earlier one."""


def encode(value: Struct) -> bytes:
    # The standard encoder, since events may hold NaN and output may hold lone surrogates.
    return json.dumps(msgspec.to_builtins(value)).encode()


def decode(data: bytes, as_type: type[T]) -> T:
    return msgspec.convert(json.loads(data), as_type)
