from typing import Any

import click
from msgspec import to_builtins
from rich import box
from rich.table import Table
from rich.text import Text

from mpsrepro.cli.options import json_option
from mpsrepro.cli.render.outcome import verdict_text
from mpsrepro.cli.render.output import name_of_machine, out, plain, print_json
from mpsrepro.common.errors import InputError
from mpsrepro.common.text import counted
from mpsrepro.run.baseline import read_results
from mpsrepro.run.side_by_side import Column, ReproRow, side_by_side


@click.command()
@click.argument("files", metavar="A.json B.json...", nargs=-1, required=True)
@json_option
def command(files: tuple[str, ...], as_json: bool) -> int:
    """Set results saved with `mpsrepro run --json` side by side: two Macs, say, or two days.

    It exits with 0 whether or not they differ. To fail on a change, use `mpsrepro run --baseline`.

    \b
    Examples:
      mpsrepro compare m1.json m4.json
    """
    if len(files) < 2:
        raise InputError("compare needs two files or more, each saved with `mpsrepro run --json > FILE`")
    columns, rows = side_by_side([(name, read_results(name)) for name in files])
    if as_json:
        print_json({"columns": to_builtins(columns), "repros": list(map(_row_json, rows))})
    else:
        _show(columns, rows)
    return 0


def _row_json(row: ReproRow) -> dict[str, Any]:
    return {
        "repro": row.repro,
        "verdicts": [cell and cell.verdict for cell in row.cells],
        "signatures": [cell and cell.signature for cell in row.cells],
        "differs": row.differs,
    }


def _show(columns: list[Column], rows: list[ReproRow]) -> None:
    for number, column in enumerate(columns, 1):
        torch = f"torch {column.build.version}" if column.build.version else None
        facts = ", ".join(filter(None, [name_of_machine(column.machine), torch]))
        out.print(
            Text.assemble(plain(f"{number}  {column.file}", "bold"), "  ", plain(facts)), soft_wrap=True
        )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("repro", *(f"{n}  {column.file}" for n, column in enumerate(columns, 1)), ""):
        table.add_column(plain(heading), overflow="fold")
    for row in sorted(rows, key=lambda row: not row.differs):
        table.add_row(plain(row.repro), *_cells(row), Text("differs" if row.differs else "", "bold"))
    out.line()
    out.print(table)
    out.line()
    comparable = sum(len(row.tested) > 1 for row in rows)
    differing = sum(row.differs for row in rows)
    rest = f"; {len(rows) - comparable:,} not tested on both sides" if comparable < len(rows) else ""
    out.print(f"verdicts differ for {differing:,} of {counted(comparable, 'repro')}{rest}")


def _cells(row: ReproRow) -> list[Text]:
    name_devices = len({cell.device for cell in row.tested}) > 1
    return [
        verdict_text(cell) + plain(f" on {cell.device}" if name_devices and cell.device else "", "dim")
        if cell
        else Text("-", "dim")
        for cell in row.cells
    ]
