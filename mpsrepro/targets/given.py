"""The targets of one command as they were given, and the command line that names one of their repros."""

import functools
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Repro
from mpsrepro.targets.targets import load_targets

_LONGEST_REPEATED_CODE = 200


@dataclass(kw_only=True)
class Targets:
    names: tuple[str, ...]
    code: str | None
    module: str | None
    args: list[str]
    snippet: int | None
    offline: bool

    @property
    def given(self) -> bool:
        return bool(self.names or self.args) or self.code is not None or self.module is not None

    @property
    def is_command(self) -> bool:
        return bool(self.args) and not self.names and self.code is None and self.module is None

    def load(self) -> list[Repro]:
        if self.snippet is None:
            return self._all
        if self.snippet > len(self._all):
            raise InputError(f"--snippet {self.snippet} is past the last, which is {len(self._all)}")
        return [self._all[self.snippet - 1]]

    def refuse_to_overwrite(self, output: Path) -> None:
        inputs = [*self.names, *self.args, *(repro.path for repro in self.load() if repro.path)]
        if output.exists() and any(os.path.exists(name) and output.samefile(name) for name in inputs):
            raise InputError(f"{output} is the input, which is never overwritten: give -o another name")

    def command_for(self, repro: Repro, *words: str) -> str:
        """The line that runs `mpsrepro WORDS` on this one repro."""
        name, *flags = words
        if self.is_command:
            target = []
        elif repro.module:
            target = ["-m", repro.module]
        elif repro.name == "-c":
            target = ["-c", repro.source if len(repro.source) <= _LONGEST_REPEATED_CODE else "CODE"]
        elif repro.from_report:
            target = [*self.names, "--snippet", str(self._all.index(repro) + 1)]
        else:
            target = [repro.name if repro.path else "-"]
        return shlex.join(["mpsrepro", name, *target, *flags, *(["--", *self.args] if self.args else [])])

    @functools.cached_property
    def _all(self) -> list[Repro]:
        return load_targets(
            self.names, code=self.code, module=self.module, args=self.args, offline=self.offline
        )
