"""The one loop that runs many items in few processes. When a process dies, a new one goes on after it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import structs

from mpsrepro.data.family import Family
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Reply, Trial
from mpsrepro.probe.protocol.tasks import AboutItem, BatchEnded, InProgress, Phase
from mpsrepro.session.session import Session, Untestable

NO_LIMIT = 24 * 3600.0
"""The time limit of a batch's trial, whose items are limited one by one."""

Item = TypeVar("Item")


class Died(NamedTuple):
    """How a process ended in the middle of an item."""

    outcome: Outcome
    phase: Phase
    op: str | None
    files: dict[str, bytes]


class Batch(ABC, Generic[Item]):
    """Items that may share a process, and what becomes of their results."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.waiting = items

    @abstractmethod
    def trial(self) -> Trial:
        """For the items that are waiting."""

    @abstractmethod
    def finished(self, item: Item, events: list[AboutItem]) -> None:
        """An item came to its end, and these events were sent about it."""

    @abstractmethod
    def died(self, item: Item, death: Died) -> None:
        """An item ended its process. It is not tried again."""

    def stuck(self, outcome: Outcome) -> None:
        """A process got through no item. Unless this raises, another is started."""
        raise Untestable(outcome)

    def replied(self, reply: Reply) -> None:
        """A process ended, and its items have been taken. This may drop some that are waiting."""


B = TypeVar("B", bound=Batch[Any])


def run_batches(session: Session, batches: Iterable[B]) -> Iterator[B]:
    """Yields each batch when it is done. Several run at once, and they are read only as there is room."""
    upcoming = iter(batches)
    running: list[B] = []
    while running := running + list(islice(upcoming, 2 * session.runner.jobs - len(running))):
        for batch, reply in zip(running, session.submit([batch.trial() for batch in running]), strict=True):
            _take(batch, reply)
            if not batch.waiting:
                yield batch
        running = [batch for batch in running if batch.waiting]


def _take(batch: Batch[Item], reply: Reply) -> None:
    ended, last = reply.first(BatchEnded), reply.first(InProgress)
    done = ended.done if ended else last.index if last else 0
    about: defaultdict[int, list[AboutItem]] = defaultdict(list)
    for event in reply.all(AboutItem):
        about[event.index].append(event)
    for index in range(done):
        batch.finished(batch.waiting[index], about[index])
    if last and not ended and reply.outcome.failed:
        batch.died(batch.waiting[done], Died(_as_a_hang(reply.outcome), last.phase, last.op, reply.files))
        done += 1
    batch.waiting = () if ended and ended.is_complete else batch.waiting[done:]
    if done or ended:
        batch.replied(reply)
    else:
        batch.stuck(reply.outcome)


def _as_a_hang(outcome: Outcome) -> Outcome:
    """The probe ends an item that passes its limit with SIGALRM."""
    if outcome.signal != "SIGALRM":
        return outcome
    return structs.replace(
        outcome, verdict="timeout", family=Family.TIMEOUT, signature="timeout", signal=None
    )
