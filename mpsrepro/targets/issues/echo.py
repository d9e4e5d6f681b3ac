"""Show a bare expression's value, as the prompt did. On MPS that is also what makes the work happen."""

import ast
import re

from mpsrepro.targets.issues.roles import called_name
from mpsrepro.targets.issues.statement import Statement

ECHO = "sys.displayhook"
RETURNS_NOTHING = re.compile(r"print|displayhook|assert\w*|backward|synchronize|set_\w+|\w*seed")


def echoed(statement: Statement) -> Statement:
    match statement.nodes:
        case [*_, ast.Expr(ast.Call() as call)] if RETURNS_NOTHING.fullmatch(called_name(call)):
            return statement
        case [*_, ast.Expr(value) as last] if not isinstance(value, ast.Constant):
            opening, closing = ("((", "))") if isinstance(value, ast.Tuple) else ("(", ")")
            lines = statement.text.encode().split(b"\n")  # Columns count bytes.
            insert(lines, last.end_lineno or 0, last.end_col_offset or 0, closing)
            insert(lines, last.lineno, last.col_offset, ECHO + opening)
            return Statement(b"\n".join(lines).decode())
    return statement


def insert(lines: list[bytes], number: int, column: int, text: str) -> None:
    line = lines[number - 1]
    lines[number - 1] = line[:column] + text.encode() + line[column:]


def with_last_echoed(statements: list[Statement]) -> list[Statement]:
    return statements[:-1] + [echoed(last) for last in statements[-1:]]
