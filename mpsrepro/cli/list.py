import re

import click
from msgspec import structs
from rich.table import Column, Table

from mpsrepro.cli.output import counted, out, plain, print_json
from mpsrepro.snippets.catalogue import catalogue

_PYTORCH_THREAD = re.compile(r"https://github\.com/pytorch/pytorch/(?:issues|pull)/")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool) -> None:
    """Show the catalogue of known bugs. Every command takes one of these names as its TARGET."""
    repros = catalogue()
    if as_json:
        print_json({"repros": [{"name": r.name, "path": r.path, **structs.asdict(r.header)} for r in repros]})
        return
    name, expect, upstream = (Column(title, no_wrap=True) for title in ("name", "expect", "upstream"))
    table = Table(name, expect, upstream, "title", box=None, pad_edge=False, header_style="dim")
    for repro in repros:
        header = repro.header
        thread = _PYTORCH_THREAD.sub("#", header.upstream or "")
        table.add_row(
            plain(repro.name, "bold"), *map(plain, (header.expect or "", thread, header.title or ""))
        )
    out.print(table)
    out.print(f"\n{counted(len(repros), 'repro')}. `mpsrepro run` runs them all, `mpsrepro run NAME` one.")
