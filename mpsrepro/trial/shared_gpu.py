"""Keep one trial's fault on the GPU from being blamed on another."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mpsrepro.data.family import Family
from mpsrepro.data.trial import Reply
from mpsrepro.probe.protocol.events import OpFound

logger = logging.getLogger(__name__)

_STILL_A_VICTIM = (
    "the GPU dropped this run's work because of a fault in another process; "
    "close other programs that use the GPU, and try again"
)


class SharedGpu:
    """Up to `jobs` processes run at once. One whose run another may have spoilt is run again alone.

    After a fault, macOS discards the work of every process on the GPU. MPSGraph says so on standard error,
    but PyTorch's own kernels just leave garbage.
    """

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._places = threading.Semaphore(jobs)
        self._queue = threading.Lock()
        self._last_fault = object()

    def run(self, process: Callable[[], Reply], *, may_repeat: bool) -> Reply:
        with self._taking(1):
            before = self._last_fault
            reply = process()
            had_faulty_neighbour = self._last_fault is not before
            if reply.outcome.family == Family.COMMAND_BUFFER_ERROR:
                self._last_fault = object()
        is_doubtful = had_faulty_neighbour and (reply.outcome.failed or reply.first(OpFound))
        if may_repeat and (is_doubtful or _is_victim(reply)):
            logger.info("%s is run again alone, after a fault on the GPU", reply.outcome.repro)
            with self._taking(self._jobs):
                reply = process()
        return _untestable(reply) if _is_victim(reply) else reply

    @contextmanager
    def _taking(self, places: int) -> Iterator[None]:
        with self._queue:  # so that no newcomer passes one who waits for all the places
            for _ in range(places):
                self._places.acquire()
        try:
            yield
        finally:
            self._places.release(places)


def _is_victim(reply: Reply) -> bool:
    return reply.outcome.family == Family.GPU_VICTIM


def _untestable(reply: Reply) -> Reply:
    """Without its events, since whatever it found may be garbage."""
    return Reply(reply.outcome.as_skip(Family.GPU_VICTIM, _STILL_A_VICTIM))
