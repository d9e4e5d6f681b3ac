"""Put an environment together from entries in the store."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from packaging.version import InvalidVersion, Version

from mpsrepro.builds import store, uv
from mpsrepro.builds.carry import Cargo
from mpsrepro.builds.fingerprint import digest, environment_fingerprint
from mpsrepro.builds.interpreter import Interpreter, default_python, inspect, users_python, with_torch
from mpsrepro.builds.overlay import Overlays
from mpsrepro.builds.packages import Package, is_met, packages_in
from mpsrepro.builds.pruning import prune, size_cap
from mpsrepro.builds.requirements import without_torch
from mpsrepro.builds.store import Entry, Manifest
from mpsrepro.builds.stored_torch import obtain_torch
from mpsrepro.builds.ties import is_gpu_library, numpy_for
from mpsrepro.builds.work import Work
from mpsrepro.data.build import Build, Environment, Sources
from mpsrepro.errors import BuildUnavailable


class Prepared(Struct, frozen=True):
    environment: Environment
    entries: tuple[Entry, ...]

    def hold(self, holds: ExitStack, work: Work) -> bool:
        """False if a part has been removed since."""
        return all(store.hold(entry.key, holds, work) for entry in self.entries)

    def drop_provisional(self) -> None:
        for entry in self.entries:
            if entry.manifest.provisional:
                store.remove(entry.key)


def prepare(
    build: Build, requirements: Sequence[str], sources: Sources, holds: ExitStack, work: Work
) -> Prepared:
    """Everything in the result is held until `holds` closes."""
    cap, before = size_cap(), set(store.keys())
    assemble = _installed if build.origin == "installed" else _stored
    prepared = assemble(build, without_torch(requirements), sources, holds, work)
    if not before.issuperset(entry.key for entry in prepared.entries):
        prune(cap, work)
    return prepared


def _installed(
    build: Build, requirements: Sequence[str], sources: Sources, holds: ExitStack, work: Work
) -> Prepared:
    python = with_torch(build.location or default_python(sources))
    present = packages_in(python.path)
    if all(is_met(text, present) for text in requirements):
        return Prepared(Environment(python=python.python), ())
    overlays = Overlays(
        python=python, torch=_torch_version(python, present), sources=sources, holds=holds, work=work
    )
    overlay = overlays.resolved(requirements, [], present)
    return Prepared(Environment(python=python.python, overlays=(str(overlay.site),)), (overlay,))


def _stored(
    build: Build, requirements: Sequence[str], sources: Sources, holds: ExitStack, work: Work
) -> Prepared:
    torch, python = obtain_torch(build, sources, holds, work)
    users = inspect(users_python(sources))
    cargo = Cargo(users, torch.site, python)
    version = Version(cargo.torch.version)
    overlays = Overlays(python=python, torch=version, sources=sources, holds=holds, work=work)
    layers = [overlays.copies(cargo.to_reinstall)] if cargo.to_reinstall else []
    present = packages_in([torch.site]) | cargo.linked | packages_in(layer.site for layer in layers)
    needs = [
        str(r)
        for r in cargo.torch.needs(python)
        if not is_gpu_library(r.name) and not is_met(str(r), present)
    ]
    required = [*needs, *requirements] if needs or not all(is_met(r, present) for r in requirements) else []
    wanted = [*cargo.companions, *([] if "numpy" in present else [str(numpy_for(version))])]
    if required or wanted:
        layers.insert(0, overlays.resolved(required, wanted, present))
    view = _view(torch, users, python, cargo, sources, holds, work)
    environment = Environment(
        python=str(view.folder / "venv" / "bin" / "python"),
        overlays=tuple(str(layer.site) for layer in layers),
        readable=tuple(cargo.readable),
        expected_version=version.public,
        commit=build.commit,
    )
    return Prepared(environment, (*layers, view, torch))


def _view(
    torch: Entry,
    users: Interpreter,
    python: Interpreter,
    cargo: Cargo,
    sources: Sources,
    holds: ExitStack,
    work: Work,
) -> Entry:
    def make(folder: Path) -> Manifest:
        arguments: list[str | Path] = [
            "venv",
            "--no-project",
            "--relocatable",
            "--python",
            python.base,
            folder / "venv",
        ]
        uv.run_uv(arguments, uv.uv_environment(sources), work)
        cargo.fill(folder / "venv")
        return Manifest(
            kind="environment", title=f"{torch.manifest.title} with {users.python}", owner=torch.key
        )

    key = f"environment-{digest(torch.key, python.base, python.version, environment_fingerprint(users))}"
    return store.obtain(key, make, holds, work)


def _torch_version(python: Interpreter, present: dict[str, Package]) -> Version:
    """A checkout that is only on the path has no metadata."""
    try:
        if "torch" in present:
            return Version(present["torch"].version)
        text = Path(python.torch or "", "version.py").read_text(encoding="utf-8")
        return Version("".join(re.findall(r"""^__version__ *= *["']([^"']+)""", text, re.MULTILINE)))
    except (OSError, InvalidVersion) as error:
        raise BuildUnavailable(f"cannot tell which torch {python.python} has") from error
