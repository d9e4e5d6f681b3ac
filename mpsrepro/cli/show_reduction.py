"""A reduction: the script on standard output, and what is known of it on standard error."""

from collections.abc import Sequence
from pathlib import Path

import click
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table

from mpsrepro.cli.output import err, out, plain
from mpsrepro.cli.show_outcome import summary_line, verdict_text
from mpsrepro.inert import inert
from mpsrepro.reduce.result import Reduction

_LONGEST_CAUSE = 300


def show_reduction(reduction: Reduction, saved: Sequence[Path]) -> None:
    if out.is_terminal:
        highlighted = Syntax("", "python", theme="ansi_dark").highlight(inert(reduction.script))
        out.print(highlighted, soft_wrap=True)
    else:
        click.echo(reduction.script, nl=False, color=True)  # byte for byte: it is a program
    outcome = reduction.outcome
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    facts.add_row(verdict_text(outcome), plain(summary_line(outcome)[:_LONGEST_CAUSE]))
    facts.add_row("on", plain(f"torch {outcome.build.version}, {outcome.device}"))
    if reduction.summary:
        facts.add_row("it", plain(reduction.summary, "bold"))
    for note in reduction.notes:
        facts.add_row("note", plain(note))
    for path in saved:
        facts.add_row("wrote", plain(str(path)))
    err.print(Padding(facts, (0, 0, 0, 2), expand=False))
