"""One piece of work on one build, and the interface that carries it out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

from mpsrepro.data.build import Build, Sources
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro

Watch = Literal["second", "off", "only"]


class Options(Struct, frozen=True, kw_only=True):
    device: str | None = None
    timeout: float | None = None
    """Seconds, without the import of torch. None is the default limit, or none with `trust`."""
    memory: int | None = None
    env: dict[str, str] = {}
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    allow_network: bool = False
    trust: bool = False
    requirements: tuple[str, ...] = ()
    sources: Sources = Sources()
    watch: Watch = "second"
    """Whether the watched run follows the untouched one, is left out, or takes its place."""
    rtol: float | None = None
    atol: float | None = None
    leak: bool = False


class Trial(Struct, frozen=True, kw_only=True):
    repro: Repro
    build: Build
    options: Options = Options()
    kind: str = "run"
    """`run`, or the name of a module in `probe/kinds/`."""
    payload: dict[str, Any] = {}
    """JSON for that kind."""
    repetition: int = 0
    """Tells repeated runs apart, so that the journal keeps each."""

    @property
    def requirements(self) -> tuple[str, ...]:
        """A header's dependencies count unless a stranger wrote them: nothing is installed unasked."""
        declared = () if self.repro.from_report else self.repro.header.dependencies
        return (*self.options.requirements, *declared)


Runner = Callable[[Iterable[Trial]], Iterator[Outcome]]
"""Reads trials as it has room for them, and yields one outcome for each, in their order."""
