"""Turn builds into environments."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from mpsrepro.builds.fingerprint import digest, environment_fingerprint
from mpsrepro.builds.interpreter import default_python, with_torch
from mpsrepro.data.build import Build, Environment, Sources
from mpsrepro.data.progress import Progress, no_progress
from mpsrepro.errors import BuildUnavailable


class Provider:
    def __init__(self, progress: Progress = no_progress) -> None:
        self._fingerprint = functools.cache(environment_fingerprint)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def cancel(self) -> None:
        """End downloads and installs now: threads that wait in `open` get `BuildUnavailable`."""

    @contextmanager
    def open(self, build: Build, requirements: Sequence[str], sources: Sources) -> Iterator[Environment]:
        if build.origin != "installed" or requirements:
            raise BuildUnavailable("only installed builds can be run so far")
        yield Environment(python=with_torch(build.location or default_python(sources)).python)

    def identity(self, build: Build, requirements: Sequence[str], sources: Sources) -> str:
        if build.origin != "installed":
            return digest(build, tuple(requirements))
        interpreter = with_torch(build.location or default_python(sources))
        return digest(self._fingerprint(interpreter), tuple(requirements))

    def is_stored(self, build: Build, sources: Sources) -> bool:
        return build.origin == "installed"

    def prefetch(self, build: Build, requirements: Sequence[str], sources: Sources) -> None:
        """Start to prepare a build in the background."""
