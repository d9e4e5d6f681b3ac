"""Short digests that change when code changes, and are cheap enough for every command."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mpsrepro.builds.environment.interpreter import Interpreter
from mpsrepro.builds.environment.requirements import local_path

logger = logging.getLogger(__name__)

METADATA_FOLDERS = (".dist-info", ".egg-info")
_CODE = (".py", ".pth", ".so", ".dylib", ".metal", ".metallib")
_OUR_PACKAGE = str(Path(__file__).parents[2])
# A zip ends with the checksums of its members, and a wheel's last member lists all their hashes.
_WHEEL_TAIL = 2**21

Stamp = tuple[str, int, int]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def wheel_fingerprint(wheel: Path) -> str:
    """A digest that is equal for copies of one wheel, wherever they lie."""
    with wheel.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _WHEEL_TAIL))
        return digest(wheel.name, size, hashlib.sha256(file.read()).digest())


def environment_fingerprint(interpreter: Interpreter) -> str:
    """A digest of installed packages by their metadata, and of code edited in place by its files."""
    stamps: list[Stamp] = []
    for folder in interpreter.path:
        entries = _entries(folder)
        installed = [entry for entry in entries if entry.name.endswith(METADATA_FOLDERS)]
        stamps += map(_stamp, installed)
        stamps += _code(folder, descend=not any(entry.name.endswith(".dist-info") for entry in installed))
        for project in filter(None, (editable_project(Path(entry)) for entry in installed)):
            stamps += _project_stamps(project)
    if interpreter.torch:
        stamps += _code(interpreter.torch, descend=False)
        stamps += _code(os.path.join(interpreter.torch, "lib"), descend=False)
    return digest(interpreter, stamps)


def requirements_fingerprint(requirements: Sequence[str]) -> str:
    """A digest of requirements. One that is a file or a folder counts by what it holds now."""
    stamps: list[object] = []
    for path in filter(None, map(local_path, requirements)):
        if path.is_dir():
            stamps += _project_stamps(path)
        elif path.exists():
            stamps.append(wheel_fingerprint(path))
    return digest(tuple(requirements), stamps)


def _project_stamps(project: Path) -> list[Stamp]:
    """The importable code of a source tree, in either of the usual layouts."""
    if Path(_OUR_PACKAGE).parent == project:
        return []
    return [*_code(str(project), descend=True), *_code(str(project / "src"), descend=True)]


def editable_project(metadata_folder: Path) -> Path | None:
    try:
        origin = json.loads((metadata_folder / "direct_url.json").read_bytes())
    except (OSError, ValueError):
        return None
    return Path(unquote(urlsplit(origin["url"]).path)) if origin.get("dir_info", {}).get("editable") else None


def _code(folder: str, *, descend: bool) -> Iterator[Stamp]:
    """The stamps of a folder's code. Only packages are entered: other folders may hold millions of files."""
    for entry in _entries(folder):
        if entry.name.endswith(_CODE):
            yield _stamp(entry)
        elif descend and entry.path != _OUR_PACKAGE and os.path.exists(f"{entry.path}/__init__.py"):
            yield from _package(entry.path)


def _package(folder: str) -> Iterator[Stamp]:
    for entry in _entries(folder):
        if entry.name.endswith(_CODE):
            yield _stamp(entry)
        elif entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
            yield from _package(entry.path)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        logger.debug("changes in %s will go unnoticed: %s", folder, error.strerror)
        return []


def _stamp(entry: os.DirEntry[str]) -> Stamp:
    try:
        status = entry.stat()
    except OSError:
        return entry.path, 0, 0
    return entry.path, status.st_mtime_ns, status.st_size
