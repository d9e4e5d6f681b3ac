"""Which builds can be had on this machine, and which of them are stored already."""

from datetime import date
from typing import NamedTuple

from mpsrepro.builds.index import listing
from mpsrepro.builds.store.stored_torch import stored_builds
from mpsrepro.common.errors import IndexUnreachable
from mpsrepro.common.versions import public_version
from mpsrepro.data.build import Build, Origin, Sources


class Available(NamedTuple):
    builds: dict[Origin, list[Build]]
    """Oldest first. A kind that was not asked for, or whose index is out of reach, is missing."""
    problems: list[str]
    stored: set[Build]


def available_builds(sources: Sources, *, releases: bool, nightlies: bool, since: date | None) -> Available:
    """With neither kind asked for, those of the indexes that were named, or else both."""
    if not (releases or nightlies):  # whoever names one index may have no way to the other
        releases = bool(sources.index_url or not sources.nightly_url)
        nightlies = bool(sources.nightly_url or since or not sources.index_url)
    wanted: dict[Origin, bool] = {"release": releases, "nightly": nightlies}
    found = Available({}, [], set())
    for origin in filter(wanted.get, wanted):
        try:
            found.builds[origin] = builds = _listed(origin, sources, since)
        except IndexUnreachable as error:  # one that is out of reach does not hide the other
            found.problems.append(str(error))
            continue
        versions = {public_version(build.version) for build in stored_builds(origin, sources)}
        found.stored.update(build for build in builds if public_version(build.version) in versions)
    if not found.builds:
        raise IndexUnreachable("; ".join(found.problems))
    return found


def _listed(origin: Origin, sources: Sources, since: date | None) -> list[Build]:
    if origin == "release":
        return listing.releases(sources)
    return listing.nightlies(sources, since, date.max) if since else listing.listed_nightlies(sources)
