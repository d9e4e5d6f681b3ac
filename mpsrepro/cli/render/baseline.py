"""What has changed since a baseline, for people and as JSON."""

from typing import Any

from msgspec import to_builtins
from rich.console import Console
from rich.text import Text

from mpsrepro.cli.render.output import plain
from mpsrepro.cli.show_machine import machine_name
from mpsrepro.data.outcome import Outcome
from mpsrepro.run.baseline import BaselineComparison, Status, VerdictChange

_NAMED: dict[Status, tuple[str, str]] = {
    "broken": ("newly broken", "bold red"),
    "fixed": ("newly fixed", "green"),
    "untested": ("not tested", "yellow"),
}


def show_comparison(comparison: BaselineComparison, baseline: str, console: Console) -> None:
    several_machines = len({change.now.machine for change in comparison.changes}) > 1
    console.line()
    for status, (label, style) in _NAMED.items():
        for change in comparison.having(status):
            if status != "untested" or (change.before and change.before.verdict != "skip"):
                line = plain(_describe(change, several_machines))
                console.print(Text.assemble((f"{label:<14}", style), line), soft_wrap=True)
    counts = [f"{len(comparison.having(status))} {_NAMED[status][0]}" for status in ("broken", "fixed")]
    counts.append(f"{len(comparison.having('known'))} failing as before")
    if comparison.missing:
        counts.append(f"{len(comparison.missing)} not run")
    console.print(plain(f"since {baseline}: {', '.join(counts)}"), soft_wrap=True)


def comparison_json(comparison: BaselineComparison) -> dict[str, Any]:
    statuses: tuple[Status, ...] = ("broken", "fixed", "known", "untested")
    changes: dict[str, Any] = {
        status: list(map(_change_json, comparison.having(status))) for status in statuses
    }
    return {**changes, "missing": comparison.missing}


def _change_json(change: VerdictChange) -> dict[str, Any]:
    return {
        "repro": change.now.repro,
        "before": change.before and change.before.verdict,
        "verdict": change.now.verdict,
        "build": to_builtins(change.now.build),
        "machine": to_builtins(change.now.machine),
    }


def _describe(change: VerdictChange, several_machines: bool) -> str:
    now, before = change.now, change.before
    where = f" [{machine_name(now.machine)}]" if several_machines else ""
    if before is None:
        return f"{now.repro}{where}: {_on_build(now)}, and not in the baseline for {now.device}"
    moved = before.machine and now.machine and before.machine != now.machine
    elsewhere = f" [{machine_name(before.machine)}]" if moved else ""
    return f"{now.repro}{where}: {_on_build(now)}, was {_on_build(before)}{elsewhere}"


def _on_build(outcome: Outcome) -> str:
    return f"{outcome.verdict} on {outcome.build.version}" if outcome.build.version else outcome.verdict
