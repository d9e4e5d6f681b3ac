"""The events of a watched run, as typed data. `probe/watch/record.py` writes them."""

import json
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from mpsrepro.data.outcome import Finding, Frame, Op, Outcome, TensorLayout

T = TypeVar("T")

FAILING_CALL = "failing-call"
CALL_VALUES = "call-values"
_OWN_EVENTS = {"watch-state", "watch-unavailable", "finding", "early-call", "op-raised", "op-wrote"}
_OWN_EVENTS |= {"watch-counts", "non-finite", "not-compared", "unrepeatable"}
_MOST_EARLIER_CALLS = 64


class Piece(Struct):
    at: int
    start: int
    bytes: int


class Call(Struct):
    """The description of `probe/calls.py`."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any]
    storages: list[Any]


class Site(Struct):
    """One call, where and when it was made, and where its inputs were saved."""

    number: int
    time: float
    call: Call
    line: int | None
    stack: tuple[Frame, ...]
    backward_of: str | None
    saved: list[Piece | None]
    file: str
    recent: list[tuple[int, Call]] = []


class State(Struct):
    pid: int
    began: float
    site: Site | None = None
    """The op that was running. None while one was being compared."""


class Counts(Struct):
    compared: int
    compared_beside: int
    sampled_out: int


class Sighting(Struct):
    """Something that an op did."""

    pid: int
    site: Site
    finding: dict[str, Any] = {}
    exception: str | None = None
    error: str = ""
    text: str = ""
    cpu_does_too: bool | None = None

    def as_finding(self, **instead: Any) -> Finding:
        """Raises `msgspec.ValidationError` for an event that the probe did not write."""
        site, inputs = self.site, list[TensorLayout]()
        where = {"line": site.line, "stack": site.stack, "backward_of": site.backward_of}
        call = _call_text(site.call, inputs)
        op = Op(name=site.call.op, inputs=tuple(inputs))
        fields = msgspec.to_builtins({**self.finding, **instead, **where, "op": op, "call": call})
        return msgspec.convert(fields, Finding)


class _Remark(Struct):
    reason: str
    op: str = ""


class _EarlyCall(Struct):
    pid: int
    number: int
    call: Call


class WatchLog:
    def __init__(self, watched: Outcome) -> None:
        self._watched = watched
        self.counts = self._sent("watch-counts", Counts)
        """One for each process."""
        self.states = self._sent("watch-state", State)
        self.found = self._sightings("finding")
        self.raised = self._sightings("op-raised", kind="ended", summary="")
        self.wrote = self._sightings("op-wrote", kind="ended", summary="")
        self.non_finite = self._sightings("non-finite", kind="ended", summary="")
        self.is_unavailable = any(event["event"] == "watch-unavailable" for event in watched.events)
        self.is_repeatable = not self._sent("unrepeatable", _Remark) and len(self.counts) == 1

    def not_compared(self) -> dict[str, tuple[str, ...]]:
        ops: dict[str, dict[str, None]] = {}
        for remark in self._sent("not-compared", _Remark):
            ops.setdefault(remark.reason, {})[remark.op] = None
        return {reason: tuple(names) for reason, names in ops.items()}

    def evidence(self, sighting: Sighting) -> tuple[dict[str, Any], bytes]:
        """The `failing-call` event that `probe/calls.py` describes, and its data."""
        site = sighting.site
        data = self._watched.files.get(site.file, b"")
        saved = [piece if piece and piece.at + piece.bytes <= len(data) else None for piece in site.saved]
        event = {"event": FAILING_CALL, "call": site.call, "saved": saved, "earlier": self._earlier(sighting)}
        end = max((piece.at + piece.bytes for piece in saved if piece), default=0)
        return msgspec.to_builtins(event), data[:end]

    def _earlier(self, sighting: Sighting) -> list[Call]:
        """The known calls of the same op, since a stale cache is the op's own, and the latest others."""
        site = sighting.site
        early = {e.number: e.call for e in self._sent("early-call", _EarlyCall) if e.pid == sighting.pid}
        known = {number: call for number, call in (early | dict(site.recent)).items() if number < site.number}
        chosen = sorted(known, key=lambda number: (known[number].op == site.call.op, number))
        return [known[number] for number in sorted(chosen[-_MOST_EARLIER_CALLS:])]

    def _sightings(self, name: str, **instead: Any) -> list[Sighting]:
        sightings = [seen for seen in self._sent(name, Sighting) if is_well_formed(seen, **instead)]
        return sorted(sightings, key=lambda seen: seen.site.time)

    def _sent(self, name: str, as_type: type[T]) -> list[T]:
        return list(sent(self._watched, name, as_type))


def sent(outcome: Outcome, name: str, as_type: type[T]) -> Iterator[T]:
    """The repro can write to the channel too, so malformed events are ignored."""
    for event in outcome.events:
        if event["event"] == name:
            try:
                yield msgspec.convert(event, as_type)
            except msgspec.ValidationError:
                continue


def is_well_formed(sighting: Sighting, **instead: Any) -> bool:
    try:
        sighting.as_finding(**instead)
    except (msgspec.ValidationError, RecursionError):
        return False
    return True


def without_log(outcome: Outcome) -> Outcome:
    events = tuple(event for event in outcome.events if event["event"] not in _OWN_EVENTS)
    files = {name: data for name, data in outcome.files.items() if not name.startswith("values-")}
    return msgspec.structs.replace(outcome, events=events, files=files)


def _call_text(call: Call, inputs: list[TensorLayout]) -> str:
    """Appends the layout of each tensor to `inputs`, and shows the tensor as its number there."""

    def show(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(show, value))}]"
        if not isinstance(value, dict):
            return json.dumps(value) if isinstance(value, str) else str(value)
        if value.get("type") == "tensor":
            inputs.append(msgspec.convert(value, TensorLayout))
            return f"#{len(inputs)}"
        if value.get("type") == "complex":
            return f"complex({show(value.get('real'))}, {show(value.get('imag'))})"
        return str(value.get("name") or value.get("value") or value.get("type"))

    shown = [*map(show, call.args), *(f"{name}={show(value)}" for name, value in call.kwargs.items())]
    return f"{call.op}({', '.join(shown)})"
