"""The user's own command, as typed after `--`: a console script or a `python ...` line."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Repro
from mpsrepro.targets.launchers import find_program, is_python, python_line
from mpsrepro.targets.python_flags import PythonLine, parse_python_line
from mpsrepro.targets.scripts import module, script, script_file

VARIABLE = re.compile(r"[A-Za-z_]\w*=")


def load_command(words: Sequence[str]) -> Repro:
    first, *rest = words
    if VARIABLE.match(first):
        raise InputError(f"a command cannot start with a variable: put --env {shlex.quote(first)} before --")
    program = find_program(first)
    if is_python(program):
        return python_command(program, parse_python_line(rest))
    if line := python_line(program):
        interpreter, *flags = line
        repro = python_command(find_program(interpreter), parse_python_line([*flags, str(program), *rest]))
        return replace(repro, name=first)
    if program.suffix == ".py":
        return replace(script_file(program, first), args=tuple(rest), folder=os.getcwd(), is_program=True)
    raise InputError(
        f"{first} is not a Python program: after -- give a console script, or the `python ...` line it runs"
    )


def python_command(interpreter: Path, line: PythonLine) -> Repro:
    if line.mode == "-m":
        repro = module(line.target)
    elif line.mode == "-c":
        repro = script(line.target, "-c")
    else:
        repro = script_file(Path(line.target), line.target)
    return replace(
        repro, args=line.args, env=line.env, folder=os.getcwd(), is_program=True, interpreter=str(interpreter)
    )
