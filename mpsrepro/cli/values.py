"""The types of option values."""

import math
import os
import re
from typing import Any

import click

from mpsrepro.common.errors import InputError
from mpsrepro.common.text import parse_size

_DEVICE = re.compile(r"(cpu|mps|cuda|xpu)(:(0|[1-9]\d?))?", re.ASCII)


class Size(click.ParamType[int]):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_size(str(value)) or self.fail("it must be more than 0")
        except InputError as error:
            self.fail(str(error))


class Number(click.ParamType[float]):
    """Finite, and above zero unless `may_be_zero`."""

    name = "number"

    def __init__(self, *, may_be_zero: bool) -> None:
        self._may_be_zero = may_be_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = click.FloatRange(min=0, min_open=not self._may_be_zero).convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value!r} is not a finite number")


class Device(click.ParamType[str]):
    name = "device"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        device = str(value).lower()
        if not _DEVICE.fullmatch(device):
            self.fail(f"{value!r} is not a device: cpu, mps, cuda, cuda:N or xpu")
        return device.removesuffix(":0")


class Variable(click.ParamType[tuple[str, str]]):
    name = "K=V"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, str]:
        name, equals, content = str(value).partition("=")
        return (name, content) if name and equals else self.fail(f"{value!r} is not of the form K=V")


class ExistingPath(click.Path):
    def __init__(self) -> None:
        super().__init__(exists=True, readable=False, resolve_path=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # a shell leaves `--flag=~/x` alone
