"""TARGET, and the options that stand in for it."""

import functools
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click
from click.shell_completion import CompletionItem

from mpsrepro.cli.main import AFTER_DASHES
from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Repro
from mpsrepro.targets.catalogue import catalogue_paths
from mpsrepro.targets.targets import load_targets

_KEY = "mpsrepro.targets"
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


def current_targets() -> Targets | None:
    """None in a command that takes no TARGET."""
    ctx = click.get_current_context()
    if "target_names" in ctx.params and _KEY not in ctx.meta:
        ctx.meta[_KEY] = Targets(
            names=ctx.params["target_names"],
            code=ctx.params["code"],
            module=ctx.params["module"],
            args=ctx.meta.get(AFTER_DASHES, []),
            snippet=ctx.params["snippet"],
            offline=ctx.params.get("offline", False),
        )
    return ctx.meta.get(_KEY)


def _complete(ctx: click.Context, param: click.Parameter, start: str) -> list[CompletionItem]:
    known = [CompletionItem(name) for name in catalogue_paths() if start and name.startswith(start)]
    return known or [CompletionItem(start, type="file")]


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes `targets`."""

    @click.argument("target_names", metavar="[TARGET]... [-- ARGS]", nargs=-1, shell_complete=_complete)
    @click.option("-c", "code", metavar="CODE", help="Take this code as the repro.")
    @click.option("-m", "module", metavar="MODULE", help="Take `python -m MODULE` as the repro.")
    @click.option(
        "--snippet", type=click.IntRange(min=1), metavar="N", help="Take only a report's Nth repro."
    )
    @functools.wraps(command)
    def with_targets(target_names: object, code: object, module: object, snippet: object, **rest: Any) -> Any:
        return command(targets=current_targets(), **rest)

    return with_targets
