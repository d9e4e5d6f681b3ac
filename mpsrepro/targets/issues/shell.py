"""The Python inside shell lines: `python -c` and here-documents. No shell is ever run."""

import re
import shlex
from collections.abc import Sequence

from mpsrepro.common.syntax import describe, syntax_error
from mpsrepro.targets.issues.fragment import Form, Fragment, Line
from mpsrepro.targets.issues.magics import set_variable
from mpsrepro.targets.issues.pasted import whole_script
from mpsrepro.targets.issues.statement import Statement
from mpsrepro.targets.issues.typography import plain_typography

QUOTED = r"""(?:"(?:\\.|[^"\\])*+"|'[^']*+')"""
COMMAND = re.compile(
    rf"""(?<![^\s`$%!>])(?P<variables>(?:[A-Z_][A-Z_\d]*=\S*\ +){{0,9}})
    (?: (?:[\w.~/-]*/)?i?python[\d.]*(?:\ +-[XW]\ *\S+|\ +-[a-zA-Z]+)*?
        (?: \ +-[uB]*c(?:\s|\\\n)*(?P<code>{QUOTED}(?:{QUOTED}|\\.|\w)*) | (?:\ +-)?\ *(?=<<) )
      | cat\ (?=[^\n]{{0,200}}\.py\b)[^<\n]{{0,200}}(?=<<) )
    (?: <<-?\ *["']?(?P<end>\w+)[^\n]*\n(?P<document>(?:(?!<<-?\ *.?(?P=end)).)*?)\n\ *(?P=end)$ )?""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
SECOND_PROMPT = re.compile(r"^(?:d?quote|heredoc)?> ?", re.MULTILINE)
STUB = "$ python -c"


def cut_commands(lines: Sequence[Line]) -> tuple[list[Fragment], list[Line]]:
    """The commands' code, and the lines with a stub in place of each command."""
    text = "\n".join(line.text for line in lines)
    fragments, rest = [], list(lines)
    for found in COMMAND.finditer(text) if "python" in text or ".py" in text else ():
        code = shlex.split(found["code"])[0] if found["code"] else found["document"]
        if code is None:
            continue
        first = text.count("\n", 0, found.start())
        for index in range(first, first + found[0].count("\n") + 1):
            rest[index] = Line(lines[index].number, STUB)
        fragments.append(command_fragment(code, found["variables"], lines[first].number))
    return fragments, rest


def command_fragment(code: str, variables: str, number: int) -> Fragment:
    code = plain_typography(SECOND_PROMPT.sub("", code))
    fragment = whole_script([Line(number, text) for text in code.split("\n")], Form.COMMAND)
    if fragment is None:
        error = syntax_error(code)
        return Fragment(number, Form.COMMAND, problem=describe(error) if error else None)
    settings = [word.split("=", 1) for word in variables.split()]
    fragment.statements[:0] = [Statement(set_variable(name, value.strip("'\""))) for name, value in settings]
    return fragment
