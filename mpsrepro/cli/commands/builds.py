"""`mpsrepro builds`."""

from collections.abc import Callable
from datetime import date, datetime
from itertools import groupby

import click
from packaging.version import Version
from rich.text import Text

from mpsrepro.builds.errors import IndexUnreachable
from mpsrepro.builds.index import listing
from mpsrepro.builds.store.stored_torch import stored_builds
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
@click.option("--index-url", metavar="URL", help="Simple index of releases.  [default: pip's or uv's]")
@click.option("--nightly-url", metavar="URL", help="Simple index of nightlies.  [default: PyTorch's]")
@click.option("--channel", metavar="NAME", help="Take builds from PyTorch's own index: cpu, cu128...")
@click.option("--offline", is_flag=True, help="Show what the indexes listed when they were last asked.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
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
    listers: dict[Origin, Callable[[], list[Build]]] = {}
    # Whoever names one index may have no way to the other.
    if not (releases or nightlies):
        releases, nightlies = bool(index_url or not nightly_url), bool(nightly_url or since or not index_url)
    if releases:
        listers["release"] = lambda: listing.releases(sources)
    if nightlies:
        listers["nightly"] = lambda: _nightlies(sources, since)
    found, problems = _ask(listers)
    stored = {_public(build) for origin in found for build in stored_builds(origin, sources)}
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


def _nightlies(sources: Sources, since: datetime | None) -> list[Build]:
    return listing.nightlies(sources, since.date(), date.max) if since else listing.listed_nightlies(sources)


def _ask(listers: dict[Origin, Callable[[], list[Build]]]) -> tuple[dict[Origin, list[Build]], list[str]]:
    """One index that is out of reach does not hide the other."""
    found, problems = {}, []
    for origin, lister in listers.items():
        try:
            found[origin] = lister()
        except IndexUnreachable as error:
            problems.append(str(error))
    if not found:
        raise IndexUnreachable("; ".join(problems))
    return found, problems


def _as_json(builds: list[Build] | None, stored: set[Version]) -> list[dict[str, object]] | None:
    if builds is None:
        return None
    return [{"name": b.label, "version": b.version, "stored": _public(b) in stored} for b in builds]


def _show(title: str, builds: list[Build], stored: set[Version]) -> None:
    """A paragraph for each major release, or each series of nightlies."""
    out.print(Text.assemble((title.capitalize(), "bold"), f" ({len(builds)})"))
    for heading, group in groupby(builds, key=_heading):
        names = [Text(f"{b.label}*", "green") if _public(b) in stored else Text(b.label) for b in group]
        for number, line in enumerate(Text("  ").join(names).wrap(out, max(out.width - _INDENT - 2, 12))):
            line.rstrip()
            out.print(Text.assemble(("  " + ("" if number else heading).ljust(_INDENT), "dim"), line))


def _heading(build: Build) -> str:
    version = _public(build)
    return f"{version.base_version}.dev" if version.is_devrelease else f"{version.major}.x"


def _public(build: Build) -> Version:
    return Version(Version(build.version or "").public)
