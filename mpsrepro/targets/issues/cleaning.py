"""Take out of pasted text what is not plain Python: typography, IPython's magics, and output."""

import json
import re
from collections.abc import Iterator, Sequence

from mpsrepro.targets.issues.scanning import STRING, NumberedLine, indent_of

PLAIN = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " "),
    **dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u00ad", ""),
    **dict.fromkeys("\u2011\u2013\u2212", "-"),
    "\u2026": "...",
}
STRING_OR_FANCY = re.compile(f"{STRING}|[{''.join(PLAIN)}]")

ENV_MAGIC = re.compile(r"%(?:set_)?env\s+(\w+)\s*[=\s]\s*(.*?)\s*")
TIMING_MAGIC = re.compile(r"%(?:time|timeit|prun)\s+(?:-[nrp]\s*\d+\s+|-[oqtc]\s+)*(.+)")
OTHER_MAGIC = re.compile(
    r"%%?[a-z_]+(\s.*)?|!(?!=).*|[\w.]+\?\??|\?\??[\w.]+|\w+\s*=\s*[!%][a-z].*|pip3? install .*"
)
FOREIGN_CELL = re.compile(r"\s*%%(?!(time|timeit|capture|prun|python3?)\b)")

NOT_CODE = ":"
"""Takes such a line's place."""
SHELL_PROMPT = re.compile(r"\s*(\([\w.-]+\) )?(\S+@\S+( \S+)? ?)?[$%] ")
RUNS_PYTHON = re.compile(SHELL_PROMPT.pattern + r"(\w+=\S* )*\S*python[\d.]* +\S")
OUTPUT_END = re.compile(SHELL_PROMPT.pattern + r"|\s*(import |from |$)")
QUOTES_SOURCE = re.compile(r'\s*File "[^"]*", line \d+|.*:\d+: \w*Warning: ')
DIFF_START = re.compile(r"\s*(diff --git |@@ -\d+|--- a/)")
DIFF_LINE = re.compile(r"[-+ @\\]|index |diff |$")


def plain_typography(text: str) -> str:
    """Undo what word processors, chat tools and web pages do to code.

    What stands inside a properly quoted string is meant, and stays.
    """
    return text if text.isascii() else STRING_OR_FANCY.sub(lambda found: PLAIN.get(found[0], found[0]), text)


def set_variable(name: str, value: str) -> str:
    return f"os.environ[{json.dumps(name)}] = {json.dumps(value, ensure_ascii=False)}"


def without_magic(line: str) -> str:
    """IPython's own syntax as plain Python. A shell escape is left out, never run."""
    code = line.strip()
    indent = line[: len(line) - len(line.lstrip())]
    if variable := ENV_MAGIC.fullmatch(code):
        return indent + set_variable(variable[1], variable[2].strip("'\""))
    if timed := TIMING_MAGIC.fullmatch(code):
        return indent + timed[1]
    if OTHER_MAGIC.fullmatch(code):
        return f"{indent}pass" if indent else ""  # It may be all that a block holds.
    return line


def is_foreign_cell(cell: str) -> bool:
    """Whether a cell is not run as Python, as with `%%bash` or `%%writefile`."""
    return FOREIGN_CELL.match(cell) is not None


def without_output(lines: Sequence[NumberedLine]) -> Iterator[NumberedLine]:
    """Mask the lines of tracebacks, warnings, diffs and a program's output, which may look like code."""
    frame: NumberedLine | None = None
    in_diff = after_command = False
    for line in lines:
        in_diff = bool(DIFF_START.match(line.text) or (in_diff and DIFF_LINE.match(line.text)))
        after_command = after_command and not OUTPUT_END.match(line.text)
        if QUOTES_SOURCE.match(line.text):
            frame = line
        elif frame and not is_quoted_by(frame, line):
            frame = None
        yield NumberedLine(line.number, NOT_CODE) if in_diff or after_command or frame else line
        after_command = after_command or bool(RUNS_PYTHON.match(line.text))


def is_quoted_by(frame: NumberedLine, line: NumberedLine) -> bool:
    """Whether the line is a frame's source. A traceback from a web page has lost its indentation."""
    flattened = line.number == frame.number + 1 and "Warning: " not in frame.text
    return bool(line.text.strip()) and (flattened or indent_of(line.text) > indent_of(frame.text))
