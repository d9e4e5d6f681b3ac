"""What a script is about, where no op was seen to fail."""

import ast
import re

from mpsrepro.snippets.reports.roles import called_name
from mpsrepro.snippets.reports.statement import Statement

_MOST_CALLS = 2
# These make, move, show or check a tensor in any script.
_EVERYDAY = re.compile(
    r"(rand[a-z]*|zeros|ones|empty|full)(_like)?|[Tt]ensor|arange|eye|linspace|device|Generator|\w*seed"
    r"|allclose|equal|assert\w*|is_?\w+|all|any|sum|abs|no_grad|synchronize|Size|[fi]info"
)


def telling_calls(source: str) -> list[str]:
    """The last of torch's functions and classes that it calls, since a script leads up to its point."""
    calls = [node for node in Statement(source).walk() if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: (call.end_lineno, call.end_col_offset))
    names = [
        called_name(call) for call in calls if re.fullmatch(r"(torch|nn|F)\.[\w.]+", ast.unparse(call.func))
    ]
    telling = dict.fromkeys(name.strip("_") for name in names if not _EVERYDAY.fullmatch(name))
    return list(telling)[-_MOST_CALLS:]
