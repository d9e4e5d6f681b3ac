"""Runs the pure search over a list of builds, whichever stage they belong to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Protocol

from packaging.version import Version

from mpsrepro.bisect.marking.by_metric import Metric
from mpsrepro.bisect.request import BisectRequest
from mpsrepro.bisect.result import Direction, Edge, NoChange, Stage, Tested
from mpsrepro.bisect.search import Mark, Marks, Preferences, SearchStep, search
from mpsrepro.builds.index import listing
from mpsrepro.common.versions import public_version
from mpsrepro.data.build import Build, Sources
from mpsrepro.data.repro import Repro
from mpsrepro.session.session import Session


class Marker(Protocol):
    def marks(self, builds: Sequence[Build], final: bool) -> list[Mark]: ...

    def tested(self) -> dict[Build, Tested]: ...

    def notes(self) -> list[str]: ...

    def confirming_flags(self) -> list[str]:
        """What `run` needs in order to show the answer again."""


class Listing(Protocol):
    """Which builds exist, oldest first, as `builds.index.listing` tells it."""

    def releases(self, sources: Sources, oldest: Version = ...) -> list[Build]: ...

    def listed_nightlies(self, sources: Sources) -> list[Build]: ...

    def nightlies(self, sources: Sources, first: date, last: date) -> list[Build]: ...

    def nightlies_of(self, sources: Sources, series: str) -> list[Build]: ...


@dataclass(frozen=True, kw_only=True)
class StageView:
    """A stage as it stands, oldest build first."""

    stage: Stage
    builds: Sequence[Build]
    marks: Marks
    trying: Sequence[Build]
    steps_left: int | None
    tested: Sequence[Tested]
    metric: Metric | None


@dataclass
class Stages:
    """One bisect of one repro, from its first stage to its last."""

    session: Session
    repro: Repro
    marker: Marker
    request: BisectRequest
    listing: Listing = listing
    show: Callable[[StageView], None] | None = None
    notes: list[str] = field(default_factory=list)
    stage: Stage | None = None

    def __post_init__(self) -> None:
        session = self.session
        self.sources = session.options.sources
        self.width = session.runner.workers
        """How many builds to test at once."""
        self._recorded = (
            {entry.build for entry in session.journal.outcomes(self.repro)} if session.reuse else set()
        )

    def is_cheap(self, build: Build) -> bool:
        """Whether its outcome is in the journal, or the build in the store."""
        return build in self._recorded or self.session.is_stored(build)

    def narrow(self, stage: Stage, builds: Sequence[Build], direction: Direction) -> Edge:
        """Check both ends, then search between them."""
        ends = list(dict.fromkeys([builds[0], builds[-1]]))
        self.announce(stage, builds, ends, [builds[len(builds) // 2]])
        self.marker.marks(ends, False)
        if edge := self.search(stage, builds, direction):
            return edge
        raise self._no_change(builds, direction)

    def search(
        self,
        stage: Stage,
        builds: Sequence[Build],
        direction: Direction,
        whole: Sequence[Build] | None = None,
    ) -> Edge | None:
        """Find the change, given the marks so far. `whole` is the list to show, if `builds` is a part."""
        order = 1 if direction == "regression" else -1
        items = builds[::order]

        def on_step(step: SearchStep) -> None:
            trying, likely = ([items[i] for i in places] for places in (step.trying, step.likely_next))
            self.announce(stage, whole or builds, trying, likely, step.steps_left)

        preferences = Preferences(
            width=self.width,
            cheap={place for place, build in enumerate(items) if self.is_cheap(build)},
        )
        found = search(items, self.marker.marks, self.known_marks(items), preferences, on_step)
        self.announce(stage, whole or builds, [])
        if found is None:
            return None
        before, *between, after = items[found[0] : found[1] + 1][::order]
        tested = self.marker.tested()
        return Edge(
            stage=stage,
            direction=direction,
            before=tested[before],
            after=tested[after],
            untested=tuple(between),
        )

    def announce(
        self,
        stage: Stage,
        builds: Sequence[Build],
        trying: Sequence[Build],
        likely_next: Sequence[Build] = (),
        steps_left: int | None = None,
    ) -> None:
        """Show what is about to be tested, and start to fetch what may follow."""
        self.stage = stage
        tested = self.marker.tested()
        view = StageView(
            stage=stage,
            builds=builds,
            marks=self.known_marks(builds),
            trying=trying,
            steps_left=steps_left,
            tested=list(tested.values()),
            metric=self.request.metric,
        )
        if self.show:
            self.show(view)
        upcoming = [build for build in likely_next if build not in tested]
        # An install would be measured too. And it takes a core from a search that may need none.
        if not self.request.metric and not any(map(self.is_cheap, upcoming)):
            for build in upcoming:
                self.session.runner.prefetch(self.session.tester(build).trial(self.repro))

    def known_marks(self, builds: Sequence[Build]) -> Marks:
        tested = self.marker.tested()
        return [tested[build].mark if build in tested else None for build in builds]

    def version(self, build: Build) -> Version | None:
        """Without its local label. An installed build tells its version only when it is run."""
        return public_version(build.version or self.marker.tested()[build].outcome.build.version)

    def _no_change(self, builds: Sequence[Build], direction: Direction) -> NoChange:
        span = " to ".join(dict.fromkeys([builds[0].short_name, builds[-1].short_name]))
        seen = set(self.known_marks(builds)) & {"good", "bad"}
        if not seen:
            return NoChange(f"none that was tried ({span}) could be tested")
        if len(seen) == 2:
            return NoChange(f"they change in the other direction ({span})")
        already_changed = ("bad" in seen) == (direction == "regression")
        return NoChange(
            f"all that were tested ({span}) are {seen.pop()}", "earlier" if already_changed else "later"
        )
