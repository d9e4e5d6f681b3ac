"""Whose bug it is, and the workarounds that were tried."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mpsrepro.cli.output import out, plain
from mpsrepro.diagnosis.result import HEADLINES, Diagnosis


def show_diagnosis(diagnosis: Diagnosis, console: Console = out) -> None:
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    facts.add_row(
        "whose bug", Text.assemble((HEADLINES[diagnosis.kind], "bold"), " ", plain(diagnosis.reason))
    )
    for workaround in diagnosis.workarounds:
        facts.add_row("workaround", plain(f"{workaround.advice} (tried, and it passes)"))
        if workaround.code:
            facts.add_row("", plain(workaround.code, "cyan"))
    console.print(Padding(facts, (0, 0, 0, 2), expand=False))
