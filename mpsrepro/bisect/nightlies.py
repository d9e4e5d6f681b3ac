"""From a change between two releases to the night on which it reached the main branch.

Releases lie on branches of their own. The nightlies named after 2.2.0 run from about 2.1's branch cut to
about 2.2's, so they are what lies between 2.1.2 and 2.2.0. A change that was picked onto a release branch,
or reverted there, is in the series before or after.
"""

from collections.abc import Sequence
from datetime import date

from msgspec.structs import replace
from packaging.version import Version

from mpsrepro.bisect.result import Edge, NoChange
from mpsrepro.bisect.stages import Stages
from mpsrepro.builds.index import listing
from mpsrepro.builds.index.series import previous_series
from mpsrepro.common.errors import IndexUnreachable
from mpsrepro.common.versions import day_of
from mpsrepro.data.build import Build


def follow_into_nightlies(stages: Stages, edge: Edge) -> Edge:
    """A finer edge, or the same one with the reason."""
    low, high = stages.version(edge.before.build), stages.version(edge.after.build)
    if low is None or high is None or low == high:
        return edge
    if stages.request.stop_at == "release":
        notes = (
            ["--stop-at release leaves out the nightlies between them."]
            if day_of(low) or day_of(high)
            else []
        )
        return _standing(edge, low, high, *notes)
    if low.release[:2] == high.release[:2] and not low.is_prerelease:
        note = f"The change is on the release branch of {low.major}.{low.minor}, which has no nightlies."
        return _standing(edge, low, high, note)
    try:
        return _narrow(stages, edge, low, high)
    except IndexUnreachable as error:
        return _standing(edge, low, high, f"The nightlies were not searched: {error}")
    except NoChange as error:
        return _standing(edge, low, high, f"The nightlies do not narrow it: {error}.")


def _narrow(stages: Stages, edge: Edge, low: Version, high: Version) -> Edge:
    first, last = day_of(low), day_of(high)
    inside = _between(stages, low, high)
    before, after = edge.before.build, edge.after.build
    builds = [*([before] if first else []), *inside, *([after] if last else [])]
    if not builds:
        raise NoChange("the index no longer has those between these two")
    try:
        return _narrow_or_widen(stages, edge, builds, low, high)
    except NoChange as error:
        if not (first or last):
            raise
        # One side is a nightly already, so the nearest nightly that behaves like it is a better one.
        nearest = stages.narrow("nightly", [before, *inside, after], edge.direction)
        return replace(nearest, notes=(f"No pair of nightlies shows the change: {error}.",))


def _narrow_or_widen(stages: Stages, edge: Edge, builds: list[Build], low: Version, high: Version) -> Edge:
    try:
        return stages.narrow("nightly", builds, edge.direction)
    except NoChange as error:
        if error.lies == "earlier" and not low.is_prerelease:
            wider = [*_of(stages, [_series(low)]), *builds]
        elif error.lies == "later" and not high.is_prerelease:
            wider = [*builds, *_of(stages, [_next_series(high)])]
        else:
            raise
        if wider == builds:
            raise
        return stages.narrow("nightly", wider, edge.direction)


def _between(stages: Stages, low: Version, high: Version) -> list[Build]:
    first, last = day_of(low), day_of(high)
    if first and last:
        builds = stages.listing.nightlies(stages.sources, first, last)
    else:
        oldest = Version(_series(low) if low.is_prerelease else _next_series(low))
        names = [_series(high)]
        while Version(names[0]) > oldest:
            names.insert(0, previous_series(names[0]))
        builds = _of(stages, names)
    return [b for b in builds if (first or date.min) < listing.nightly_date(b) < (last or date.max)]


def _of(stages: Stages, series: Sequence[str]) -> list[Build]:
    return [build for name in series for build in stages.listing.nightlies_of(stages.sources, name)]


def _series(version: Version) -> str:
    """1.14 was renamed 2.0 before its release."""
    return "2.0.0" if version.release[:2] == (1, 14) else f"{version.major}.{version.minor}.0"


def _next_series(version: Version) -> str:
    return _series(Version(f"{version.major}.{version.minor + 1}"))


def _standing(edge: Edge, low: Version, high: Version, *notes: str) -> Edge:
    if day_of(low) or day_of(high):
        edge = replace(edge, stage="nightly", adjacent=False)
    return replace(edge, notes=(*edge.notes, *notes))
