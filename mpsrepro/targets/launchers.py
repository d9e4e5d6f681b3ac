"""Which Python a program on PATH would start."""

import logging
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from mpsrepro.common.errors import InputError

logger = logging.getLogger(__name__)

PYTHON = re.compile(r"python(\d+(\.\d+)?t?)?", re.IGNORECASE)
HEAD_BYTES = 4096
PYENV_SHIM = re.compile(r'^exec "?([^"\n]*pyenv)"? exec ', re.MULTILINE)
# What pip and uv write when the interpreter's path is long, has spaces or may move.
TRAMPOLINE = re.compile(r"""\A#!/bin/sh\n'''exec' (.+) "\$0" "\$@"$""", re.MULTILINE)
OWN_FOLDER = '"$(dirname -- "$(realpath -- "$0")")"'


def is_python(program: str | Path) -> bool:
    return PYTHON.fullmatch(Path(program).name) is not None


def find_program(word: str) -> Path:
    """The path of a command. Links are kept, since a virtual environment's interpreter is one."""
    found = shutil.which(word) or (word if os.path.isfile(word) else None)
    if found is None:
        raise InputError(f"{word}: command not found")
    path = Path(found).absolute()
    shim = PYENV_SHIM.search(head(path))
    return behind_shim(shim[1], path.name) if shim else path


def behind_shim(pyenv: str, name: str) -> Path:
    logger.info("running %s which %s", pyenv, name)
    try:
        answer = subprocess.run([pyenv, "which", name], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"{name} is a pyenv shim, and `pyenv which {name}` failed") from error
    return Path(answer.stdout.strip())


def python_line(script: Path) -> list[str] | None:
    """The interpreter and flags that the script's first lines name, if they name a Python."""
    text = head(script)
    if trampoline := TRAMPOLINE.match(text):
        words = shlex.split(trampoline[1].replace(OWN_FOLDER, shlex.quote(str(script.resolve().parent))))
    else:
        words = text.partition("\n")[0][2:].split() if text.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        words = words[2:] if words[1:2] == ["-S"] else words[1:]
    return words if words and is_python(words[0]) else None


def head(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return os.fsdecode(stream.read(HEAD_BYTES))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
