import shlex
from pathlib import Path
from typing import Any

import click

from mpsrepro.cli.options import json_option, target_options
from mpsrepro.cli.render.output import err, out, plain, print_command, print_json
from mpsrepro.common.errors import InputError
from mpsrepro.common.text import counted
from mpsrepro.targets.given import Targets
from mpsrepro.targets.saving import save_repro


@click.command()
@target_options
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Where to write.  [default: the current folder]",
)
@click.option("--offline", is_flag=True, help="Fetch nothing.")
@json_option
def command(target: tuple[str, ...], folder: Path, as_json: bool, **given: Any) -> None:
    """Save each repro in a bug report as a script with a catalogue header. Nothing is run or overwritten.

    \b
    Examples:
      mpsrepro extract https://github.com/pytorch/pytorch/issues/105284 -o repros
      pbpaste | mpsrepro extract -
    """
    targets = Targets(names=target, **given)
    if not targets.given or targets.is_command or targets.module:
        raise InputError("extract needs a report: a file, a GitHub issue's URL, or - for standard input")
    repros = targets.load()
    saved = [(repro, save_repro(repro, folder)) for repro in repros if not repro.unreadable]
    skipped = [repro for repro in repros if repro.unreadable]
    if not saved:
        raise InputError("; ".join(str(repro.unreadable) for repro in skipped))
    if as_json:
        written = [{"repro": r.name, "path": str(path), "torch": r.torch_hint} for r, path in saved]
        print_json(
            {"repros": written, "skipped": [{"repro": r.name, "message": r.unreadable} for r in skipped]}
        )
        return
    for repro, path in saved:
        out.print(plain(str(path), "bold"), plain(f" from {repro.name}", "dim"), soft_wrap=True)
    for repro in skipped:
        err.print(plain(f"left out: {repro.unreadable}", "yellow"), soft_wrap=True)
    err.print(f"{counted(len(saved), 'repro')} saved.")
    print_command(shlex.join(["mpsrepro", "run", *(str(path) for _, path in saved)]), "next", err)
