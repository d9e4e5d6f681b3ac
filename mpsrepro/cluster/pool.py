"""The workers of one kind of machine, as a `Runner`."""

import os
import secrets
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from typing import NamedTuple

from distributed import Future, KilledWorker
from msgspec.structs import replace

from mpsrepro.builds.spec import DEFAULT_BUILD
from mpsrepro.cluster import tasks
from mpsrepro.cluster.connection import Connection
from mpsrepro.cluster.job import Job, decode, encode
from mpsrepro.cluster.member import Card, resource
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Machine, Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.trial.process.variables import settings_in
from mpsrepro.trial.runner import skipped

_TRIALS_PER_WORKER = 4
"""In flight, so that one slow trial at the head of the line leaves no worker idle."""
_CHECK_SECONDS = 2


class _Flight(NamedTuple):
    trial: Trial
    member: str | None
    """The one worker that may take it, if not any of the kind."""
    future: "Future[bytes]"


class Pool:
    def __init__(self, connection: Connection, machine: Machine, name: str, only: Card | None = None) -> None:
        self.machine = machine
        self.name = name
        self.only = only
        self._connection = connection
        cards = connection.wait_for(self._is_member, name).values()
        self.size = len(cards)
        self.platforms = next(iter(cards)).platforms
        # Workers of one kind may have different torches installed, and one command must not mix them.
        self._torch = Counter(sorted((card.torch for card in cards), key=str)).most_common(1)[0][0]
        self._installed: dict[tuple[Build, tuple[str, ...]], str] = {}
        self._builders: dict[Build, str] = {}

    def __call__(self, trials: Iterable[Trial]) -> Iterator[Outcome]:
        upcoming = iter(trials)
        flying: deque[_Flight] = deque()
        try:
            while True:
                for trial in islice(upcoming, max(0, self.size * _TRIALS_PER_WORKER - len(flying))):
                    flying.append(self._submit(trial))
                if not flying:
                    return
                while (outcome := self._wait(flying[0])) is None:
                    flying[0].future.release()
                    flying[0] = self._submit(flying[0].trial)
                flying.popleft().future.release()
                yield outcome
        finally:
            for flight in flying:
                flight.future.release()

    def one_worker(self) -> "Pool":
        """The same one each time, so that a search can go on with what the journal holds."""
        cards = self._connection.wait_for(self._is_member, self.name).values()
        card = min(cards, key=lambda card: (card.host, card.member))
        return Pool(self._connection, self.machine, f"the worker on {card.host}", only=card)

    def installed_identity(self, trial: Trial) -> str:
        """What an installed build is on the workers. The controller's build of that name is another."""
        key = (trial.build, trial.requirements)
        if key not in self._installed:
            question = encode(replace(trial, payload={}))
            workers = list(self._workers_for(trial))
            answers = self._connection.client.run(
                tasks.identify, question, workers=workers, on_error="ignore"
            )
            self._installed[key] = " ".join(sorted(set(answers.values()))) or secrets.token_hex(8)
        return self._installed[key]

    def _submit(self, trial: Trial) -> _Flight:
        connection = self._connection
        trial = _with_our_switches(trial)
        job = Job(trial=trial, parcels=connection.packer.parcels_for(trial), session=connection.session)
        member = self.only.member if self.only else self._builder_of(trial)
        needs: list[Machine | str | None] = [member or self.machine]
        if trial.build == DEFAULT_BUILD:
            needs.append(self._torch)
        if connection.client.status != "running":
            raise connection.lost()
        future: Future[bytes] = connection.client.submit(
            tasks.run_job,
            encode(job),
            key=f"trial-{secrets.token_hex(16)}",
            resources=dict.fromkeys(map(resource, needs), 1),
        )
        return _Flight(trial, member, future)

    def _builder_of(self, trial: Trial) -> str | None:
        """A commit takes an hour to build, so its runs stay with one worker. A sweep is still shared out."""
        if trial.build.origin != "source" or trial.kind != "run":
            return None
        members = [card.member for card in self._workers_for(trial).values()]
        if self._builders.get(trial.build) not in members:
            turns = {member: turn for turn, member in enumerate(self._builders.values())}
            self._builders[trial.build] = min(members, key=lambda member: turns.get(member, -1))
        return self._builders[trial.build]

    def _wait(self, flight: _Flight) -> Outcome | None:
        """None if the one worker that may take it is gone. Other trials dask moves by itself."""
        trial, member, future = flight
        while True:
            try:
                return decode(future.result(_CHECK_SECONDS), Outcome)
            except TimeoutError:
                cards = self._workers_for(trial).values()
                self.size = len(cards)
                if member and all(card.member != member for card in cards):
                    return None
            except KilledWorker:
                reason = "each worker that took this trial was lost, so it was not tried again"
                return skipped(trial, self.machine, "cluster", reason)
            except (CancelledError, OSError) as error:
                raise self._connection.lost() from error

    def _workers_for(self, trial: Trial) -> dict[str, Card]:
        def suits(card: Card) -> bool:
            return self._is_member(card) and (trial.build != DEFAULT_BUILD or card.torch == self._torch)

        return self._connection.wait_for(suits, self.name)

    def _is_member(self, card: Card) -> bool:
        return card.machine == self.machine and self.only in (None, card)


def _with_our_switches(trial: Trial) -> Trial:
    """`PYTORCH_ENABLE_MPS_FALLBACK=1 mpsrepro ...` means the same with a cluster as without."""
    switches = {name: value for name, value in settings_in(os.environ).items() if name.startswith("PYTORCH_")}
    return replace(trial, options=replace(trial.options, env=switches | trial.options.env))
