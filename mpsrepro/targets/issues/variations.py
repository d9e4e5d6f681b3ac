"""Other ways in which a post says to run its script: with arguments, or with the device changed."""

import ast
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mpsrepro.targets.issues.fragment import Form, Fragment
from mpsrepro.targets.issues.roles import does_work, has_import
from mpsrepro.targets.issues.statement import Statement

INVOCATION = re.compile(r"\bpython[\d.]* +[\w./~-]+\.py\b(?P<arguments>[^`|<>&;#]*)")
TAKES_ARGUMENTS = re.compile(r"\bparse_args\(\)|\bsys\.argv\b")
NEEDS_ARGUMENTS = re.compile(
    r"""required=True|add_argument\(\s*["']\w(?!.*nargs)|\bsys\.argv\[\d+\](?! if )"""
)


def with_variations(fragments: list[Fragment], post: str) -> list[Fragment]:
    """Without them the script would run with its defaults, often on the CPU, and pass."""
    lines = post.split("\n")
    varied: list[Fragment] = []
    for fragment, following in zip(fragments, [*fragments[1:], None], strict=False):
        if varied and (moved := on_mps(varied[-1], fragment)):
            varied.append(moved)
        else:
            end = following.line - 1 if following else len(lines)
            runs = list(invoked(fragment, lines, end))
            varied += runs if runs and mentions(fragment, NEEDS_ARGUMENTS) else [fragment, *runs]
    return varied


def on_mps(script: Fragment, change: Fragment) -> Fragment | None:
    """The script above, if `change` is only a line such as `device = "mps"` in place of one of its own."""
    if len(change.statements) != 1 or change.problem or not has_import(script.statements):
        return None
    (line,) = change.statements
    if does_work(line) or not names(line, "mps"):
        return None
    replaced = [
        s for s in script.statements if s.binds == line.binds and names(s, "cpu") and not names(s, "mps")
    ]
    if len(replaced) != 1:
        return None
    statements = [line if statement is replaced[0] else statement for statement in script.statements]
    return replace(script, line=change.line, statements=statements)


def names(statement: Statement, device: str) -> bool:
    is_assignment = [type(node) for node in statement.nodes] == [ast.Assign]
    return is_assignment and any(isinstance(n, ast.Constant) and n.value == device for n in statement.walk())


def invoked(script: Fragment, lines: list[str], end: int) -> Iterator[Fragment]:
    """The script with the arguments of each command line below it. The line itself is never run."""
    if script.form is Form.COMMAND or not mentions(script, TAKES_ARGUMENTS):
        return
    own = {text.strip() for statement in script.statements for text in statement.text.split("\n")}
    for number, text in enumerate(lines[script.line : end], script.line + 1):
        if text.strip() in own:  # its usage, in a docstring
            continue
        if (found := INVOCATION.search(text)) and "collect_env" not in found[0] and is_command(text, found):
            with suppress(ValueError):  # an open quote
                if arguments := shlex.split(found["arguments"]):
                    setting = Statement(f"import sys; sys.argv[1:] = {arguments!r}")
                    yield replace(script, line=number, statements=[setting, *script.statements])


def mentions(script: Fragment, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(statement.text) for statement in script.statements)


def is_command(text: str, found: re.Match[str]) -> bool:
    """In a sentence, only backticks tell where the arguments end."""
    return (
        re.search(r"(^|[`$%>])\s*(\w+=\S* +)*$", text[max(0, found.start() - 200) : found.start()])
        is not None
    )
