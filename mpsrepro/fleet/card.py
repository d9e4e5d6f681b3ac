"""What a worker tells the cluster about itself, and the dask resources that steer trials to it."""

import hashlib

import msgspec
from msgspec import Struct

from mpsrepro.data.outcome import Machine


class Card(Struct, frozen=True, kw_only=True):
    host: str
    machine: Machine
    platforms: tuple[str, ...]
    """The platform tags of the wheels that it can install."""
    torch: str | None
    """Tells its default build from another worker's."""


def resource(value: Machine | str | None) -> str:
    """A worker has one resource for its kind of machine, and one for its default build."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
