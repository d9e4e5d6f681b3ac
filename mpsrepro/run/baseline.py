"""Results saved from `run --json`, and what has changed since.

Only verdicts are compared: signatures improve from release to release, and the build is meant to differ.
"""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PurePath
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mpsrepro import JSON_SCHEMA
from mpsrepro.common.errors import InputError
from mpsrepro.data.outcome import Outcome
from mpsrepro.targets.files import MEBIBYTE, read_file

_SIZE_LIMIT = 512 * MEBIBYTE
_FIELDS = ("repro", "device", "build", "verdict", "message", "signature", "machine")

Status = Literal["broken", "fixed", "known", "passing", "untested"]


class VerdictChange(Struct, frozen=True, kw_only=True):
    now: Outcome
    before: Outcome | None

    @property
    def status(self) -> Status:
        """A failure is known only if the baseline has that verdict. A skip says nothing either way."""
        if self.now.verdict == "skip":
            return "untested"
        if self.now.failed:
            return "known" if self.before and self.before.verdict == self.now.verdict else "broken"
        return "fixed" if self.before and self.before.failed else "passing"

    def to_json(self) -> dict[str, Any]:
        return {
            "repro": self.now.repro,
            "before": self.before and self.before.verdict,
            "verdict": self.now.verdict,
            "build": msgspec.to_builtins(self.now.build),
            "machine": msgspec.to_builtins(self.now.machine),
        }


class BaselineComparison(Struct, frozen=True, kw_only=True):
    changes: list[VerdictChange]
    missing: list[str]
    """Repros of the baseline that were not run this time."""

    def having(self, status: Status) -> list[VerdictChange]:
        return [change for change in self.changes if change.status == status]

    def to_json(self) -> dict[str, Any]:
        statuses: tuple[Status, ...] = ("broken", "fixed", "known", "untested")
        changes: dict[str, Any] = {
            status: [change.to_json() for change in self.having(status)] for status in statuses
        }
        return {**changes, "missing": self.missing}


def read_results(name: str) -> list[Outcome]:
    advice = "save one with `mpsrepro run --json > FILE`"
    data = read_file(Path(name), name, _SIZE_LIMIT)
    if not data.strip():
        raise InputError(f"{name} is empty (a shell empties the file that `>` names first): {advice}")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}): {advice}") from error
    match document:
        case {"schema": int(schema)} if schema > JSON_SCHEMA:
            raise InputError(f"{name} has schema {schema}, from a newer mpsrepro: upgrade to read it")
        case {"results": list(rows)}:
            return [_read_result(row, f"{name}: result {number}") for number, row in enumerate(rows, 1)]
        case {"error": str(message)}:
            raise InputError(f"{name} holds no results, since its run ended with an error: {message}")
    raise InputError(f'{name} has no list of "results": {advice}')


def _read_result(row: Any, where: str) -> Outcome:
    if isinstance(row, dict):
        row = {field: row[field] for field in _FIELDS if row.get(field) is not None}
    try:
        return msgspec.convert(row, Outcome)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{where} is not an outcome: {error}") from error


def compare_with(baseline: Sequence[Outcome], results: Sequence[Outcome]) -> BaselineComparison:
    earlier, current = _by_repro(baseline), _by_repro(results)
    names = pair_names(current, earlier, _same_place)
    changes = [
        VerdictChange(
            now=now, before=_counterpart(now, current[now.repro], earlier.get(names.get(now.repro, ""), []))
        )
        for now in results
    ]
    paired = set(names.values())
    return BaselineComparison(changes=changes, missing=[name for name in earlier if name not in paired])


def pair_names(
    ours: Collection[str], theirs: Collection[str], alike: Callable[[PurePath, PurePath], bool]
) -> dict[str, str]:
    """Their name for each of ours: the same path, or else the only one left that is `alike`."""
    by_path = {_path(name): name for name in theirs}
    pairs = {
        name: name if name in theirs else by_path[_path(name)] for name in ours if _path(name) in by_path
    }
    taken = set(pairs.values())
    left = _by_file_name([name for name in ours if name not in pairs])
    right = _by_file_name([name for name in theirs if name not in taken])
    for file_name, names in left.items():
        for name in names:
            matches = [other for other in right[file_name] if alike(_path(name), _path(other))]
            if len(matches) == 1 and sum(alike(_path(rival), _path(matches[0])) for rival in names) == 1:
                pairs[name] = matches[0]
    return pairs


def _path(name: str) -> PurePath:
    return PurePath(os.path.normpath(name).removesuffix(".py"))


def _same_place(a: PurePath, b: PurePath) -> bool:
    """One file by a longer and a shorter path, or in two checkouts."""
    shared = 2 if a.is_absolute() and b.is_absolute() else min(len(a.parts), len(b.parts))
    return a.parts[-shared:] == b.parts[-shared:]


def _by_file_name(names: list[str]) -> defaultdict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_path(name).name].append(name)
    return groups


def _by_repro(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.repro, []).append(outcome)
    return groups


def _counterpart(now: Outcome, siblings: list[Outcome], earlier: list[Outcome]) -> Outcome | None:
    """Of a repro's earlier results: on this device, then on the machine most like this, then by build."""
    earlier = [old for old in earlier if now.device == old.device or None in (now.device, old.device)]
    if not earlier:
        return None
    closest = max(earlier, key=lambda old: _likeness(now, old)).machine
    earlier = [old for old in earlier if old.machine == closest]
    siblings = [sibling for sibling in siblings if sibling.machine == now.machine]
    if same := [old for old in earlier if old.build == now.build]:
        return _in_same_position(now, [sibling for sibling in siblings if sibling.build == now.build], same)
    # Yesterday's nightly is the build that is no longer there.
    gone = [old for old in earlier if all(old.build != sibling.build for sibling in siblings)]
    arrived = [sibling for sibling in siblings if all(sibling.build != old.build for old in earlier)]
    return _in_same_position(now, arrived, gone or earlier)


def _in_same_position(now: Outcome, among: list[Outcome], earlier: list[Outcome]) -> Outcome:
    position = next(index for index, outcome in enumerate(among) if outcome is now)
    return earlier[position] if len(among) == len(earlier) else earlier[-1]


def _likeness(now: Outcome, old: Outcome) -> tuple[bool, ...]:
    """A Mac whose macOS was updated overnight is still closer to itself than to another chip."""
    fields = ("system", "chip", "virtual", "os_version", "os_build")
    return tuple(getattr(now.machine, field, None) == getattr(old.machine, field, None) for field in fields)
