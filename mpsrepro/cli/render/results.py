"""What `run` shows: each failure, then a table of repros against builds and kinds of machine."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import to_builtins
from rich import box
from rich.table import Table
from rich.text import Text

from mpsrepro.cli.render.outcome import diagnosis_facts, render_outcome, summary_line, verdict_text
from mpsrepro.cli.render.output import out, plain, print_command
from mpsrepro.cli.show_machine import machine_name
from mpsrepro.common.text import counted
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.diagnosis.result import Diagnosis

_MOST_SKIP_REASONS = 20


class Result(NamedTuple):
    repro: Repro
    build: Build
    outcome: Outcome
    diagnosis: Diagnosis | None = None

    def to_json(self) -> dict[str, Any]:
        return self.outcome.to_json() | {"diagnosis": to_builtins(self.diagnosis)}


def show_results(
    results: Sequence[Result],
    alarming: Sequence[Outcome],
    next_command: Callable[[Result], str],
    shown_live: bool,
) -> None:
    """Of several results, only the failures in `alarming` are shown in full."""
    alone, in_full = len(results) == 1, {id(outcome) for outcome in alarming if outcome.failed}
    several_machines = len({result.outcome.machine for result in results}) > 1
    for result in results:
        if alone or id(result.outcome) in in_full:
            if several_machines:
                out.print(plain(f"on {machine_name(result.outcome.machine)}", "dim"), soft_wrap=True)
            more = diagnosis_facts(result.diagnosis) if result.diagnosis else ()
            out.print(
                render_outcome(result.outcome, result.repro, more=more, with_output=alone and not shown_live)
            )
            if result.outcome.failed:
                print_command(next_command(result), label="next")
            if not alone:
                out.line()
    if len(results) > 1:
        out.print(_table(results, several_machines))
        _show_remarks(results)
        out.print(_totals([result.outcome for result in results]))


def _heading(result: Result, several_machines: bool, several_builds: bool) -> str:
    if not several_machines:
        return result.build.label
    machine = machine_name(result.outcome.machine)
    return f"{machine}\n{result.build.label}" if several_builds else machine


def _table(results: Sequence[Result], several_machines: bool) -> Table:
    several_builds = len({result.build.label for result in results}) > 1
    headings = [_heading(result, several_machines, several_builds) for result in results]
    columns = list(dict.fromkeys(headings))
    rows: dict[str, dict[str, Outcome]] = {}
    for result, heading in zip(results, headings, strict=True):
        rows.setdefault(result.repro.name, {})[heading] = result.outcome
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=len(columns) == 1)
    table.add_column("repro", overflow="fold", max_width=max(out.width // 2, 20))
    for column in columns:
        table.add_column(plain(column if len(columns) > 1 else "verdict"), overflow="fold")
    if len(columns) == 1:
        table.add_column("", no_wrap=True, ratio=1)
    for name, cells in rows.items():
        verdicts = [verdict_text(cells[column]) if column in cells else Text() for column in columns]
        detail = [plain(summary_line(cells[columns[0]]), "dim")] if len(columns) == 1 else []
        table.add_row(plain(name), *verdicts, *detail)
    return table


def _show_remarks(results: Sequence[Result]) -> None:
    """Reasons for skips in full, since they name the flag that helps; each only once."""
    skipped: dict[str, list[str]] = {}
    for result in results:
        if result.outcome.verdict == "skip":
            skipped.setdefault(result.outcome.message or "", []).append(result.repro.name)
    out.line()
    for reason, names in list(skipped.items())[:_MOST_SKIP_REASONS]:
        which = names[0] if len(names) == 1 else counted(len(names), "run")
        out.print(Text.assemble(("skip  ", "yellow"), plain(f"{which}: {reason}")), soft_wrap=True)


def _totals(outcomes: Sequence[Outcome]) -> Text:
    counts = Counter(outcome.verdict for outcome in outcomes)
    examples = {outcome.verdict: outcome for outcome in outcomes}
    parts = [
        Text(f"{count} {verdict}", verdict_text(examples[verdict]).style)
        for verdict, count in counts.most_common()
    ]
    versions = {outcome.build.version for outcome in outcomes if outcome.build.version}
    return Text(", ").join(parts) + plain(f" on torch {versions.pop()}" if len(versions) == 1 else "", "dim")
