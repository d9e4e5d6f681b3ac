from typing import Any

import click
from rich.table import Table
from rich.text import Text

from mpsrepro import api
from mpsrepro.cli.options import trial_options
from mpsrepro.cli.render.output import out, plain, print_json
from mpsrepro.cli.render.progress import LiveProgress
from mpsrepro.probe import system
from mpsrepro.run.doctor import NOT_TRIED, Checkup, Use


@click.command()
@click.option("--torch", metavar="BUILD", help="The build to examine.")
@trial_options
def command(as_json: bool, **options: Any) -> int:
    """Show the chip, the OS and the devices, and find out what the sandbox blocks by trying.

    Each device runs a convolution, a new shader and a child process, outside
    the sandbox and inside it.

    Exits with 1 if a device is broken, or if the sandbox lets something through.

    \b
    Examples:
      mpsrepro doctor
      mpsrepro doctor --torch nightly --allow-network
    """
    with LiveProgress() as progress:
        result = api.doctor(progress=progress, **options)
    if as_json:
        print_json(result.to_json())
    else:
        out.print(_table(result.checkup))
    return result.exit_status


def _table(checkup: Checkup) -> Table:
    machine = checkup.machine
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    virtual = ", virtual" if machine.virtual else ""
    table.add_row("chip", plain(f"{machine.chip or 'unknown'} ({machine.arch}{virtual})"))
    table.add_row("system", plain(f"{machine.system} {machine.os_version}, build {machine.os_build}"))
    table.add_row("torch", plain(f"{checkup.build.version} on Python {checkup.python}"))
    table.add_row("trials", f"start by {checkup.start}")
    for name, value in checkup.settings.items():
        table.add_row("setting", plain(f"{name}={value}"))
    for device, problem in checkup.devices.items():
        table.add_row(device, plain(problem, "red") if problem else Text("works", "green"))
        for use in checkup.uses:
            if use.device == device:
                table.add_row("", _use(use))
    if "mps" not in checkup.devices:
        table.add_row(
            "mps", Text("not here: repros that want it are skipped, unless moved by --device", "yellow")
        )
    if checkup.sandbox_problem:
        table.add_row("sandbox", plain(checkup.sandbox_problem, "red"))
    for number, (attempt, blocked) in enumerate(checkup.blocked.items()):
        state = ("blocked  ", "green") if blocked else ("ALLOWED  ", "red")
        table.add_row("" if number else "sandbox", Text.assemble(state, plain(attempt)))
    for number, line in enumerate(checkup.sandbox_stderr):
        table.add_row("" if number else "stderr, only inside", plain(line, "yellow"))
    if system.IS_MAC:
        nothing = "not known: the system log does not tell" if checkup.denials is None else "nothing"
        for number, access in enumerate(checkup.denials or [nothing]):
            table.add_row("" if number else "denied to devices", plain(access))
    return table


def _use(use: Use) -> Text:
    states = {None: ("works", "green"), NOT_TRIED: (NOT_TRIED, "yellow")}
    outside, inside = (states.get(problem, ("FAILS", "red")) for problem in (use.outside, use.inside))
    return Text.assemble(f"{use.use}: ", outside, " outside the sandbox, ", inside, " inside")
