"""Which builds exist for this system and processor. Every list is oldest first.

A day with no build is absent from a list. A build that exists and cannot be used is in it, and opening it
raises `BuildUnavailable`. When the index cannot be asked, `IndexUnreachable` is raised.
"""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

from packaging.version import Version

from mpsrepro.builds.environment.interpreter import inspect, users_python
from mpsrepro.builds.index.client import nightlies_index, releases_index
from mpsrepro.builds.index.delisted import FIRST_NIGHTLY_WITH_MPS, Delisted
from mpsrepro.builds.index.series import names_of
from mpsrepro.builds.wheels import Wheel, is_torch_wheel, machine_kind, wheel_at
from mpsrepro.common.errors import InputError
from mpsrepro.common.versions import public_version
from mpsrepro.data.build import Build, Sources

FIRST_WITH_MPS = Version("1.12.0")


def releases(sources: Sources, oldest: Version = FIRST_WITH_MPS) -> list[Build]:
    """The releases from `oldest` on, without release candidates and yanked ones."""
    wheels = releases_index(sources).wheels()
    return as_builds(w for w in wheels if w.public >= oldest and not (w.version.is_prerelease or w.yanked))


def listed_nightlies(sources: Sources) -> list[Build]:
    """The recent nightlies, which the index's page shows."""
    return as_builds(wheel for wheel in nightlies_index(sources).wheels() if wheel.day)


def nightlies(sources: Sources, first: date, last: date) -> list[Build]:
    """The nightlies of these days and all between, listed or not."""
    delisted = Delisted(sources)
    listed = [wheel for wheel in delisted.listed if wheel.day and first <= wheel.day <= last]
    start, end = max(first, FIRST_NIGHTLY_WITH_MPS), min(last, date.today())
    days = (start + timedelta(days=number) for number in range((end - start).days + 1))
    return as_builds([*delisted.on(days), *listed])


def nightlies_of(sources: Sources, series: str) -> list[Build]:
    """The nightlies named after a coming release: for `2.2.0`, from about 2.1's branch cut to its own."""
    delisted, names = Delisted(sources), names_of(series)
    listed = [wheel for wheel in delisted.listed if wheel.version.base_version in names]
    return as_builds([*(wheel for name in names for wheel in delisted.whole(name)), *listed])


def wheels_of(build: Build, sources: Sources) -> list[Wheel]:
    """The wheels of one release or nightly, for any Python."""
    version = public_version(build.version)
    assert version is not None
    index = nightlies_index(sources) if build.origin == "nightly" else releases_index(sources)
    listed = [wheel for wheel in index.wheels() if wheel.public == version]
    return listed if listed or build.origin == "release" else Delisted(sources).variants(version)


def nightly_date(build: Build) -> date:
    return date.fromisoformat(str(Version(build.version or "").dev))


def wheels_in(folder: str | Path, sources: Sources | None = None) -> list[Build]:
    """One build for each version in a folder. Wheels of other projects or machines are left out."""
    try:
        wheels = [wheel_at(path) for path in sorted(Path(folder).iterdir()) if is_torch_wheel(path.name)]
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    sources = sources or Sources()
    abi, kind = inspect(users_python(sources)).abi, machine_kind(sources)
    ours = sorted((w for w in wheels if w.is_for(kind)), key=lambda w: (w.version, w.runs_on(abi), w.rank()))
    if not ours:
        raise InputError(f"{folder} holds no torch wheel" + (" for this machine" if wheels else ""))
    paths = {wheel.version: Path(folder, wheel.filename) for wheel in ours}
    return [
        Build(origin="wheel", label=str(path), version=str(version), location=str(path.absolute()))
        for version, path in paths.items()
    ]


def as_builds(wheels: Iterable[Wheel]) -> list[Build]:
    """One build for each public version among wheels from an index."""
    best = {wheel.public: wheel for wheel in sorted(wheels, key=Wheel.rank)}
    ordered = sorted(best.values(), key=lambda wheel: (wheel.day or date.min, wheel.public))
    return [
        Build(
            origin="nightly" if wheel.day else "release",
            label=str(wheel.day or wheel.public),
            version=str(wheel.version),
        )
        for wheel in ordered
    ]
