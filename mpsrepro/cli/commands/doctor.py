import click
from msgspec import to_builtins
from rich.table import Table
from rich.text import Text

from mpsrepro.cli.options import trial_options
from mpsrepro.cli.render.output import out, plain, print_json
from mpsrepro.cli.session import Session
from mpsrepro.common.progress import Activity
from mpsrepro.run.doctor import Checkup, check_up


@click.command()
@click.option("--torch", "spec", metavar="BUILD", help="The build to examine.")
@trial_options
def command(session: Session, spec: str | None) -> int:
    """Show the chip, the OS and the devices, and find out what the sandbox blocks by trying.

    Exits with 1 if a device is broken, or if the sandbox lets something through.

    \b
    Examples:
      mpsrepro doctor
      mpsrepro doctor --torch nightly --allow-network
    """
    build = session.build(spec)
    with session.runner(reuse=False) as runner:
        session.progress(Activity(key="doctor", text="trying the devices and the sandbox"))
        checkup = check_up(runner, build, session.options)
    if session.as_json:
        print_json(to_builtins(checkup))
    else:
        out.print(_table(checkup))
    return 0 if checkup.is_healthy else 1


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
    if "mps" not in checkup.devices:
        table.add_row(
            "mps", Text("not here: repros that want it are skipped, unless moved by --device", "yellow")
        )
    if checkup.sandbox_problem:
        table.add_row("sandbox", plain(checkup.sandbox_problem, "red"))
    for number, (attempt, blocked) in enumerate(checkup.blocked.items()):
        state = ("blocked  ", "green") if blocked else ("ALLOWED  ", "red")
        table.add_row("" if number else "sandbox", Text.assemble(state, plain(attempt)))
    return table
