"""Extra packages, in a folder of their own that goes in front of an environment.

uv is shown what the environment has through stubs: metadata with no files. So it installs only what is
lacking, keeps the versions that are there where it can, and has to fit everything to the torch under test.
"""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from packaging.version import Version

from mpsrepro.builds import store, uv
from mpsrepro.builds.bytecode import precompile
from mpsrepro.builds.errors import Unresolvable
from mpsrepro.builds.fingerprint import digest, requirements_fingerprint
from mpsrepro.builds.interpreter import Interpreter
from mpsrepro.builds.packages import Package, packages_in, sizes_in
from mpsrepro.builds.settings import without_logins
from mpsrepro.builds.store import Entry, Manifest
from mpsrepro.builds.ties import COMPANIONS, constraints_for
from mpsrepro.builds.work import Work
from mpsrepro.data.build import Sources
from mpsrepro.errors import BuildUnavailable

_STUB = "mpsrepro-stub"


class Overlays(Struct, frozen=True, kw_only=True):
    """Makes the overlays for one build."""

    python: Interpreter
    torch: Version
    sources: Sources
    holds: ExitStack
    work: Work

    def resolved(
        self, required: Sequence[str], wanted: Sequence[str], present: Mapping[str, Package]
    ) -> Entry:
        """`required`, and as many of `wanted` as can be had, with the dependencies that are not `present`."""

        def fill(site: Path) -> list[str]:
            constraints = site.parent / "constraints.txt"
            constraints.write_text("\n".join(constraints_for(self.torch)))
            for package in present.values():
                if package.name != "torch":
                    _write_stub(site, package.name, package.version, _of_its_extras(package))
            torch_stub = _write_stub(site, "torch", str(self.torch), [])
            options = ["--constraints", str(constraints), "--only-binary", ",".join(("numpy", *COMPANIONS))]
            if required:
                self._install([*options, *required], site)
            missing = _try_each(wanted, lambda names: self._install([*options, *required, *names], site))
            if not torch_stub.exists():
                raise BuildUnavailable(f"{', '.join(required)} would replace the torch under test")
            for stub in list(site.glob(f"*.dist-info/{_STUB}")):
                shutil.rmtree(stub.parent)
            return missing

        what = (requirements_fingerprint(required), wanted, self.torch, sorted(map(repr, present.values())))
        return self._obtain([*required, *wanted], what, fill)

    def copies(self, packages: Sequence[Package]) -> Entry:
        """The same versions for this Python, where the index has a wheel of them."""
        pins = sorted(map(repr, packages))

        def fill(site: Path) -> list[str]:
            return _try_each(pins, lambda some: self._install(["--no-deps", "--no-build", *some], site))

        return self._obtain(pins, pins, fill)

    def _obtain(self, names: Sequence[str], what: object, fill: Callable[[Path], list[str]]) -> Entry:
        key = f"packages-{digest(what, self.python.abi)}"
        title = without_logins(
            ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"
        )

        def make(folder: Path) -> Manifest:
            site = folder / "site"
            site.mkdir()
            with self.work.step(key, f"installing {title}"):
                missing = fill(site)
                if packages_in([site]):
                    precompile([site], self.python.base, self.work)
            return Manifest(kind="packages", title=title, provisional=bool(missing), sizes=sizes_in(site))

        return store.obtain(key, make, self.holds, self.work)

    def _install(self, arguments: Sequence[str], site: Path) -> None:
        env = uv.uv_environment(self.sources, nightly=self.torch.is_devrelease)
        uv.install(arguments, site, self.python.base, env, self.work)


def _try_each(names: Sequence[str], install: Callable[[Sequence[str]], None]) -> list[str]:
    """Install all that can be, by halving the list around those that cannot. Returns the latter."""
    try:
        if names:
            install(names)
    except Unresolvable:
        half = len(names) // 2
        return _try_each(names[:half], install) + _try_each(names[half:], install) if half else list(names)
    except BuildUnavailable:
        return list(names)
    return []


def _of_its_extras(package: Package) -> list[str]:
    """An environment that works is not repaired because its pins disagree."""
    return [text for text in package.requirements if "extra" in text.partition(";")[2]]


def _write_stub(site: Path, name: str, version: str, requirements: Sequence[str]) -> Path:
    folder = site / f"{name.replace('-', '_')}-{version}.dist-info"
    extras = sorted(
        {extra for text in requirements for extra in re.findall(r"""extra *== *["']([^"']+)""", text)}
    )
    headers = [
        *("Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"),
        *(f"Provides-Extra: {extra}" for extra in extras),
        *(f"Requires-Dist: {text}" for text in requirements),
    ]
    files = {"METADATA": "\n".join(headers), "WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any", _STUB: ""}
    files["RECORD"] = "\n".join(f"{folder.name}/{file},," for file in (*files, "RECORD"))
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(f"{text}\n", encoding="utf-8")
    return folder / _STUB
