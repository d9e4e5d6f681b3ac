"""What is kept for each repository: where it lies, and how each build from it went."""

import hashlib
import logging
import os
import re
import shutil
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from mpsrepro.builds.source.recipes import switches
from mpsrepro.builds.source.steps import machine_failure
from mpsrepro.common.errors import InputError
from mpsrepro.common.home import home_folder
from mpsrepro.common.text import without_logins
from mpsrepro.data.build import Sources

logger = logging.getLogger(__name__)

PYTORCH = "https://github.com/pytorch/pytorch"
_FORMAT = 1
_LOGS_KEPT = 200
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[^/:]+:")


def clone_path(sources: Sources) -> Path | None:
    """Where `--repo` points, unless it is a URL."""
    if not sources.repo:
        return None
    path = Path(os.path.expanduser(sources.repo))
    return None if _URL.match(sources.repo) and not os.path.isdir(path) else path.resolve()


def source_folder(sources: Sources) -> Path:
    location = str(clone_path(sources) or sources.repo or PYTORCH)
    name = re.sub(r"[^A-Za-z0-9]", "", Path(without_logins(location)).stem)[:40]
    return home_folder("source") / f"{name}-{_digest(location)}"


def source_folders() -> list[Path]:
    return sorted(path for path in home_folder("source").iterdir() if path.is_dir())


def lock(folder: Path, purpose: str) -> FileLock:
    """A lock on the folder. It lies beside the folder, so that it outlives a removal."""
    return FileLock(folder.with_name(f"{folder.name}.{purpose}.lock"))


def remove_source_folder(folder: Path) -> bool:
    """Remove a checkout and its logs. False when another command is fetching or building there."""
    try:
        with lock(folder, "build").acquire(timeout=0), lock(folder, "fetch").acquire(timeout=0):
            logger.info("removing %s", folder)
            shutil.rmtree(folder)
    except Timeout:
        return False
    return True


def recipe_key(sources: Sources) -> str:
    """A digest that differs whenever one commit would be built in another way."""
    return _digest(sources.build_command or ascii(sorted(switches(sources).items())))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


class BuildRecord(msgspec.Struct, frozen=True, kw_only=True):
    """One build that ran to its end."""

    format: int
    seconds: float
    failure: str | None


class Records:
    """The logs and results of the builds made from one repository in one way."""

    def __init__(self, sources: Sources) -> None:
        self._folder = source_folder(sources) / "logs"
        self._key = recipe_key(sources)

    def new_log(self, commit: str) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        newest_first = sorted(self._folder.glob("*.log"), key=os.path.getmtime, reverse=True)
        for log in newest_first[_LOGS_KEPT - 1 :]:
            log.with_suffix(".json").unlink(missing_ok=True)
            log.unlink()
        return self._folder / f"{commit}-{self._key}.log"

    def note(self, commit: str, seconds: float, failure: str | None) -> None:
        partial = self._folder / f"{commit}-{self._key}.partial"
        partial.write_bytes(
            msgspec.json.encode(BuildRecord(format=_FORMAT, seconds=seconds, failure=failure))
        )
        partial.replace(partial.with_suffix(".json"))

    def attempts(self) -> dict[str, BuildRecord]:
        """The record of each commit that was built, or that failed to build."""
        paths = self._folder.glob(f"*-{self._key}.json")
        records = {path.name.partition("-")[0]: _read_record(path) for path in paths}
        # Earlier releases recorded the machine's failures too.
        return {commit: each for commit, each in records.items() if not machine_failure([each.failure or ""])}


def _read_record(path: Path) -> BuildRecord:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if fields.get("format", _FORMAT) != _FORMAT:
            raise InputError(f"the build record {path} is from a newer mpsrepro: upgrade, or delete it")
        return msgspec.convert(fields, BuildRecord)
    except msgspec.DecodeError as error:
        raise InputError(f"the build record {path} is damaged ({error}): delete it") from error
