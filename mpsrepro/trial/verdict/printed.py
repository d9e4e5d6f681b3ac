"""Compare what two runs of a snippet printed, where its text shows that they should print the same."""

import ast
import math
import re

from mpsrepro.common.syntax import parse_or_none
from mpsrepro.data.repro import Repro

_PURE_MODULES = {
    "torch",
    "numpy",
    "math",
    "cmath",
    "itertools",
    "functools",
    "operator",
    "collections",
    "copy",
}
_PURE_MODULES |= {
    "typing",
    "dataclasses",
    "contextlib",
    "warnings",
    "json",
    "re",
    "enum",
    "abc",
    "__future__",
}
_PURE_ATTRIBUTES = {"os": {"environ"}, "sys": {"exit", "stdout", "stderr", "argv", "version"}}
# Addresses, hash order, files, clocks, memory counters, memory that nothing has written, and private state.
_IMPURE_NAME = re.compile(
    r"id|hash|(frozen)?set|open|input|eval|exec|__import__|load\w*|save\w*|memmap|hub|distributed|multiprocessing"
    r"|\w*(file|data_ptr|empty|memory|time|profil|benchmark|[sS]torage|rng|seed)\w*|Event|random"
    r"|resize_?|new|ndarray|ctypes|\w*Tensor|_[a-zA-Z]\w*"
)
_HARMLESS = {"manual_seed", "manual_seed_all", "empty_cache", "storage_offset"}
_VALUE = re.compile(r"(?<![\w.])(?:[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|inf|nan)|True|False)(?![\w.])")
_RELATIVE, _ABSOLUTE = 2e-2, 1e-3
_SHOWN = 120


def is_repeatable(repro: Repro) -> bool:
    """Errs towards no. Unseeded random ops and threads are noticed by the watched run itself."""
    tree = None if repro.module or repro.is_program else parse_or_none(repro.source)
    if tree is None:
        return False
    nodes = list(ast.walk(tree))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    return all(_is_pure(node, id(node) in called) for node in nodes)


def _is_pure(node: ast.AST, is_called: bool) -> bool:
    match node:
        case ast.Import(names=aliases):
            return all(
                _is_pure_module(a.name) or (a.name in _PURE_ATTRIBUTES and not a.asname) for a in aliases
            )
        case ast.ImportFrom(module=module, names=aliases):
            return _is_pure_module(module or "") and all(_is_pure_name(alias.name) for alias in aliases)
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in _PURE_ATTRIBUTES:
            return name in _PURE_ATTRIBUTES[module]
        case ast.Attribute(attr=name):
            return _is_pure_name(name) or name == "eval" or (name == "Tensor" and not is_called)
        case ast.Name(id=name) if is_called:
            return _is_pure_name(name)
    return not isinstance(node, ast.Set | ast.SetComp)


def _is_pure_module(name: str) -> bool:
    package, *parts = name.split(".")
    return package in _PURE_MODULES and all(map(_is_pure_name, parts))


def _is_pure_name(name: str) -> bool:
    return name in _HARMLESS or not _IMPURE_NAME.fullmatch(name)


def first_difference(one: str, other: str) -> tuple[str, str] | None:
    """The first pair of lines whose values differ by more than rounding could explain."""
    ours, theirs = _values(one), _values(other)
    for (value, line), (other_value, other_line) in zip(ours, theirs, strict=False):
        if not _is_close(value, other_value):
            return line.strip()[:_SHOWN], other_line.strip()[:_SHOWN]
    return None


def _values(text: str) -> list[tuple[str, str]]:
    return [(value, line) for line in text.splitlines() for value in _VALUE.findall(line)]


def _is_close(one: str, other: str) -> bool:
    if one == other or {one, other} & {"True", "False"}:
        return one == other
    if all(value.lstrip("+-").isdigit() for value in (one, other)):
        return False
    decimals = max(len(value.partition(".")[2]) for value in (one, other))
    last_digit = 1.5 * 10.0 ** -max(decimals, 1)
    return math.isclose(float(one), float(other), rel_tol=_RELATIVE, abs_tol=max(_ABSOLUTE, last_digit))
