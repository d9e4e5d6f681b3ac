"""Bytecode for what is stored: a sandbox cannot write it, and torch imports three times slower without."""

from collections.abc import Iterable
from pathlib import Path

from mpsrepro.builds.work import Work
from mpsrepro.common.home import home_folder

_SCRIPT = Path(__file__).with_name("precompile.py")


def bytecode_pool() -> Path:
    return home_folder("store", "bytecode")


def precompile(folders: Iterable[Path], python: str, work: Work) -> None:
    """A failure costs only time, and so is not reported."""
    work.run([python, "-I", "-S", "-W", "ignore", str(_SCRIPT), str(bytecode_pool()), *map(str, folders)])
