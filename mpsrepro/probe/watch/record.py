"""What the watched run tells the controller: written as it happens, since any op may kill the process.

The slot `watch` says what the process is doing: running an op (with its description), comparing,
or, when empty, the program's own work. The running op's inputs are in a file beside it.
"""

from __future__ import annotations

import collections
import contextlib
import os
import threading
import time
from typing import Any, Iterator

import torch

from ..calls import memory_of, parameters_of
from ..compare.finding import describe_error
from ..compare.memory import HELD_BYTES
from ..protocol import events
from ..protocol.calls import CallDescription, Piece
from ..protocol.channel import FOUND, Channel, as_json
from ..protocol.errors import classify_error
from ..protocol.events import FindingData, Place, Site
from .in_model import EncodedPlace, current_node
from .saving import Held

MOST_FINDINGS = 20
FINDINGS_WITH_VALUES = 3
MOST_REMARKS = 200
EARLY_CALLS_PER_OP = 16
EARLY_CALLS = 500
RECENT_CALLS = 24

_TESTING = os.path.join(os.path.dirname(torch.__file__), "testing", "_comparison")


class Described:
    """A call's description, encoded once for all the calls that it fits."""

    __slots__ = ("call", "members", "nothing_saved")

    def __init__(self, call: CallDescription) -> None:
        self.call = call
        self.members = as_json({"call": call, "parameters": parameters_of(call["op"])})[1:-1].encode()
        self.nothing_saved = as_json([None] * len(call["storages"])).encode()


