"""What can be told of a candidate without running it, and how its text is tidied."""

import ast
import re
from itertools import takewhile

import libcst as cst

from mpsrepro.common.syntax import parse_or_none, syntax_error
from mpsrepro.probe.protocol.device_names import MPS_NAME, kind_of
from mpsrepro.reduce.source.edits import edited, find
from mpsrepro.targets.header import header_span

_LONGEST_LINE = 110
_MPS_GUARD = re.compile(r"torch\.(backends\.)?mps\.is_(available|built)\(\)")
_MPS_CHORE = re.compile(r"torch\.mps\.(synchronize|empty_cache)\(\)")


def parse(source: str) -> ast.Module | None:
    """The tree, if the text compiles: `return` outside a function, for one, only parses."""
    return None if syntax_error(source) else parse_or_none(source)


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


def without_comments(module: cst.Module) -> cst.Module:
    """And with no empty lines."""
    module = edited(module, dict.fromkeys(find(module, cst.EmptyLine), ()))
    return edited(module, dict.fromkeys(find(module, cst.TrailingWhitespace), cst.TrailingWhitespace()))


def presentable(source: str, original: str, *, with_metadata: bool) -> str:
    """With an empty line after the imports, and the original's header if that is needed to run it."""
    lines = source.rstrip("\n").split("\n")
    imports = list(takewhile(re.compile(r"(import|from) [^(\\]*$").match, lines))
    rest = lines[len(imports) :]
    given = [line.rstrip() for line in original.split("\n")]
    header = [given[number] for number in header_span(given)] if with_metadata else []
    return "\n".join([*header, *imports, *[""] * bool(imports and rest), *rest, ""])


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
