"""Sharing the RAM among trials that run at once, so that no verdict depends on how many do.

Trials stand in line in the order of their starts. One that does not fit beside those ahead of it is ended,
and runs again when it is first. The first is held only to its own limit.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Room:
    """Thread-safe."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: dict[Place, int] = {}
        self._lock = threading.Lock()

    @contextmanager
    def place(self) -> Iterator["Place"]:
        place = Place(self)
        self.fits(place, 0)
        try:
            yield place
        finally:
            with self._lock:
                del self._held[place]

    def fits(self, place: "Place", held: int) -> bool:
        """Note what a trial holds now, and say whether it may go on."""
        with self._lock:
            self._held[place] = held
            ahead = list(self._held.values())[: list(self._held).index(place)]
        return not ahead or sum(ahead) + held <= self._size

    def is_first(self, place: "Place") -> bool:
        with self._lock:
            return next(iter(self._held)) is place


class Place:
    """One trial's place in the line."""

    def __init__(self, room: Room) -> None:
        self._room = room

    def fits(self, held: int) -> bool:
        return self._room.fits(self, held)

    def wait_until_first(self, stop: threading.Event) -> None:
        self.fits(0)
        while not self._room.is_first(self) and not stop.wait(0.05):
            pass
