"""A stream of any length, kept in bounded memory."""

from mpsrepro.trial.signatures import DEVICE_ERROR

KEPT_AT_EACH_END = 128 << 10
_KEPT_OF_DEVICE_ERROR = 4096
_OVERLAP = 1024


class Capture:
    """Keeps the start, the end, and the first device error between them."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._device_error = b""
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        room = KEPT_AT_EACH_END - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = len(self._tail) - KEPT_AT_EACH_END
        if excess > 0:
            if not self._device_error:
                self._keep_device_error(excess)
            self._dropped += excess
            del self._tail[:excess]

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        middle = gap + self._device_error + b"\n[...]\n" if self._device_error else gap
        return (self._head + middle + self._tail).decode(errors="replace")

    def _keep_device_error(self, excess: int) -> None:
        around = self._tail if self._dropped else self._head[-_OVERLAP:] + self._tail
        if found := DEVICE_ERROR.search(around, 0, excess + 2 * _OVERLAP):
            start = max(around.rfind(b"\n", 0, found.start()) + 1, found.start() - _OVERLAP)
            self._device_error = bytes(around[start : start + _KEPT_OF_DEVICE_ERROR])
