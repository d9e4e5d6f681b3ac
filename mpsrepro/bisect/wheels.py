"""A folder of wheels as a stage."""

import os
import re
from collections.abc import Sequence
from functools import cmp_to_key
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from packaging.version import InvalidVersion, Version

from mpsrepro.bisect.commits.stage import is_older
from mpsrepro.builds.index.listing import wheels_in
from mpsrepro.builds.spec import resolve_build
from mpsrepro.common.errors import InputError
from mpsrepro.common.versions import day_of, public_version
from mpsrepro.data.build import Build, Sources

Name = TypeVar("Name", str, Version)


def ordered_wheels(folder: Path, sources: Sources) -> list[Build]:
    """By version. Source builds of one version differ only in a hash, so the repository orders those."""
    wheels = wheels_in(folder, sources)
    if len(wheels) < 2:
        raise InputError(f"{folder} holds only one version of torch, and a bisect needs two")
    groups = (list(group) for _, group in groupby(wheels, lambda wheel: _version(wheel).public))
    return [wheel for group in groups for wheel in _by_commit(group, sources)]


def wheel_named(spec: str, wheels: Sequence[Build]) -> Build | None:
    """With a folder, a version or a date means the wheel in it. None for any other BUILD."""
    if not wheels:
        return None
    if os.path.exists(spec):
        return next((w for w in wheels if w.location and os.path.samefile(w.location, spec)), None)
    if spec == "latest":
        return wheels[-1]
    if re.fullmatch(r"\d{4}-?\d\d-?\d\d", spec):
        day = spec.replace("-", "")
        nightlies = [wheel for wheel in wheels if day_of(_version(wheel))]
        return _among(spec, nightlies, [str(_version(wheel).dev) for wheel in nightlies], day)
    try:
        version = Version(spec)
    except InvalidVersion:
        return None
    names = [
        _version(wheel) if version.local else public_version(wheel.version) or version for wheel in wheels
    ]
    return _among(spec, wheels, names, version)


def _among(spec: str, wheels: Sequence[Build], names: Sequence[Name], wanted: Name) -> Build:
    if wanted in names:
        return wheels[names.index(wanted)]
    older = sum(name < wanted for name in names)
    nearest = " and ".join(str(wheel.version) for wheel in wheels[max(older - 1, 0) : older + 1])
    raise InputError(f"the folder has no wheel of {spec}" + (f"; nearest: {nearest}" if nearest else ""))


def _by_commit(wheels: list[Build], sources: Sources) -> list[Build]:
    if len(wheels) < 2 or not all(re.search(r"a0\+git[0-9a-f]{7,}$", w.version or "") for w in wheels):
        return wheels
    try:
        commits = {wheel: resolve_build(wheel.version, sources) for wheel in wheels}
    except InputError as error:
        raise InputError(f"these wheels can only be ordered by their commits (--repo): {error}") from error

    def compare(a: Build, b: Build) -> int:
        return -1 if is_older(commits[a], commits[b], sources) else 1

    return sorted(wheels, key=cmp_to_key(compare))


def _version(wheel: Build) -> Version:
    return Version(wheel.version or "")
