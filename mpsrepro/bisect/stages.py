"""Runs the pure search over a list of builds, whichever stage they belong to."""

from collections.abc import Sequence
from typing import Protocol

from packaging.version import InvalidVersion, Version

from mpsrepro.bisect.request import Request, StageView
from mpsrepro.bisect.result import Direction, Edge, NoChange, Stage, Tested
from mpsrepro.bisect.search import Mark, Marks, Preferences, Step, search
from mpsrepro.builds.spec import short_name
from mpsrepro.data.build import Build


class Marker(Protocol):
    def marks(self, builds: Sequence[Build], final: bool) -> list[Mark]: ...

    def tested(self) -> dict[Build, Tested]: ...

    def notes(self) -> list[str]: ...

    def confirming_flags(self) -> list[str]:
        """What `run` needs in order to show the answer again."""


class Stages:
    def __init__(self, marker: Marker, request: Request) -> None:
        self.marker = marker
        self.request = request
        self.notes: list[str] = []
        self.stage: Stage | None = None

    def narrow(
        self, stage: Stage, builds: Sequence[Build], direction: Direction, first: Sequence[int] = ()
    ) -> Edge:
        """Check both ends, then search between them."""
        ends = list(dict.fromkeys([builds[0], builds[-1]]))
        self.announce(stage, builds, ends, [builds[len(builds) // 2]])
        self.marker.marks(ends, False)
        if edge := self.search(stage, builds, direction, first):
            return edge
        raise self._no_change(builds, direction)

    def search(
        self,
        stage: Stage,
        builds: Sequence[Build],
        direction: Direction,
        first: Sequence[int] = (),
        whole: Sequence[Build] | None = None,
    ) -> Edge | None:
        """`whole` is the list to show, where `builds` is a part of it."""
        order = 1 if direction == "regression" else -1
        items = builds[::order]

        def on_step(step: Step) -> None:
            trying, likely = ([items[i] for i in places] for places in (step.trying, step.likely_next))
            self.announce(stage, whole or builds, trying, likely, step.steps_left)

        preferences = Preferences(
            width=self.request.width,
            first=[items.index(builds[place]) for place in first],
            cheap={place for place, build in enumerate(items) if self.request.is_cheap(build)},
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
        self.request.show(
            StageView(
                stage=stage,
                builds=builds,
                marks=self.known_marks(builds),
                trying=trying,
                steps_left=steps_left,
                tested=list(tested.values()),
            )
        )
        for build in likely_next:
            if build not in tested and not self.request.is_cheap(build):
                self.request.prefetch(build)

    def known_marks(self, builds: Sequence[Build]) -> Marks:
        tested = self.marker.tested()
        return [tested[build].mark if build in tested else None for build in builds]

    def version(self, build: Build) -> Version | None:
        """Without its local label. An installed build tells its version only when it is run."""
        text = build.version or self.marker.tested()[build].outcome.build.version
        try:
            return Version(Version(text or "").public)
        except InvalidVersion:
            return None

    def _no_change(self, builds: Sequence[Build], direction: Direction) -> NoChange:
        span = " to ".join(dict.fromkeys([short_name(builds[0]), short_name(builds[-1])]))
        seen = set(self.known_marks(builds)) & {"good", "bad"}
        if not seen:
            return NoChange(f"none that was tried ({span}) could be tested")
        if len(seen) == 2:
            return NoChange(f"they change in the other direction ({span})")
        already_changed = ("bad" in seen) == (direction == "regression")
        return NoChange(
            f"all that were tested ({span}) are {seen.pop()}", "earlier" if already_changed else "later"
        )
