"""Versions of a script in which one statement copies or casts its operands."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mpsrepro.common.syntax import parse_or_none

_DOUBLE = re.compile(r"(?<=\.)(float64|double)\b")
_NARROWER = {"float64": "float32", "double": "float"}
_NEVER_TENSORS = (ast.Constant, ast.UnaryOp, ast.Lambda, ast.JoinedStr, ast.Starred, ast.Dict)
_STAND_ALONE = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_CHECKS = re.compile(r"print|assert\w*|allclose|equal")


class LineEdit(NamedTuple):
    source: str
    statement: str
    """The changed lines."""


class EditableStatement:
    """The innermost simple statement at a line."""

    def __init__(self, source: str, node: ast.stmt, modules: set[str]) -> None:
        self._lines = source.encode().splitlines(keepends=True)  # columns count bytes
        self._node, self._modules = node, modules
        self._span = slice(node.lineno - 1, node.end_lineno)

    @classmethod
    def at(cls, source: str, line: int) -> "EditableStatement | None":
        tree = parse_or_none(source)
        nodes = list(ast.walk(tree)) if tree else []
        modules = {(n.asname or n.name).partition(".")[0] for n in nodes if isinstance(n, ast.alias)}
        for node in nodes:
            is_simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
            if isinstance(node, ast.stmt) and is_simple and node.lineno <= line <= (node.end_lineno or 0):
                return cls(source, node, modules)
        return None

    def with_method(self, method: str, op: str) -> Iterator[LineEdit]:
        """`.method()` on each operand of the calls that are named like `op`, or else of any call."""
        nodes = [node for node in ast.walk(self._node) if isinstance(node, ast.Call | ast.BinOp)]
        named = [node for node in nodes if _called(node).strip("_") == op]
        for node in named or (node for node in nodes if not _CHECKS.fullmatch(_called(node))):
            operands = self._operands(node)
            yield from (self._edited([operand], method) for operand in operands)
            if len(operands) > 1:
                yield self._edited(operands, method)

    def in_single_precision(self) -> Iterator[LineEdit]:
        before = b"".join(self._lines[self._span]).decode()
        after = _DOUBLE.sub(lambda name: _NARROWER[name[0]], before)
        if after != before:
            yield self._replaced([after.encode()])

    def _operands(self, node: ast.Call | ast.BinOp) -> list[ast.expr]:
        """Not what is written to: a write to a copy would be lost, and the script might pass for that."""
        if isinstance(node, ast.BinOp):
            found = [node.left, node.right]
        else:
            owner = node.func.value if isinstance(node.func, ast.Attribute) else None
            found = [owner] if owner and not self._is_module(owner) else []
            for argument in (*node.args, *(each.value for each in node.keywords if each.arg != "out")):
                found += argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]
            found = found[_called(node).endswith("_") :]
        return [each for each in found if not isinstance(each, _NEVER_TENSORS) and not self._is_module(each)]

    def _is_module(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id in self._modules

    def _edited(self, operands: Sequence[ast.expr], method: str) -> LineEdit:
        insertions = []
        for operand in operands:
            opening, closing = ("", "") if isinstance(operand, _STAND_ALONE) else "()"
            insertions.append((operand.lineno, operand.col_offset, opening))
            insertions.append((operand.end_lineno or 0, operand.end_col_offset or 0, f"{closing}.{method}()"))
        lines = self._lines[self._span]
        for line, column, text in sorted(insertions, reverse=True):
            row = line - self._node.lineno
            lines[row] = lines[row][:column] + text.encode() + lines[row][column:]
        return self._replaced(lines)

    def _replaced(self, statement: list[bytes]) -> LineEdit:
        lines = list(self._lines)
        lines[self._span] = statement
        return LineEdit(b"".join(lines).decode(), b"".join(statement).decode().strip())


def _called(node: ast.Call | ast.BinOp) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")
