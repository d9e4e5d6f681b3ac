"""Search a range of commits with builds of our own, at as few builds as can be."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from msgspec.structs import replace

from mpsrepro.bisect.result import Edge, Narrow, NoChange
from mpsrepro.builds.source.history import Span, undone
from mpsrepro.builds.source.records import Records
from mpsrepro.builds.source.revisions import source_build
from mpsrepro.common.text import counted
from mpsrepro.data.build import Sources

_LEFT_OUT = "Commits that did not build in an earlier search were left out; --fresh tries them again."


class SourceSearch:
    """No wheel counts as an end here, since our recipe may not show a bug that the wheel shows."""

    def __init__(self, span: Span, edge: Edge, narrow: Narrow, sources: Sources, fresh: bool) -> None:
        self._span = span
        self._direction = edge.direction
        self._narrow = narrow
        self._records = Records(sources)
        self._commits = [span.base, *(commit.sha for commit in span.commits)]
        self._places = {commit: place for place, commit in enumerate(self._commits)}
        self._bounds = {
            side.build.commit: side.build
            for side in (edge.before, edge.after)
            if side.build.origin == "source"
        }
        attempts = self._records.attempts()
        self._seconds = [attempt.seconds for attempt in attempts.values() if not attempt.failure]
        # Until something has built, a failure may be the machine's, and may have been mended since.
        trusted = self._seconds and not fresh
        self._broken = {commit for commit, attempt in attempts.items() if trusted and attempt.failure}

    def run(self, suspect: str | None, announce: Callable[[str], None]) -> Edge:
        """Raises `NoChange` when our builds do not show the change."""
        announce(self._cost(bool(suspect)))
        try:
            edge = self._starting_with(self._place(suspect)) if suspect else self._search(self._commits)
        except NoChange as error:
            raise NoChange(self._why_not(error)) from error
        return self._past_reverts(edge)

    def _starting_with(self, suspect: int) -> Edge:
        """The suspect and its parent may settle it. If not, they spare us one end of the range."""
        try:
            return self._search(self._commits[suspect - 1 : suspect + 1])
        except NoChange as error:
            start = suspect - 1 if error.lies == "later" else 0
            stop = suspect + 1 if error.lies == "earlier" else None
        return self._search(self._commits[start:stop])

    def _search(self, commits: Sequence[str]) -> Edge:
        builds = [self._bounds.get(sha) or source_build(sha) for sha in commits if sha not in self._broken]
        if len(builds) < 2:
            raise NoChange("too few of the commits build")
        edge = self._narrow("commit", builds, self._direction)
        before, after = (self._place(side.build.commit) for side in (edge.before, edge.after))
        between = self._commits[before + 1 : after]
        notes = (_LEFT_OUT,) if self._broken.intersection(between) else ()
        return replace(edge, untested=tuple(map(source_build, between)), notes=(*edge.notes, *notes))

    def _past_reverts(self, edge: Edge) -> Edge:
        """A change that was reverted within the range is not what tells its ends apart."""
        reverts = undone(self._span.commits)
        while revert := reverts.get(edge.after.build.commit or ""):
            try:
                edge = self._search(self._commits[self._places[revert] :])
            except NoChange:
                note = f"It was reverted in {revert[:12]}, but no change was found after that."
                return replace(edge, notes=(*edge.notes, note))
        return edge

    def _place(self, commit: str | None) -> int:
        assert commit
        return self._places[commit]

    def _cost(self, has_suspect: bool) -> str:
        count = len(self._span.commits)
        most = min(count + 1, math.ceil(math.log2(count)) + 2 + has_suspect)
        builds = f"about {most} builds"
        if has_suspect and most > 2:
            builds = f"2 builds if the first suspect is right, and {builds} if not"
        if self._seconds:
            each = f"Earlier ones took about {_duration(median(self._seconds))} each"
        else:
            each = "For PyTorch, allow about an hour for the first; later ones are incremental"
        return f"Building from source, among {counted(count, 'commit')}: {builds}. {each}."

    def _why_not(self, error: NoChange) -> str:
        attempts = self._records.attempts()
        tried = [attempts[commit] for commit in self._commits if commit in attempts]
        failures = [attempt.failure for attempt in tried if attempt.failure]
        if failures and len(failures) == len(tried):
            retry = " (--fresh tries earlier failures again)" if self._broken else ""
            return f"No commit could be built{retry}: {failures[-1]}."
        hint = ""
        if error.lies == "earlier" and self._span.branch:
            hint = " The change may be older than the branch cut."
        elif error.lies:
            hint = " A wheel is built with other switches and compilers, which may be what matters."
        return f"Builds from source did not narrow it: {error}.{hint}"


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{seconds / 60:.0f} min"
