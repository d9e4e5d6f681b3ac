"""`mpsrepro cache`."""

from datetime import datetime

import click
import msgspec
from rich.table import Table

from mpsrepro.builds.store import inventory
from mpsrepro.builds.store.inventory import Item
from mpsrepro.builds.store.pruning import CAP_VARIABLE, size_cap, store_size
from mpsrepro.cli.options import json_option
from mpsrepro.cli.render.output import err, out, plain, print_json
from mpsrepro.common.home import home_folder
from mpsrepro.common.text import counted, format_size, parse_size

EXAMPLES = """\b
Examples:
  mpsrepro cache                       show what is stored
  mpsrepro cache remove 2.4.1          remove one build
  mpsrepro cache prune --max-size 5G   keep the most recently used
"""


@click.group(invoke_without_command=True, epilog=EXAMPLES)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show or prune the stored builds. What a running command uses is never removed."""
    context.obj = as_json
    if context.invoked_subcommand is None:
        context.invoke(show)


@command.command("list")
@json_option
@click.pass_obj
def show(group_json: bool, as_json: bool) -> None:
    """Show what is stored, the most recently used first."""
    items = inventory.items()
    if as_json or group_json:
        print_json({**_totals(), "entries": msgspec.to_builtins(items)})
        return
    if items:
        out.print(_table(items))
    out.print(plain(f"{_summary()} in {home_folder()} (set {CAP_VARIABLE} for another cap)"), soft_wrap=True)


@command.command()
@click.option("--max-size", metavar="SIZE", help="Prune to this size, such as 5G.  [default: the cap]")
@click.option("--all", "everything", is_flag=True, help="Remove all builds, packages and source checkouts.")
@json_option
@click.pass_obj
def prune(group_json: bool, max_size: str | None, everything: bool, as_json: bool) -> None:
    """Remove the least recently used builds until the store fits."""
    if everything and max_size:
        raise click.UsageError("--all and --max-size exclude each other")
    before = inventory.items()
    with err.status("pruning"):
        if everything:
            inventory.remove_all()
        else:
            inventory.prune_to(size_cap() if max_size is None else parse_size(max_size))
    _report(before, as_json or group_json)


@command.command()
@click.argument("names", metavar="BUILD...", nargs=-1, required=True)
@json_option
@click.pass_obj
def remove(group_json: bool, names: tuple[str, ...], as_json: bool) -> None:
    """Remove these, each named by its version, date or id."""
    before = inventory.items()
    with err.status("removing"):
        inventory.remove_named(names)
    _report(before, as_json or group_json)


def _report(before: list[Item], as_json: bool) -> None:
    left = inventory.items()
    removed = [item for item in before if item.id not in {kept.id for kept in left}]
    if as_json:
        print_json(
            {**_totals(), "removed": msgspec.to_builtins(removed), "entries": msgspec.to_builtins(left)}
        )
        return
    for name in dict.fromkeys("extra packages" if item.kind == "packages" else item.name for item in removed):
        out.print(plain(f"removed {name}"))
    in_use = sum(item.in_use for item in left if item.kind == "torch")
    out.print(_summary() + (f"; {counted(in_use, 'build')} in use" if in_use else ""))


def _totals() -> dict[str, object]:
    return {"home": str(home_folder()), "size": store_size(), "cap": size_cap()}


def _summary() -> str:
    return f"The store holds {format_size(store_size())} of at most {format_size(size_cap())}"


def _table(items: list[Item]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("Stored", overflow="fold")
    table.add_column("Python")
    table.add_column("Size", justify="right")
    table.add_column("Last used", no_wrap=True)
    for item in _with_packages_as_one(items):
        used = "in use" if item.in_use else f"{datetime.fromisoformat(item.last_used):%Y-%m-%d %H:%M}"
        name = item.name if item.kind in ("torch", "packages") else f"{item.id}: {item.name}"
        table.add_row(plain(name), item.python, format_size(item.size), used)
    return table


def _with_packages_as_one(items: list[Item]) -> list[Item]:
    """Each build has its own folders of extra packages, which mostly hold the same files."""
    packages = [item for item in items if item.kind == "packages"]
    if not packages:
        return items
    together = msgspec.structs.replace(packages[0], name="extra packages", size=inventory.size_of_packages())
    return [*(item for item in items if item.kind != "packages"), together]
