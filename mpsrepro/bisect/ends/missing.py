"""The first stage when an end is missing: find a build that fails, then the change on each side of it."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from mpsrepro.bisect.ends import timeline
from mpsrepro.bisect.ends.first_failure import FirstFailure
from mpsrepro.bisect.ends.given import first_stage
from mpsrepro.bisect.marking.by_failure import FailureMarker
from mpsrepro.bisect.result import Direction, Edge, NoAnswer, NoChange
from mpsrepro.bisect.stages import Stages
from mpsrepro.data.build import Build

_DIRECTIONS: tuple[Direction, ...] = ("fix", "regression")


def search_everywhere(stages: Stages, marker: FailureMarker) -> list[Edge]:
    """The fix comes first, as the more useful answer, unless --good asks about the other side."""
    first = FirstFailure(stages, marker)
    marker.adopt(first.find_a_failure())
    if edge := _same_version_built_otherwise(stages, first.builds):
        return [edge]
    line = _line(stages, first)
    edges = [edge for direction in _DIRECTIONS if (edge := _search(stages, line, direction))]
    if "good" not in stages.known_marks(first.builds) and all(edge.direction == "fix" for edge in edges):
        edges += _among_nightlies(stages, first, line)
    good = stages.request.good
    if good and marker.tested()[good].mark == "bad":
        stages.notes.append(f"--good {good.short_name} fails too, so it was not used.")
    if not edges:
        raise _no_edge(stages, line)
    _say_what_is_missing(stages, line, edges)
    if good in line and line.index(good) < min(map(line.index, _bad_builds(stages, line)), default=0):
        edges.reverse()
    return edges


def _line(stages: Stages, first: FirstFailure) -> list[Build]:
    """The candidates, with those other builds that say something: the newest, the ends, and any that fail."""
    request = stages.request
    tested = stages.marker.tested()
    wanted = [b for b in (first.newest, request.good) if b in tested and tested[b].mark == "good"]
    failing = [build for build in tested if tested[build].mark == "bad"]
    twins = {stages.version(build) for build in first.builds if build in failing}
    extras = [build for build in failing if stages.version(build) not in twins]
    return timeline.with_extras(stages, first.builds, [*wanted, *extras])


def _among_nightlies(stages: Stages, first: FirstFailure, line: list[Build]) -> list[Edge]:
    """Where no release can run the repro, a recent nightly may still pass."""
    if "bad" in stages.known_marks(first.builds) or not first.nightlies:
        return []
    edge = _search(
        stages, timeline.with_extras(stages, first.nightlies, _bad_builds(stages, line)), "regression"
    )
    return [edge] if edge else []


def _same_version_built_otherwise(stages: Stages, builds: Sequence[Build]) -> Edge | None:
    """A local build that fails, where the index's build of that version does not, blames no version."""
    for build, local in stages.marker.tested().items():
        if build in builds or local.mark != "bad":
            continue
        twin = next((other for other in builds if stages.version(other) == stages.version(build)), None)
        if twin is None:
            continue
        stages.announce(first_stage(stages), builds, [twin])
        if stages.marker.marks([twin], True) == ["good"] and "bad" not in stages.known_marks(builds):
            note = (
                "Both have one version, so they differ in how they were built or in the packages beside them."
            )
            with suppress(NoChange):  # a flaky bug may fail on the twin after all
                return replace(stages.narrow("wheel", [twin, build], "regression"), notes=(note,))
    return None


def _search(stages: Stages, line: list[Build], direction: Direction) -> Edge | None:
    marks = stages.known_marks(line)
    newest_bad = max((place for place, mark in enumerate(marks) if mark == "bad"), default=None)
    if newest_bad is None:
        return None
    side = line[newest_bad:] if direction == "fix" else line[: newest_bad + 1]
    return stages.search(first_stage(stages), side, direction, whole=line) if len(side) > 1 else None


def _bad_builds(stages: Stages, line: list[Build]) -> list[Build]:
    return [build for build, mark in zip(line, stages.known_marks(line), strict=True) if mark == "bad"]


def _no_edge(stages: Stages, line: list[Build]) -> NoAnswer:
    bad = _bad_builds(stages, line)
    if not bad:
        return NoAnswer("untestable", "The failure is too rare to bisect, or its build has no known version.")
    if len(bad) == 1:
        return NoAnswer("untestable", f"It fails on {bad[0].short_name}, and no other build could be tested.")
    span = f"from {bad[0].short_name} to {bad[-1].short_name}"
    return NoAnswer("always-fails", f"It fails in the same way on every build that could be tested, {span}.")


def _say_what_is_missing(stages: Stages, line: list[Build], edges: list[Edge]) -> None:
    bad = _bad_builds(stages, line)
    if len(edges) > 1 or not bad:
        return
    if edges[0].direction == "fix":
        stages.notes.append(
            f"It fails as far back as {bad[0].short_name}, the oldest build that could be tested."
        )
    else:
        stages.notes.append(f"It still fails on {bad[-1].short_name}, the newest build that could be tested.")
