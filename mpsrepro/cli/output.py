"""The two consoles, and the ways to put text on them."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from mpsrepro.cli.trimming import TrimLines
from mpsrepro.errors import InputError
from mpsrepro.inert import inert

SCHEMA = 1

# Without markup and emoji codes, so that no string can ever be more than text.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)
out.push_render_hook(TrimLines())
err.push_render_hook(TrimLines())


def plain(text: str, style: str = "") -> Text:
    """Text that came from a repro, a report or a build."""
    return Text(inert(text), style)


def print_json(fields: Mapping[str, Any]) -> None:
    json.dump({"schema": SCHEMA, **fields}, sys.stdout, indent=2)
    sys.stdout.write("\n")


def print_command(command: str, label: str = "", console: Console = out) -> None:
    """Never folded, so that it can be copied."""
    console.print(
        Text.assemble("  ", (f"{label}: " if label else "", "dim"), plain(command, "cyan")), soft_wrap=True
    )


def check_writable(path: Path) -> None:
    """Before the work, so that a bad path does not cost its result."""
    existed = path.exists()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    if not existed:
        path.unlink()
