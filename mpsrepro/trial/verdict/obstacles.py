"""Failures that say nothing about PyTorch: the sandbox denied something, or a module is missing."""

import errno
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mpsrepro.data.family import Family
from mpsrepro.probe.protocol.events import ExceptionData
from mpsrepro.probe.sandbox.policy import Policy

_DENIED = (errno.EACCES, errno.EPERM, errno.EXDEV)
_DENIED_IN_WORDS = re.compile(r"Permission denied|Operation not permitted|cannot be opened|os error (1|13)\b")
_OFFLINE_IN_WORDS = re.compile(
    r"failure in name resolution|nodename nor servname|Could not resolve host|Couldn't connect to server"
    r"|(?:urlopen error|new connection:|PermissionError:) \[Errno (?:1|13)\] [\w ]+(?:$|[>'\"])",
    re.MULTILINE,
)
_QUOTED_OR_PATH = re.compile(r"""['"\u2018]([^'"\u2019\n]+)['"\u2019]|((?:/|\b\w[\w.-]*/)[^\s:'",)]+)""")
_MISSING_IN_WORDS = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)
_MISSING_MAIN = re.compile(r"python[^/:\s]*: No module named (\w+)$", re.MULTILINE)  # of `python -m`
_DENIED_SAVE = "open file failed with strerror: Permission denied"  # torch.save names no file
_NO_NUMPY = "Numpy is not available"
_WRAPPERS_OF_IMPORTS = ("ModuleNotFoundError", "RuntimeError", "SystemExit")
_LONGEST_LINE = 2000
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "whisper": "openai-whisper",
    "yaml": "pyyaml",
}
_TRUST = "or run it without a sandbox: --trust"


class Obstacle(NamedTuple):
    family: Family
    message: str


def sandbox_denial(
    chain: Sequence[ExceptionData], output: str, policy: Policy, folder: Path
) -> Obstacle | None:
    """`output` tells of denials in native code and child processes. It names files relative to `folder`."""
    for link in chain:
        if link["errno"] in _DENIED and link["paths"]:
            if denial := next(_denied_paths(link["paths"], policy), None):
                return denial
        elif not policy.network and (link["name"] == "gaierror" or _is_refused_socket(link)):
            return _denied_network()
        elif link["errno"] == errno.EPERM:
            return Obstacle(Family.SANDBOX, "the sandbox denied a system call; run it without one: --trust")
    text = "\n".join([*(link["text"] for link in chain if link["errno"] is None), output])
    for line in reversed(text.splitlines()):
        if _DENIED_IN_WORDS.search(line):
            names = [quoted or bare for quoted, bare in _QUOTED_OR_PATH.findall(line[:_LONGEST_LINE])]
            # A shell's complaint starts with its own path.
            paths = [os.path.realpath(folder / name) for name in reversed(names) if "\0" not in name]
            if denial := next(_denied_paths(paths[:1], policy), None):
                return denial
    if _DENIED_SAVE in text:
        return Obstacle(
            Family.SANDBOX, f"the sandbox denied writing a file; allow it with --allow-write PATH, {_TRUST}"
        )
    return _denied_network() if not policy.network and _OFFLINE_IN_WORDS.search(text) else None


def missing_module(
    chain: Sequence[ExceptionData], output: str, policy: Policy | None, folder: str
) -> Obstacle | None:
    """`folder` is the first on the repro's `sys.path`."""
    names = [link["module"] for link in chain if link["module"]] if _is_import_error(chain) else []
    names += _MISSING_IN_WORDS.findall(output)[-1:] or _MISSING_MAIN.findall(output)[-1:]
    if chain and _NO_NUMPY in chain[0]["text"]:
        names.append("numpy")
    # A missing submodule is an API that this version lacks, which no other package supplies.
    name = next((name for name in names if name.isidentifier()), None)
    if name is None:
        return None
    beside = any(os.path.exists(os.path.join(folder, name + end)) for end in (".py", "/__init__.py"))
    if beside and policy and (denial := next(_denied_paths([folder], policy), None)):
        return denial
    return Obstacle(
        Family.MISSING_MODULE, f"no module named {name}; add it with --with {_DISTRIBUTIONS.get(name, name)}"
    )


def _is_import_error(chain: Sequence[ExceptionData]) -> bool:
    """An import that was caught, and then followed by another failure, is not the cause."""
    return bool(chain) and (
        chain[0]["name"].endswith("ImportError") or chain[0]["name"] in _WRAPPERS_OF_IMPORTS
    )


def _is_refused_socket(link: ExceptionData) -> bool:
    return link["errno"] == (errno.EPERM if sys.platform == "darwin" else errno.EACCES)


def _denied_network() -> Obstacle:
    return Obstacle(
        Family.SANDBOX, f"the sandbox denied the network; allow it with --allow-network, {_TRUST}"
    )


def _denied_paths(paths: Sequence[str], policy: Policy) -> Iterator[Obstacle]:
    for path in paths:
        if policy.can_write(path):
            continue
        if policy.can_read(path) or not os.path.lexists(path):
            denied, flags = "writing", f"--allow-write {shlex.quote(_nearest_existing(path))}"
        else:
            denied, flags = "access to", f"--allow-read {shlex.quote(path)} (--allow-write to change it)"
        yield Obstacle(Family.SANDBOX, f"the sandbox denied {denied} {path}; allow it with {flags}, {_TRUST}")


def _nearest_existing(path: str) -> str:
    return next(str(place) for place in (Path(path), *Path(path).parents) if os.path.exists(place))