class Record:
    """One for each process, unless its ops run at the same time. Each further one then has a `suffix`."""

    def __init__(self, channel: Channel, suffix: str = "") -> None:
        self._channel = channel
        self._state_slot, self._counts_slot = f"watch{suffix}", f"counts{suffix}"
        self._began = time.time()
        self._pid = os.getpid()
        self._values = f"values-{self._pid}"
        self._said: set[tuple[str, ...]] = set()
        self._findings: set[tuple[str, str, str]] = set()
        self._early: collections.Counter[str] = collections.Counter()
        self._recent: collections.deque[tuple[int, CallDescription]] = collections.deque(maxlen=RECENT_CALLS)
        self._present: Any = None
        self._made_site: Any = None
        self._number = self._early_calls = 0
        self._counts = events.WatchCounts()
        self.is_repeatable = True
        self._running = b"\n"
        self._comparing = as_json(events.WatchState(self._began, None).to_json()).encode() + b"\n"
        self._in_each_site = {"pid": self._pid, "file": self._values, "recent": []}
        before_site = self._comparing.decode().rpartition("null")[0]
        self._before_number = f'{before_site}{as_json(self._in_each_site)[:-1]},"number":'.encode()
        self._lock = threading.RLock()
        """For what the thread that judges large calls writes too."""
        self._hold_counts()

    @property
    def site(self) -> Site:
        """The present call, without its values, which the next call overwrites."""
        return {**self._site, "saved": [None] * len(self._site["saved"]), "recent": list(self._recent)}

    def comparing(self) -> None:
        self._channel.hold_line(self._state_slot, self._comparing)

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        """Around work of ours while an op is under way, so that the op is not blamed if we die."""
        self.comparing()
        try:
            yield
        finally:
            self._channel.hold_line(self._state_slot, self._running)

    def back_in_program(self) -> None:
        self._channel.release(self._state_slot)

    def compared(self, is_under_test: bool = True, *, in_part: bool = False) -> None:
        with self._lock:
            self._counts.compared += is_under_test
            self._counts.compared_in_part += is_under_test and in_part
            self._counts.compared_beside += not is_under_test
            self._hold_counts()

    def sampled_out(self) -> None:
        self._counts.sampled_out += 1

    def met_new_kind(self) -> None:
        self._counts.kinds += 1

    def _hold_counts(self) -> None:
        with self._lock:
            self._channel.hold(self._counts_slot, self._counts)

    def about_to_run(
        self, described: Described, place: Place, pieces: Held = (), is_new: bool = False
    ) -> None:
        """`pieces` has what is to be saved of each of the call's storages."""
        node, call = current_node(), described.call
        self.about_to_repeat(described, EncodedPlace(place, node and node.name()), None, pieces)
        if is_new and self._early[call["op"]] < EARLY_CALLS_PER_OP and self._early_calls < EARLY_CALLS:
            self._early[call["op"]] += 1
            self._early_calls += 1
            self._channel.send(events.EarlyCall(self._pid, self._number, call))

    def about_to_repeat(
        self,
        described: Described,
        place: EncodedPlace,
        step: int | None,
        pieces: Held = (),
    ) -> None:
        """Most calls come this way, so a `WatchState` is put together from parts that are encoded already."""
        if self._present is not None:
            self._recent.append((self._number, self._present[0].call))
        self._number += 1
        now, saved = time.time(), self._save(pieces, self._values) if any(pieces) else None
        self._present, self._made_site = (described, place, step, now, saved), None
        self._running = b'%b%d,"time":%.6f,%b,%b,"saved":%b}}\n' % (
            self._before_number,
            self._number,
            now,
            place.members(step),
            described.members,
            described.nothing_saved if saved is None else as_json(saved).encode(),
        )
        self._channel.hold_line(self._state_slot, self._running)

    def locate(self, place: Place) -> None:
        """For a call whose place was given roughly, and that has turned out to matter."""
        self._site.update(place)  # type: ignore[typeddict-item]

    @property
    def _site(self) -> Site:
        if self._made_site is None:
            described, place, step, now, saved = self._present
            self._made_site = {
                **self._in_each_site,
                **place.fields(step),
                "number": self._number,
                "time": now,
                "call": described.call,
                "parameters": parameters_of(described.call["op"]),
                "saved": saved or [None] * len(described.call["storages"]),
            }
        site: Site = self._made_site
        return site

    def save_late(self, pieces: Held) -> None:
        """For a call that was not sampled, and has turned out to matter."""
        self._site["saved"] = self._save(pieces, self._values)

    def found(self, finding: FindingData, earlier: Site | None = None, pieces: Held = ()) -> None:
        """About the present call, or an `earlier` one, whose inputs `pieces` may still hold."""
        # A limit that the repro catches must not hide another error of the same op.
        error = classify_error(finding.get("exception") or "", finding.get("error") or "")
        key = ((earlier or self._site)["call"]["op"], finding["kind"], error)
        with self._lock:
            if key in self._findings or len(self._findings) >= MOST_FINDINGS:
                return
            self._findings.add(key)
            name = str(len(self._findings)) if len(self._findings) <= FINDINGS_WITH_VALUES else None
        if earlier is not None and name is not None and any(pieces):
            file = f"{self._values}-{name}"
            earlier = {**earlier, "file": file, "saved": self._save(pieces, file)}
        self._channel.send(events.OpFound(earlier or self._kept_site(name), finding))
        if finding["kind"] != "raises":  # which may be a limit that the program catches
            os.close(self._channel.open(FOUND))

    def raised(self, error: Exception) -> None:
        self._channel.hold("raised", events.OpRaised(self._kept_site("raised"), *describe_error(error)))

    def wrote(self, text: str) -> None:
        if self._is_news("wrote", self._site["call"]["op"], text[:40]):
            self._channel.send(events.OpWrote(self._kept_site(f"wrote{len(self._said)}"), text))

    def made_non_finite(self, cpu_does_too: bool | None, earlier: Site | None = None) -> None:
        site = earlier or self._site
        # A failing `assert_close` divides by zero to word its message.
        is_checks_own = any(frame["file"].startswith(_TESTING) for frame in site["stack"])
        if not is_checks_own and self._is_news("non-finite"):
            self._channel.send(events.OpMadeNonFinite(site, cpu_does_too))

    def excused(self, reason: str, earlier: Site | None = None) -> None:
        site = earlier or self._site
        if self._is_news("excused", site["call"]["op"], reason):
            self._channel.send(events.OpExcused(site, reason))

    def not_compared(self, op: str, reason: str) -> None:
        if self._is_news(op, reason.partition("(")[0]):
            self._channel.send(events.OpNotCompared(op, reason))

    def copy_unfinished(self, site: Site) -> None:
        if self._is_news("unfinished copy"):
            self._channel.send(events.CopyUnfinished(site))

    def threads_share_device(self) -> None:
        if self._is_news("threads"):
            self._channel.send(events.ThreadsShareDevice())

    def unrepeatable(self, reason: str) -> None:
        if self.is_repeatable:
            self.is_repeatable = False
            self._channel.send(events.Unrepeatable(reason))

    def finish(self) -> None:
        self._hold_counts()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._channel.attachment(self._values))

    def _is_news(self, *key: str) -> bool:
        if key in self._said or (len(key) > 1 and len(self._said) >= MOST_REMARKS):
            return False
        self._said.add(key)
        return True

    def _kept_site(self, name: str | None) -> Site:
        """The present call with its history, and its values put where the next op will not overwrite them."""
        site = self._site
        if name is not None and site["file"] == self._values and any(site["saved"]):
            site["file"] = f"{self._values}-{name}"
            os.replace(self._channel.attachment(self._values), self._channel.attachment(site["file"]))
        saved = [piece if site["file"] != self._values else None for piece in site["saved"]]
        return {**site, "saved": saved, "recent": list(self._recent)}

    def _save(self, pieces: Held, name: str) -> list[Piece | None]:
        saved: list[Piece | None] = [None] * len(pieces)
        if not any(pieces):
            return saved
        # A full disk loses the values, not the run.
        with contextlib.suppress(OSError):
            descriptor = os.open(self._channel.attachment(name), os.O_WRONLY | os.O_CREAT, 0o600)
            with open(descriptor, "wb") as file:
                at = 0
                for index, piece in enumerate(pieces):
                    if piece is not None and at + piece.flat.numel() <= HELD_BYTES:
                        saved[index] = {"at": at, "start": piece.start, "bytes": piece.flat.numel()}
                        at += file.write(memory_of(piece.flat))
            return saved
        return [None] * len(pieces)
