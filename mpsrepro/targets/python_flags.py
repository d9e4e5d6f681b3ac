"""Python's own command line."""

import getopt
from collections.abc import Sequence
from typing import NamedTuple

from mpsrepro.common.errors import InputError

X_VARIABLES = {"dev": "PYTHONDEVMODE", "utf8": "PYTHONUTF8", "gil": "PYTHON_GIL"}


class PythonLine(NamedTuple):
    mode: str
    """`-c`, `-m` or `script`."""
    target: str
    args: tuple[str, ...]
    env: dict[str, str]
    """The variables that have the effect of the line's flags."""


def parse_python_line(words: Sequence[str]) -> PythonLine:
    """Reads what follows `python`, which stops taking flags at -c, -m or the script."""
    flags: list[tuple[str, str]] = []
    rest = list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        taken, rest = next_flags(rest)
        flags += taken
        if not taken:
            break
        mode, target = taken[-1]
        if mode in ("-c", "-m"):
            return PythonLine(mode, target, tuple(rest), variables(flags))
    if not rest or rest[0] == "-":
        raise InputError("the python command names nothing to run: add a script, -m MODULE or -c CODE")
    return PythonLine("script", rest[0], tuple(rest[1:]), variables(flags))


def next_flags(words: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """One word's flags, such as `-uBm`, with the next word if it is the last one's value."""
    for count in (1, 2):
        try:
            return getopt.getopt(words[:count], "bBEIOPqsuvW:X:c:m:")[0], words[count:]
        except getopt.GetoptError as error:
            problem = error.msg
    raise InputError(f"cannot run this python command: {problem}")


def variables(flags: list[tuple[str, str]]) -> dict[str, str]:
    """The variables that act as these flags. Other flags change only what Python logs, caches or reads."""
    names = [flag for flag, _ in flags]
    found = {
        "PYTHONOPTIMIZE": str(names.count("-O") or ""),
        "PYTHONNOUSERSITE": "1" if {"-s", "-I"} & set(names) else "",
        "PYTHONWARNINGS": ",".join(value for flag, value in flags if flag == "-W"),
    }
    for option, _, setting in (value.partition("=") for flag, value in flags if flag == "-X"):
        if option in X_VARIABLES:
            found[X_VARIABLES[option]] = setting or "1"
    return {name: value for name, value in found.items() if value}
