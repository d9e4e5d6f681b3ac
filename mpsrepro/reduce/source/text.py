"""What can be told of a candidate without running it, and how its text is tidied."""

import ast
import re
import warnings
from itertools import takewhile

import libcst as cst

from mpsrepro.probe.devices import kind_of
from mpsrepro.probe.process.moving import MPS_NAME
from mpsrepro.reduce.source.edits import edited, find

_LONGEST_LINE = 110
_METADATA = re.compile(r"^# /// script\n(?:#.*\n)*?# ///\n", re.MULTILINE)
_MPS_GUARD = re.compile(r"torch\.(backends\.)?mps\.is_(available|built)\(\)")
_MPS_CHORE = re.compile(r"torch\.mps\.(synchronize|empty_cache)\(\)")


def parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(
                source, "candidate", "exec", dont_inherit=True
            )  # `return` outside a function still parses
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def size(source: str, tree: ast.Module) -> tuple[int, ...]:
    """Long lines count as several, so that inlining stops where a person would."""
    lines = sum(-(-len(line) // _LONGEST_LINE) for line in source.splitlines())
    numbers = [
        node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and type(node.value) is int
    ]
    return lines, len(source), sum(numbers)


def unbound_names(tree: ast.Module) -> set[str]:
    """Names that are read and never given a value, built-in ones among them."""
    read, bound = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                read.add(name)
            case ast.alias(name=name, asname=alias):
                bound.add(alias or name.partition(".")[0])
            case _:
                bound |= {getattr(node, field, "") for field in ("id", "arg", "name")}
    return read - bound


def statement_at(source: str, line: int | None) -> str | None:
    """The innermost statement at a line, without its body, in a form that its place does not change."""
    tree = parse(source)
    holding = [
        node
        for node in (ast.walk(tree) if tree and line else ())
        if isinstance(node, ast.stmt) and node.lineno <= (line or 0) <= (node.end_lineno or 0)
    ]
    return ast.unparse(holding[-1]).partition("\n")[0] if holding else None


def statements(tree: ast.Module) -> set[str]:
    """In the form of `statement_at`."""
    return {ast.unparse(node).partition("\n")[0] for node in ast.walk(tree) if isinstance(node, ast.stmt)}


def without_comments(module: cst.Module) -> cst.Module:
    """And with no empty lines."""
    module = edited(module, dict.fromkeys(find(module, cst.EmptyLine), ()))
    return edited(module, dict.fromkeys(find(module, cst.TrailingWhitespace), cst.TrailingWhitespace()))


def presentable(source: str, original: str, *, with_metadata: bool) -> str:
    """With an empty line after the imports, and the original's header if that is needed to run it."""
    lines = source.rstrip("\n").split("\n")
    imports = list(takewhile(re.compile(r"(import|from) [^(\\]*$").match, lines))
    rest = lines[len(imports) :]
    header = _METADATA.search(original) if with_metadata else None
    return (header[0] if header else "") + "\n".join([*imports, *[""] * bool(imports and rest), *rest, ""])


def moved_to(source: str, device: str) -> str:
    """So that plain `python` runs it there: its guards hold, and it does not wait for MPS."""
    module, kind = cst.parse_module(source), kind_of(device)
    edit: dict[cst.CSTNode, cst.CSTNode] = {
        each: cst.SimpleString(f'"{device}"')
        for each in find(module, cst.SimpleString)
        if MPS_NAME.fullmatch(each.raw_value)
    }
    for call in find(module, cst.Call):
        if _MPS_GUARD.fullmatch(module.code_for_node(call)):
            edit[call] = cst.Name("True")
    for statement in find(module, cst.Expr):
        if chore := _MPS_CHORE.fullmatch(module.code_for_node(statement.value)):
            instead = cst.Expr(cst.parse_expression(f"torch.{kind}.{chore[1]}()"))
            edit[statement] = cst.Pass() if kind == "cpu" else instead
    return edited(module, edit).code
