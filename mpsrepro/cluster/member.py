"""What a worker tells the cluster about itself, and the dask resources that steer trials to it."""

import hashlib

import msgspec
from msgspec import Struct

from mpsrepro.data.outcome import Machine


class Member(Struct, frozen=True, kw_only=True):
    host: str
    id: str
    """Names this run of `cluster join`, whose address changes if it has to join again."""
    machine: Machine
    platforms: tuple[str, ...]
    """The platform tags of the wheels that it can install."""
    torch: str | None
    """Tells its default build from another worker's."""


def resource(value: Machine | str | None) -> str:
    """A worker has a resource for its kind of machine, one for its default build, and one of its own."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
