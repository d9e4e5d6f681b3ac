"""Merge scripts that do the same thing."""

import ast
from collections.abc import Iterator

from mpsrepro.targets.issues.echo import ECHO
from mpsrepro.targets.issues.fragment import Form
from mpsrepro.targets.issues.imports import CUSTOMARY, imported
from mpsrepro.targets.issues.linking import Script
from mpsrepro.targets.issues.roles import IMPORTS
from mpsrepro.targets.issues.statement import Statement, names_in


def without_duplicates(scripts: list[Script]) -> list[Script]:
    """A transcript that stops short, as one does at a crash, still repeats its script."""
    kept: dict[tuple[str, ...], Script] = {}
    for script in scripts:
        key = (script.problem or "", *steps(script.statements))
        is_transcript = script.fragment.form is Form.TRANSCRIPT
        if not (is_transcript and any(earlier[: len(key)] == key for earlier in kept)):
            kept.setdefault(key, script)
    return list(kept.values())


def steps(statements: list[Statement]) -> Iterator[str]:
    """What the script does, whatever its layout, its order of imports and its way of showing a value."""
    origins = dict(imported(statements))
    for statement in statements:
        if not statement.nodes:
            yield statement.text
        for node in statement.nodes:
            if not isinstance(node, IMPORTS):
                step = unshown(node)
                names = sorted(names_in(step) & origins.keys())
                yield ast.dump(step) + "".join(origins[n] for n in names if n not in CUSTOMARY)


def unshown(node: ast.stmt) -> ast.AST:
    match node:
        case ast.Expr(ast.Call(function, [value], [])) if ast.unparse(function) in ("print", ECHO):
            return value
        case ast.Expr(value):
            return value
    return node
