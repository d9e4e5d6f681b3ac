"""Every outcome, kept in SQLite, so that an interrupted command goes on where it stopped."""

import json
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct, structs

from mpsrepro.common.errors import InputError
from mpsrepro.common.home import home_folder
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Runner, Trial
from mpsrepro.session.journal_keys import repro_fingerprint, trial_fingerprint

FORMAT = 1
SIZE_LIMIT = 1 << 30
_LARGEST_ENTRY = SIZE_LIMIT // 4
_MOST_WAITING = 1024
_SIGNALS_FROM_OUTSIDE = ("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL")
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS entries (key TEXT UNIQUE, repro TEXT, kind TEXT, reusable INT, body TEXT);
    CREATE INDEX IF NOT EXISTS by_repro ON entries (repro, kind);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""

T = TypeVar("T")


class Recorded(Struct, frozen=True, kw_only=True):
    build: Build
    options: Options
    """Without the values of `env`, which may be secrets."""
    outcome: Outcome


class _Waiting(NamedTuple):
    trial: Trial
    repro: str
    key: str
    known: Outcome | None


class Journal:
    """`identify(trial)` names the build and the machine that a trial would run on."""

    def __init__(self, identify: Callable[[Trial], str]) -> None:
        self._identify = identify

    def recording(self, runner: Runner, *, reuse: bool) -> Runner:
        return partial(self._run, runner, reuse)

    def outcomes(self, repro: Repro) -> list[Recorded]:
        """Each recorded `run` of the repro, on any build and with any options, oldest first."""
        with _opened() as entries:
            return entries.read(Recorded, "repro = ? AND kind = 'run'", repro_fingerprint(repro))

    def save_result(self, command: str, repro: Repro, device: str | None, result: object) -> None:
        """Keep a command's answer: JSON or a Struct. `device` is `Options.device`."""
        with _opened() as entries:
            entries.write(_result_key(command, repro, device), None, None, True, result)

    def last_result(self, command: str, repro: Repro, device: str | None, as_type: type[T]) -> T | None:
        with _opened() as entries:
            return next(iter(entries.read(as_type, "key = ?", _result_key(command, repro, device))), None)

    def _run(self, runner: Runner, reuse: bool, trials: Iterable[Trial]) -> Iterator[Outcome]:
        with _opened() as entries:
            upcoming = self._look_up(trials, entries, reuse)
            for first in upcoming:
                if first.known:
                    yield first.known
                else:
                    yield from _run_in_order(runner, chain([first], upcoming), entries)

    def _look_up(self, trials: Iterable[Trial], entries: "_Entries", reuse: bool) -> Iterator[_Waiting]:
        last, repro = None, ""
        for trial in trials:
            if trial.repro is not last:
                last, repro = trial.repro, repro_fingerprint(trial.repro)
            key = trial_fingerprint(trial, repro, self._identify(trial))
            found = entries.read(Recorded, "key = ? AND reusable", key) if reuse else []
            known = structs.replace(found[0].outcome, repro=trial.repro.name) if found else None
            yield _Waiting(trial, repro, key, known)


def _run_in_order(runner: Runner, upcoming: Iterator[_Waiting], entries: "_Entries") -> Iterator[Outcome]:
    """Ends early when many known outcomes wait behind a running trial, so that memory stays level."""
    waiting: deque[_Waiting] = deque()

    def unknown_trials() -> Iterator[Trial]:
        for item in upcoming:
            waiting.append(item)
            if item.known is None:
                yield item.trial
            elif len(waiting) >= _MOST_WAITING:
                return

    def known_in_front() -> Iterator[Outcome]:
        while waiting and (known := waiting[0].known):
            waiting.popleft()
            yield known

    for outcome in runner(unknown_trials()):
        yield from known_in_front()
        trial, repro, key, _ = waiting.popleft()
        if trial.options.trust and trial.kind == "run":
            repro = repro_fingerprint(trial.repro)  # It may have written files that it names.
        options = structs.replace(trial.options, env=dict.fromkeys(trial.options.env, ""))
        recorded = Recorded(build=trial.build, options=options, outcome=outcome)
        entries.write(key, repro, trial.kind, _is_reusable(outcome), recorded)
        yield outcome
    yield from known_in_front()


def _is_reusable(outcome: Outcome) -> bool:
    """False for what says more about the moment than about the build."""
    if outcome.verdict == "skip" or outcome.family == "interrupted":
        return False
    return not (outcome.verdict == "crash" and outcome.signal in _SIGNALS_FROM_OUTSIDE)


def _result_key(command: str, repro: Repro, device: str | None) -> str:
    return f"{command} {device} {repro_fingerprint(repro)}"


class _Entries:
    """The one table. A runner may ask for its next trial from any thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def read(self, as_type: type[T], condition: str, value: str) -> list[T]:
        with self._lock:
            query = f"SELECT body FROM entries WHERE {condition} ORDER BY rowid"
            rows = self._connection.execute(query, [value]).fetchall()
        try:
            return [msgspec.convert(json.loads(body), as_type) for (body,) in rows]
        except ValueError as error:
            raise sqlite3.DataError(f"an entry is damaged: {error}") from error

    def write(self, key: str, repro: str | None, kind: str | None, reusable: bool, value: object) -> None:
        # The standard encoder, since events may hold NaN and output may hold lone surrogates.
        body = json.dumps(msgspec.to_builtins(value))
        if len(body) > _LARGEST_ENTRY:
            return
        with self._lock:
            self._make_room(len(body))
            row = (key, repro, kind, reusable, body)
            self._connection.execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", row)

    def _make_room(self, size: int) -> None:
        used = """SELECT (page_count - freelist_count) * page_size
                  FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        oldest = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY rowid LIMIT 16)"
        while self._connection.execute(used).fetchone()[0] + size > SIZE_LIMIT:
            if not self._connection.execute(oldest).rowcount:
                return


@contextmanager
def _opened() -> Iterator[_Entries]:
    path = home_folder() / "journal.sqlite"
    try:
        with closing(sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)) as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise InputError(
                    f"{path} has format {found}, from a newer mpsrepro: upgrade, or move it aside"
                )
            connection.executescript("PRAGMA synchronous = NORMAL;" + ("" if found else _SCHEMA))
            yield _Entries(connection)
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot use the journal {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"the journal {path} is damaged ({error}): move it aside to start anew") from error
