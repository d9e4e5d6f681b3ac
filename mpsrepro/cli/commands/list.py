"""Written without rich, whose import would take longer than all the rest."""

import json
import re
import shutil
import sys

import click
from msgspec import structs

from mpsrepro import JSON_SCHEMA
from mpsrepro.cli.options import json_option
from mpsrepro.data.repro import Repro
from mpsrepro.targets.catalogue import catalogue

_PYTORCH_THREAD = re.compile(r"https://github\.com/pytorch/pytorch/(?:issues|pull)/")
_HEADINGS = ("name", "expect", "upstream", "title")


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show the catalogue of known bugs. Every command takes one of these names as its TARGET.

    \b
    Examples:
      mpsrepro list
      mpsrepro list --json
    """
    repros = catalogue()
    if as_json:
        entries = [{"name": r.name, "path": r.path, **structs.asdict(r.header)} for r in repros]
        click.echo(json.dumps({"schema": JSON_SCHEMA, "repros": entries}, indent=2))
        return
    rows = [_HEADINGS, *map(_row, repros)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    fits = not sys.stdout.isatty() or sum(widths) + 2 * len(widths) <= shutil.get_terminal_size().columns
    for row in rows:
        cells = row if fits else row[:-1]
        click.secho("  ".join(map(str.ljust, cells, widths)).rstrip(), dim=row is _HEADINGS)
        if not fits and row is not _HEADINGS:
            click.secho(f"  {row[-1]}", dim=True)
    click.echo(f"\n`mpsrepro run` runs all {len(repros)}, and `mpsrepro run NAME` one.")


def _row(repro: Repro) -> tuple[str, str, str, str]:
    header = repro.header
    return (
        repro.name,
        header.expect or "",
        _PYTORCH_THREAD.sub("#", header.upstream or ""),
        header.title or "",
    )
