"""The options that commands share, and the one place where any option's value is checked."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from mpsrepro.builds.environment.requirements import checked_requirement, read_requirements
from mpsrepro.common.errors import InputError
from mpsrepro.common.progress import Progress
from mpsrepro.common.text import parse_size, with_escaped_login, without_logins
from mpsrepro.data.build import Sources
from mpsrepro.data.trial import Options

Text = str | os.PathLike[str]
Several = Text | Sequence[Text]
"""One value, or a list of them, for an option that may be repeated."""
T = TypeVar("T")

MOST_JOBS = 256
MOST_REPEATS = 1_000_000
_DEVICE = re.compile(r"(cpu|mps|cuda|xpu)(:(0|[1-9]\d?))?", re.ASCII)


class CommonOptions(TypedDict, total=False):
    """The flags of every command that runs trials. None means that one is not given."""

    device: str | None
    timeout: float | None
    memory: int | str | None
    jobs: int | None
    no_watch: bool
    watch_once: bool
    watch_all: bool
    rtol: float | None
    atol: float | None
    env: Mapping[str, str] | Sequence[str] | None
    allow_read: Several | None
    allow_write: Several | None
    allow_network: bool
    trust: bool
    with_: Several | None
    requirements: Several | None
    index_url: Text | None
    nightly_url: Text | None
    channel: str | None
    repo: Text | None
    build_command: str | None
    offline: bool
    progress: Progress | None


class TargetOptions(CommonOptions, total=False):
    """And what stands in for a TARGET: `-c`, `-m`, and what follows `--`."""

    code: str | None
    module: str | None
    args: Sequence[str] | None
    snippet: int | None


class _WorkerOptions(TypedDict, total=False):
    cluster: str | None
    machine: str | None
    tls: Text | None
    cluster_wait: float | None


class ClusterOptions(TargetOptions, _WorkerOptions):
    """For a command that takes a TARGET, and can use a cluster."""


class TriageOptions(CommonOptions, _WorkerOptions):
    """Nothing stands in for a report."""


def checked(name: str, value: object, convert: Callable[[Any], T]) -> T | None:
    """An option's value as `convert` reads it, or None if it is not given. The error names the flag."""
    try:
        return None if value is None else convert(value)
    except (InputError, ValueError, TypeError) as error:
        raise InputError(f"Invalid value for '{_flag(name)}': {error}") from error


def text(value: Text) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{value!r} is not text")
    return os.fspath(value)


def path(value: Text) -> Path:
    return Path(text(value))


def several(value: Several) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, Sequence) and not isinstance(value, str) else [value]))


def count_up_to(most: float = math.inf) -> Callable[[Any], int]:
    def count(value: Any) -> int:
        if not isinstance(value, int) or not 1 <= value <= most:
            raise ValueError(
                f"{value!r} is not a whole number from 1{f' to {most:,}' if most < math.inf else ' up'}"
            )
        return value

    return count


def at_least_zero(value: float | str) -> float:
    if not 0 <= (number := float(value)) < math.inf:
        raise ValueError(f"{value!r} is not a finite number of 0 or more")
    return number


def pattern(value: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return value if isinstance(value, re.Pattern) else re.compile(value, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from error


def above_zero(value: float | str) -> float:
    if not 0 < (number := float(value)) < math.inf:
        raise ValueError(f"{value!r} is not a finite number above 0")
    return number


def _location(value: Text) -> str:
    return with_escaped_login(text(value))


def _size(value: int | str) -> int:
    if not (size := parse_size(str(value))):
        raise ValueError("it must be more than 0")
    return size


def _device(value: str) -> str:
    if not _DEVICE.fullmatch(device := str(value).lower()):
        raise ValueError(f"{value!r} is not a device: cpu, mps, cuda, cuda:N or xpu")
    return device.removesuffix(":0")


def _variables(value: Mapping[str, str] | Several) -> tuple[str, ...]:
    pairs = tuple(f"{name}={value[name]}" for name in value) if isinstance(value, Mapping) else several(value)
    for pair in pairs:
        if pair.find("=") < 1:
            raise ValueError(f"{pair!r} is not of the form K=V")
    return pairs


def _existing_paths(value: Several) -> tuple[str, ...]:
    names = [os.path.expanduser(name) for name in several(value)]  # a shell leaves `--flag=~/x` alone
    for name in names:
        if not os.path.exists(name):
            raise ValueError(f"{name!r} does not exist")
    return tuple(map(os.path.realpath, names))


# Each option that changes a trial, and so is repeated in the commands that we suggest.
_READERS: dict[str, Callable[[Any], Any]] = {
    "device": _device,
    "timeout": above_zero,
    "memory": _size,
    "no_watch": bool,
    "watch_once": bool,
    "watch_all": bool,
    "rtol": at_least_zero,
    "atol": at_least_zero,
    "env": _variables,
    "allow_read": _existing_paths,
    "allow_write": _existing_paths,
    "allow_network": bool,
    "trust": bool,
    "with_": several,
    "requirements": several,
    "index_url": _location,
    "nightly_url": _location,
    "channel": text,
    "repo": _location,
    "build_command": text,
    "offline": bool,
}


class TrialFlags:
    """The common options, checked."""

    def __init__(self, given: Mapping[str, object]) -> None:
        values = {name: checked(name, given.get(name), read) for name, read in _READERS.items()}
        self._values: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
        for name in ("watch_once", "watch_all"):
            if values["no_watch"] and values[name]:
                raise InputError(f"--no-watch and {_flag(name)} exclude each other")
        # The trials share one GPU, and its memory.
        self.jobs = checked("jobs", given.get("jobs"), count_up_to(MOST_JOBS)) or min(os.cpu_count() or 1, 4)

    def options(self, *, leak: bool, user_python: str | None) -> Options:
        values = dict(self._values)
        no_watch, watch_once = values.pop("no_watch", False), values.pop("watch_once", False)
        listed = [line for name in values.pop("requirements", ()) for line in read_requirements(Path(name))]
        sources = {name: values.pop(name) for name in Sources.__struct_fields__ if name in values}
        return Options(
            env=dict(pair.split("=", 1) for pair in values.pop("env", ())),
            watch="off" if no_watch else "only" if watch_once else "second",
            requirements=(*map(checked_requirement, values.pop("with_", ())), *listed),
            sources=Sources(**sources, user_python=user_python),
            leak=leak,
            **values,
        )

    def words(self) -> Iterator[str]:
        """The options as they would be typed, but for the logins in URLs."""
        for name, value in self._values.items():
            for item in value if isinstance(value, tuple) else [value]:
                if item is not False:
                    yield _flag(name)
                if not isinstance(item, bool):
                    yield f"{item:g}" if isinstance(item, float) else without_logins(str(item))


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")
