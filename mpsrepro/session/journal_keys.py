"""What an outcome depends on besides the build and the machine, as digests for the journal."""

import ast
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from mpsrepro import __version__
from mpsrepro.common.syntax import parse_or_none
from mpsrepro.data.build import Environment, Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Trial
from mpsrepro.trial.process.variables import variables_for

_RULES_OF_A_RUN = "0.1.0"
"""The release since which a recorded run is still good. Any change to a run's key makes all be run again."""

_TERMINAL_STATE = re.compile(r"(_|PATH|OLDPWD|SHLVL|COLUMNS|LINES|WINDOWID)$|I?TERM|TMUX|SSH_|.*SESSION")
_DOWNLOAD_TUNING = re.compile(r"HF_HUB_(DISABLE_\w+|\w+_TIMEOUT)")
"""These change no outcome, and the key of a sandboxed trial lacked them in release 0.1.0."""
_LARGEST_FILE_READ = 16 << 20
_LAST_FIELD_OF_0_1 = {Options: "leak", Sources: "platforms"}


def repro_fingerprint(repro: Repro) -> str:
    """Covers the repro, the modules beside it that it imports, and the files that these name."""
    folders = filter(None, [repro.path and os.path.dirname(repro.path), repro.folder])
    beside = [sorted(neighbours(repro, Path(folder)).items()) for folder in folders]
    files = sorted((name, hashlib.sha256(data).digest()) for name, data in repro.files.items())
    parts = repro.source, repro.module, repro.args, repro.env, files, list(filter(None, beside))
    return _digest(*parts, *filter(None, [repro.patch]))


def trial_fingerprint(trial: Trial, repro: str, build_and_machine: str) -> str:
    """The key of a trial. `repro` is its repro's fingerprint."""
    # Where a build came from is part of its identity, so `--offline` goes on where a search stopped.
    options = structs.replace(trial.options, sources=Sources(), env=dict(sorted(trial.options.env.items())))
    place = (trial.repro.path, trial.repro.folder, options.trust and os.getcwd())
    if trial.runs_the_repro:
        rules, task = _RULES_OF_A_RUN, ("run", {"measured_for": trial.series} if trial.series else {})
    else:
        rules, task = __version__, ("task", trial.task.to_json())
    work = (*task, trial.repetition, trial.requirements, trial.repro.header.leak)
    return _digest(rules, repro, place, build_and_machine, _OptionsInKey(options), work, _variables(trial))


class _OptionsInKey:
    """Spells options as release 0.1.0 did. One that was added since counts only when it is set."""

    def __init__(self, options: Options | Sources) -> None:
        self._options = options

    def __repr__(self) -> str:
        kind = type(self._options)
        values, defaults = structs.asdict(self._options), structs.asdict(kind())
        last = list(values).index(_LAST_FIELD_OF_0_1[kind])
        spelt = (
            f"{name}={_OptionsInKey(value) if isinstance(value, Sources) else value!r}"
            for place, (name, value) in enumerate(values.items())
            if place <= last or value != defaults[name]
        )
        return f"{kind.__name__}({', '.join(spelt)})"


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _variables(trial: Trial) -> list[tuple[str, str]]:
    """Those that the trial gets, but for the ones that differ from one terminal to the next."""
    variables = variables_for(trial, Environment(python=""))
    if not trial.options.trust:
        variables = {name: value for name, value in variables.items() if not _DOWNLOAD_TUNING.fullmatch(name)}
    return sorted(item for item in variables.items() if not _TERMINAL_STATE.match(item[0]))


def neighbours(repro: Repro, folder: Path) -> dict[str, str]:
    """Only what is named counts: a log or a report that is written beside the script changes nothing."""
    found: dict[str, str] = {}
    names = {*_names_in(repro.source), repro.module or ""}
    names.update(part for argument in repro.args for part in argument.split("="))
    unvisited = list(names)
    while unvisited:
        for path in _files_called(unvisited.pop(), folder, names):
            if str(path) in found or str(path) == repro.path:
                continue
            with suppress(OSError):
                found[str(path)] = _state(path)
                if path.suffix == ".py":
                    new = set(_names_in(path.read_bytes())) - names
                    names |= new
                    unvisited += new
    return found


def _names_in(source: str | bytes) -> Iterator[str]:
    """Imported modules, and strings that could name a module or a file."""
    tree = parse_or_none(source)
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.alias(name=name) | ast.ImportFrom(module=str(name)) | ast.Constant(value=str(name)):
                yield name


def _files_called(name: str, folder: Path, names: set[str]) -> list[Path]:
    if not name.strip("./"):
        return []
    module = name.partition(".")[0]
    try:
        # An inner folder counts if it is named too, as in `os.path.join`.
        files = list(_within(folder / name, names.__contains__))
        if module.isidentifier():
            package = _within(folder / module, lambda inner: True)
            files += [folder / f"{module}.py", *(path for path in package if path.name.endswith(".py"))]
        return [path for path in files if path.is_file() and path.is_relative_to(folder)]
    except (OSError, ValueError):
        return []


def _within(path: Path, is_entered: Callable[[str], bool]) -> Iterator[Path]:
    """The path, and what it holds. Unlike `rglob` it does not recurse, which deep folders would overflow."""
    yield path
    folders = [path]
    while folders:
        for inner in folders.pop().glob("*"):
            yield inner
            if is_entered(inner.name) and inner.is_dir() and not inner.is_symlink():
                folders.append(inner)


def _state(path: Path) -> str:
    status = path.stat()
    if status.st_size > _LARGEST_FILE_READ:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    return hashlib.sha256(path.read_bytes()).hexdigest()
