"""Repeated runs as one outcome."""

from collections import Counter
from collections.abc import Iterable

from msgspec import structs

from mpsrepro.data.outcome import Outcome


def tally(outcomes: Iterable[Outcome]) -> Outcome:
    """The commonest failure if there is any, else a pass, else a skip. Skipped runs are not counted."""
    firsts: dict[tuple[str, str | None], Outcome] = {}
    counts: Counter[tuple[str, str | None]] = Counter()
    for outcome in outcomes:
        kind = outcome.verdict, outcome.signature
        firsts.setdefault(kind, outcome)
        counts[kind] += 1
    ranked = sorted(counts, key=lambda kind: (not firsts[kind].failed, kind[0] == "skip", -counts[kind]))
    chosen = firsts[ranked[0]]
    others = [
        f"{counts[kind]} of the runs gave {kind[0]}: {kind[1] or firsts[kind].message}"
        for kind in ranked[1:]
        if kind[0] != "pass"
    ]
    tested = sum(count for kind, count in counts.items() if kind[0] != "skip")
    return structs.replace(
        chosen,
        runs=tested or counts.total(),
        failures=sum(count for kind, count in counts.items() if firsts[kind].failed),
        notes=(*chosen.notes, *others),
    )
