"""Turn a commit into a wheel."""

import logging
import os
import re
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from mpsrepro.builds.source.checkout import check_out, clean
from mpsrepro.builds.source.git import RepositoryError
from mpsrepro.builds.source.recipes import recipe_for
from mpsrepro.builds.source.records import Records, lock
from mpsrepro.builds.source.repository import Repository, commit_named
from mpsrepro.builds.source.steps import StepFailed, Steps
from mpsrepro.builds.source.toolchain import Toolchain
from mpsrepro.builds.work import Work
from mpsrepro.common.errors import BuildUnavailable
from mpsrepro.common.progress import Activity
from mpsrepro.common.text import loggable
from mpsrepro.data.build import Build, Sources

logger = logging.getLogger(__name__)

_GIT_VERSION = re.compile(rb"git_version\b[^=\n]*= *['\"]([0-9a-f]{40})")


def build_wheel(build: Build, sources: Sources, folder: Path, work: Work) -> Path:
    """Build the commit into one wheel in the empty `folder`, or raise `BuildUnavailable`."""
    assert build.commit
    try:
        repository, records = Repository(sources, work.progress), Records(sources)
        with work.step(build.label, f"checking out {build.label}"), _our_turn(repository, build, work):
            check_out(repository, build.commit)
            steps = Steps(repository.git.folder, records.new_log(build.commit), build.label, work)
            return _CommitBuild(repository, build.commit, sources, folder, steps).run(records)
    except (BuildUnavailable, RepositoryError, OSError) as error:
        raise BuildUnavailable(f"it did not build: {error}") from error


@contextmanager
def _our_turn(repository: Repository, build: Build, work: Work) -> Iterator[None]:
    """Wait for other builds to end: there is one checkout, and a build takes every core anyway."""
    turn = lock(repository.folder, "build")
    while not turn.is_locked:
        work.check()
        try:
            turn.acquire(timeout=0.5)
        except Timeout:
            work.progress(Activity(key=build.label, text=f"{build.label} waits for another build"))
    try:
        yield
    finally:
        turn.release()


class _CommitBuild:
    """One build of the commit that is checked out."""

    def __init__(
        self, repository: Repository, commit: str, sources: Sources, folder: Path, steps: Steps
    ) -> None:
        self._repository = repository
        self._commit = commit
        self._sources = sources
        self._folder = folder.absolute()
        self._steps = steps

    def run(self, records: Records) -> Path:
        started, command = time.monotonic(), self._sources.build_command
        try:
            wheel = self._by_command(command) if command else self._by_recipe()
        except BuildUnavailable as error:
            reason = f"{error} (log: {self._steps.log})" if self._steps.log.exists() else str(error)
            if isinstance(error, StepFailed):
                records.note(self._commit, time.monotonic() - started, reason)
            raise BuildUnavailable(reason) from error
        records.note(self._commit, time.monotonic() - started, None)
        return wheel

    def _by_command(self, command: str) -> Path:
        environment = os.environ | {"MPSREPRO_WHEEL_DIR": str(self._folder), "PWD": str(self._steps.checkout)}
        environment |= self._repository.git.variables  # it may fetch a patch, or what the mirror lacks
        self._steps.run("the build command", ["/bin/sh", "-c", command], environment, is_private=True)
        return self._the_wheel()

    def _by_recipe(self) -> Path:
        checkout = self._steps.checkout
        toolchain = Toolchain(
            self._repository.folder / "tools", recipe_for(checkout), self._sources, self._steps
        )
        toolchain.prepare()
        wheel = None
        if (checkout / "build").exists():
            time.sleep(1)  # CMake's install takes a file that is less than a second newer for the same one
            try:
                wheel = self._build(toolchain)
            except StepFailed as error:  # what another commit generated may be all that is wrong
                logger.debug("building again from a clean checkout: %s", loggable(error))
                clean(self._repository)
        wheel = wheel or self._build(toolchain)
        toolchain.check_devices(wheel)
        return wheel

    def _build(self, toolchain: Toolchain) -> Path:
        for rejected in self._folder.glob("*.whl"):
            rejected.unlink()
        toolchain.build(self._folder)
        return self._the_wheel()

    def _the_wheel(self) -> Path:
        wheels = list(self._folder.glob("*.whl"))
        if len(wheels) != 1:
            found = f"{len(wheels)} wheels" if wheels else "no wheel"
            self._steps.fail(f"the build left {found} in $MPSREPRO_WHEEL_DIR, where it must leave one")
        if not wheels[0].name.startswith("torch-"):
            raise StepFailed(f"the build left {wheels[0].name}, which is not a wheel of torch")
        try:
            git, claimed = self._repository.git, _claimed_commit(wheels[0])
        except zipfile.BadZipFile as error:
            self._steps.fail(f"the build left a damaged wheel: {error}")
        # A build command may commit a patch first, so HEAD will do as well.
        if claimed and claimed not in (self._commit, git("rev-parse", "HEAD")) and commit_named(git, claimed):
            raise StepFailed(f"the build left a wheel of another commit, {claimed[:12]}")
        return wheels[0]


def _claimed_commit(wheel: Path) -> str | None:
    try:
        with zipfile.ZipFile(wheel) as archive:
            match = _GIT_VERSION.search(archive.read("torch/version.py"))
    except KeyError:
        return None
    return match[1].decode() if match else None
