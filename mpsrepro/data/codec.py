"""Our data as JSON text, for the journal and the cluster, and the checking of what the probe sends."""

import json
from dataclasses import is_dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from mpsrepro.common.errors import ProtocolError
from mpsrepro.data.trial import Reply, Trial
from mpsrepro.probe.protocol.events import TAG, Event, Message

T = TypeVar("T")


def encode(value: object) -> str:
    # The standard encoder, since output may hold lone surrogates.
    return json.dumps(msgspec.to_builtins(_tagged(value)))


def decode(text: str | bytes, as_type: type[T]) -> T:
    """Raises `ValueError` for text that does not hold such a value."""
    return msgspec.convert(json.loads(text), as_type, dec_hook=_message)


def decode_event(line: bytes) -> Event:
    try:
        return decode(line, Event)
    except (ValueError, RecursionError) as error:
        raise ProtocolError(f"{error}, in {line[:80]!r}") from error


def _tagged(value: object) -> object:
    """With the class of each message written in it, which msgspec does only for its own structs."""
    if isinstance(value, Message):
        return value.to_json()
    if isinstance(value, Reply):
        return structs.replace(value, events=list(map(_tagged, value.events)))
    return structs.replace(value, task=_tagged(value.task)) if isinstance(value, Trial) else value


def _message(base: type, fields: Any) -> Message:
    name = fields.get(TAG) if isinstance(fields, dict) else None
    kind = Message.classes.get(str(name))
    if kind is None or not issubclass(kind, base) or not is_dataclass(kind):
        raise ValueError(f"{name!r} is no kind of {base.__name__}")
    return msgspec.convert(fields, kind)
