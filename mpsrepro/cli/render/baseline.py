"""What has changed since a baseline, for people and as JSON."""

from rich.console import Console
from rich.text import Text

from mpsrepro.cli.render.output import name_of_machine, plain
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


def _describe(change: VerdictChange, several_machines: bool) -> str:
    now, before = change.now, change.before
    where = f" [{name_of_machine(now.machine)}]" if several_machines else ""
    if before is None:
        return f"{now.repro}{where}: {_on_build(now)}, and not in the baseline for {now.device}"
    moved = before.machine and now.machine and before.machine != now.machine
    elsewhere = f" [{name_of_machine(before.machine)}]" if moved else ""
    return f"{now.repro}{where}: {_on_build(now)}, was {_on_build(before)}{elsewhere}"


def _on_build(outcome: Outcome) -> str:
    return f"{outcome.verdict} on {outcome.build.version}" if outcome.build.version else outcome.verdict
