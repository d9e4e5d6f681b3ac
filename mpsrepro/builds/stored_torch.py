"""One entry in the store for each wheel of torch: found there, or fetched and installed."""

import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from mpsrepro.builds import store, uv
from mpsrepro.builds.bytecode import precompile
from mpsrepro.builds.fingerprint import digest, wheel_fingerprint
from mpsrepro.builds.interpreter import Interpreter, inspect, users_python
from mpsrepro.builds.packages import Package, packages_in, sizes_in
from mpsrepro.builds.pythons import choose
from mpsrepro.builds.settings import nightly_index, release_index, user_settings, without_logins
from mpsrepro.builds.store import Entry, Manifest
from mpsrepro.builds.ties import is_gpu_library
from mpsrepro.builds.wheels import Wheel, wheel_at
from mpsrepro.builds.work import Work
from mpsrepro.data.build import Build, Origin, Sources
from mpsrepro.data.progress import Activity
from mpsrepro.errors import BuildUnavailable, InputError


def source_of(build: Build, sources: Sources) -> str:
    """With a version, this says which files a build is. Two indexes may have different wheels of one name."""
    if build.origin == "wheel":
        try:
            return wheel_fingerprint(Path(build.location or ""))
        except OSError:
            return f"missing {build.location}"
    if build.origin == "source":
        from mpsrepro.builds.source.records import recipe_key

        return f"{build.commit} {recipe_key(sources)}"
    return _index_name(build.origin, sources)


def stored_builds(origin: Origin, sources: Sources) -> list[Build]:
    """The releases or nightlies that can be had without asking their index."""
    if sources.platforms:
        return []
    return [entry.manifest.build for entry in _from_index(origin, sources) if entry.manifest.build]


def stored_entries(build: Build, sources: Sources) -> list[Entry]:
    """One for each Python that the build was fetched for."""
    if build.origin in ("release", "nightly"):
        candidates = _from_index(build.origin, sources)
        return [e for e in candidates if e.manifest.build and _public(e.manifest.build) == _public(build)]
    source = source_of(build, sources)
    return [entry for entry in store.entries() if entry.manifest.source == source]


def wheel_of(entry: Entry) -> Wheel:
    """Its URL is the entry's key, since nothing is left to fetch."""
    return Wheel(filename=entry.manifest.wheel or "", url=entry.key)


def obtain_torch(build: Build, sources: Sources, holds: ExitStack, work: Work) -> tuple[Entry, Interpreter]:
    entry = _stored(build, sources, holds, work) or _fetched(build, sources, holds, work)
    return entry, choose([wheel_of(entry)], sources, work)[1]


def _stored(build: Build, sources: Sources, holds: ExitStack, work: Work) -> Entry | None:
    """One for another Python than the user's will do only if the index offers nothing better."""
    wheels = list(map(wheel_of, stored_entries(build, sources)))
    abi = inspect(users_python(sources)).abi
    if not wheels or (not any(wheel.runs_on(abi) for wheel in wheels) and _is_offered(build, abi, sources)):
        return None
    return store.hold(choose(wheels, sources, work)[0].url, holds, work)


def _is_offered(build: Build, abi: str, sources: Sources) -> bool:
    if sources.offline or build.origin not in ("release", "nightly"):
        return False
    try:
        return any(wheel.runs_on(abi) for wheel in _offered(build, sources))
    except (InputError, BuildUnavailable):
        return False


def _offered(build: Build, sources: Sources) -> list[Wheel]:
    if build.origin == "wheel":
        return [wheel_at(Path(build.location or ""))]
    from mpsrepro.builds.listing import wheels_of

    if wheels := wheels_of(build, sources):
        return wheels
    raise BuildUnavailable(f"{_index_name(build.origin, sources)} has no wheel of it for this machine")


def _fetched(build: Build, sources: Sources, holds: ExitStack, work: Work) -> Entry:
    source = source_of(build, sources)
    produce: Callable[[Path, str], Path]
    if build.origin == "source":
        from mpsrepro.builds.source.building import build_wheel

        key = f"torch-{digest(source)}"

        def produce(folder: Path, key: str) -> Path:
            return build_wheel(build, sources, folder, work.progress, work.cancelled)
    else:
        wheel, _ = choose(_offered(build, sources), sources, work)
        key = f"torch-{digest(source, wheel.filename)}"

        def produce(folder: Path, key: str) -> Path:
            from mpsrepro.builds.download import fetch

            return fetch(wheel, folder, sources, work, key)

    def make(folder: Path) -> Manifest:
        store.remove_leftovers()
        with work.step(key, f"getting torch {build.label}"), store.scratch(key) as downloads:
            path = produce(downloads, key)
            work.progress(Activity(key=key, text=f"installing torch {wheel_at(path).version}"))
            _install(path, folder / "site", build, sources, work)
        title = f"torch {wheel_at(path).version}"
        sizes = sizes_in(folder / "site")
        return Manifest(kind="torch", title=title, build=build, source=source, wheel=path.name, sizes=sizes)

    return store.obtain(key, make, holds, work)


def _install(wheel: Path, site: Path, build: Build, sources: Sources, work: Work) -> None:
    """Only GPU libraries have to lie beside torch. Its other dependencies are carried, where they fit."""
    python = choose([wheel_at(wheel)], sources, work)[1]
    needs = _package_in(wheel, site.parent).needs(python)
    alone = not any(is_gpu_library(requirement.name) for requirement in needs)
    env = uv.uv_environment(sources, nightly=build.origin == "nightly")
    uv.install([wheel, *(["--no-deps"] if alone else [])], site, python.base, env, work)
    names = packages_in([site])["torch"].top_level
    precompile([site / name for name in sorted(names)], python.base, work)


def _package_in(wheel: Path, folder: Path) -> Package:
    try:
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (
                n for n in archive.namelist() if n.count("/") == 1 and n.endswith(".dist-info/METADATA")
            )
            return Package(Path(archive.extract(name, folder / "metadata")).parent)
    except (zipfile.BadZipFile, zlib.error, ValueError) as error:
        raise BuildUnavailable(f"{wheel.name} is corrupt: {error}") from error


def _from_index(origin: Origin, sources: Sources) -> list[Entry]:
    """Offline, and with no index named, it does not matter which one a build came from."""
    named = sources.channel or (sources.nightly_url if origin == "nightly" else sources.index_url)
    of_kind = [
        entry for entry in store.entries() if entry.manifest.build and entry.manifest.build.origin == origin
    ]
    index = _index_name(origin, sources)
    own = [entry for entry in of_kind if entry.manifest.source == index]
    if named or not sources.offline:
        return own
    known = {entry.manifest.title for entry in own}
    return own + [entry for entry in of_kind if entry.manifest.title not in known]


def _index_name(origin: Origin, sources: Sources) -> str:
    if origin == "nightly":
        return without_logins(nightly_index(sources))
    return without_logins(release_index(sources) or user_settings(sources).index or "PyPI")


def _public(build: Build) -> str:
    return (build.version or "").partition("+")[0]
