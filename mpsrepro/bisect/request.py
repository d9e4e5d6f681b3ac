"""What a bisect is asked to do, and what it is given to do it with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from mpsrepro.bisect.commits.stage import CommitStage
from mpsrepro.bisect.result import Stage, Tested
from mpsrepro.bisect.search import Marks
from mpsrepro.data.build import Build, Sources


@dataclass(frozen=True, kw_only=True)
class StageView:
    """A stage as it stands, oldest build first."""

    stage: Stage
    builds: Sequence[Build]
    marks: Marks
    trying: Sequence[Build]
    steps_left: int | None
    tested: Sequence[Tested]


@dataclass(frozen=True, kw_only=True)
class Request:
    good: Build | None = None
    bad: Build | None = None
    own: Build | None = None
    """The user's own torch."""
    hint: str | None = None
    """The version that a report names."""
    wheels: Sequence[Build] = ()
    stop_at: Literal["release", "nightly", "commit"] = "commit"
    from_source: bool = False
    width: int = 1
    """How many builds to test at once."""
    sources: Sources
    commits: CommitStage | None = None
    """None when no repository is to be touched."""

    is_cheap: Callable[[Build], bool] = lambda build: False
    """Whether a build is in the store or its outcome in the journal."""
    prefetch: Callable[[Build], None] = lambda build: None
    show: Callable[[StageView], None] = lambda view: None
