"""`mpsrepro builds`."""

from datetime import datetime
from itertools import groupby

import click
from packaging.version import Version
from rich.text import Text

from mpsrepro.builds.available import available_builds
from mpsrepro.cli.options import index_options, json_option
from mpsrepro.cli.render.output import err, out, plain, print_json
from mpsrepro.data.build import Build, Origin, Sources

_PLURALS: dict[Origin, str] = {"release": "releases", "nightly": "nightlies"}
_INDENT = 11

EXAMPLES = """\b
Examples:
  mpsrepro builds
  mpsrepro builds --nightlies --since 2026-01-01   older nightlies too
"""


@click.command(epilog=EXAMPLES)
@click.option("--releases", is_flag=True, help="Only releases.")
@click.option("--nightlies", is_flag=True, help="Only nightlies.")
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d", "%Y%m%d"]),
    metavar="DATE",
    help="Nightlies from this day on, also those that the index no longer lists.",
)
@index_options
@click.option("--offline", is_flag=True, help="Show what the indexes listed when they were last asked.")
@json_option
def command(
    releases: bool,
    nightlies: bool,
    since: datetime | None,
    index_url: str | None,
    nightly_url: str | None,
    channel: str | None,
    offline: bool,
    as_json: bool,
) -> None:
    """Show the builds of torch that can be had on this machine, for --torch, --good and --bad."""
    sources = Sources(index_url=index_url, nightly_url=nightly_url, channel=channel, offline=offline)
    found, problems, stored = available_builds(
        sources, releases=releases, nightlies=nightlies, since=since.date() if since else None
    )
    if as_json:
        lists = {name: _as_json(found.get(origin), stored) for origin, name in _PLURALS.items()}
        print_json({**lists, "problems": problems})
        return
    for origin, builds in found.items():
        _show(_PLURALS[origin], builds, stored)
    if stored:
        out.print("* is in the store", style="dim")
    for problem in problems:
        err.print(plain(problem, "yellow"))


def _as_json(builds: list[Build] | None, stored: set[Build]) -> list[dict[str, object]] | None:
    if builds is None:
        return None
    return [{"name": b.label, "version": b.version, "stored": b in stored} for b in builds]


def _show(title: str, builds: list[Build], stored: set[Build]) -> None:
    """A paragraph for each major release, or each series of nightlies."""
    out.print(Text.assemble((title.capitalize(), "bold"), f" ({len(builds)})"))
    for heading, group in groupby(builds, key=_heading):
        names = [Text(f"{b.label}*", "green") if b in stored else Text(b.label) for b in group]
        for number, line in enumerate(Text("  ").join(names).wrap(out, max(out.width - _INDENT - 2, 12))):
            line.rstrip()
            out.print(Text.assemble(("  " + ("" if number else heading).ljust(_INDENT), "dim"), line))


def _heading(build: Build) -> str:
    version = Version(build.version or "")
    return f"{version.base_version}.dev" if version.is_devrelease else f"{version.major}.x"
