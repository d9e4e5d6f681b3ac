"""The probe's `exception` event."""

from typing import Annotated

from msgspec import Meta, Struct

from mpsrepro.data.outcome import Frame


class Link(Struct, frozen=True):
    name: str
    text: str
    errno: int | None = None
    paths: tuple[str, ...] = ()
    module: str | None = None


class Raised(Struct, frozen=True):
    chain: Annotated[tuple[Link, ...], Meta(min_length=1)]
    """The exception, then its cause, and so on."""
    stack: tuple[Frame, ...]
    is_assertion: bool
