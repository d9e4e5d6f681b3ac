"""Fill an entry's folder: unpack a wheel of torch there, and compile what it holds."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mpsrepro.builds import uv
from mpsrepro.builds.environment.compatibility import is_gpu_library
from mpsrepro.builds.environment.packages import Package, packages_in
from mpsrepro.builds.environment.pythons import choose
from mpsrepro.builds.wheels import wheel_at
from mpsrepro.builds.work import Work
from mpsrepro.common.errors import BuildUnavailable
from mpsrepro.common.home import home_folder
from mpsrepro.data.build import Sources

_PRECOMPILE_SCRIPT = Path(__file__).with_name("precompile.py")


def unpack(wheel: Path, site: Path, sources: Sources, work: Work, *, nightly: bool) -> None:
    """Install a wheel of torch, with its dependencies only if it needs GPU libraries beside it."""
    python = choose([wheel_at(wheel)], sources, work)[1]
    needs = _package_in(wheel, site.parent).needs(python)
    alone = not any(is_gpu_library(requirement.name) for requirement in needs)
    env = uv.uv_environment(sources, nightly=nightly)
    try:
        uv.install([wheel, *(["--no-deps"] if alone else [])], site, python.base, env, work)
    except BuildUnavailable:
        work.check()
        _check_contents(wheel)
        raise
    names = packages_in([site])["torch"].top_level
    precompile([site / name for name in sorted(names)], python.base, work)


def _package_in(wheel: Path, folder: Path) -> Package:
    with _opened(wheel) as archive:
        names = [
            name for name in archive.namelist() if re.fullmatch(r"torch-[^/]+\.dist-info/METADATA", name)
        ]
        if not names:
            raise BuildUnavailable(f"{wheel.name} is corrupt: it has no metadata of torch")
        return Package(Path(archive.extract(names[0], folder)).parent)


def _check_contents(wheel: Path) -> None:
    """Raise if the archive fails its own checksums, which is all that can tell for a nightly."""
    with _opened(wheel) as archive:
        if member := archive.testzip():
            raise BuildUnavailable(f"{wheel.name} is corrupt: {member} fails its checksum")


@contextmanager
def _opened(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BuildUnavailable(f"{wheel.name} is corrupt: {error}") from error


def bytecode_pool() -> Path:
    return home_folder("store", "bytecode")


def precompile(folders: Iterable[Path], python: str, work: Work) -> None:
    """Write the folders' bytecode: a sandbox cannot, and torch imports three times slower without.

    A failure costs only time, and so is not reported.
    """
    work.run(
        [
            python,
            "-I",
            "-S",
            "-W",
            "ignore",
            str(_PRECOMPILE_SCRIPT),
            str(bytecode_pool()),
            *map(str, folders),
        ]
    )
