"""Reading what the probe sent. A repro can write to the channel too, so the malformed is ignored."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def first_event(events: Iterable[dict[str, Any]], name: str, as_type: type[T]) -> T | None:
    for event in events:
        if event["event"] == name:
            try:
                return msgspec.convert(event, as_type)
            except msgspec.ValidationError:
                continue
    return None


class Described(msgspec.Struct):
    """The answer of a `describe` trial."""

    python: str
    devices: list[str]
    broken: dict[str, str]
