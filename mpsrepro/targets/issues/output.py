"""Lines that may look like code, but stand in a traceback, a warning, a diff or a program's output."""

import re
from collections.abc import Iterator, Sequence

from mpsrepro.targets.issues.fragment import Line
from mpsrepro.targets.issues.scanning import indent_of

NOT_CODE = ":"
"""Takes such a line's place."""
SHELL_PROMPT = re.compile(r"\s*(\([\w.-]+\) )?(\S+@\S+( \S+)? ?)?[$%] ")
RUNS_PYTHON = re.compile(SHELL_PROMPT.pattern + r"(\w+=\S* )*\S*python[\d.]* +\S")
OUTPUT_END = re.compile(SHELL_PROMPT.pattern + r"|\s*(import |from |$)")
QUOTES_SOURCE = re.compile(r'\s*File "[^"]*", line \d+|.*:\d+: \w*Warning: ')
DIFF_START = re.compile(r"\s*(diff --git |@@ -\d+|--- a/)")
DIFF_LINE = re.compile(r"[-+ @\\]|index |diff |$")


def without_output(lines: Sequence[Line]) -> Iterator[Line]:
    frame: Line | None = None
    in_diff = after_command = False
    for line in lines:
        in_diff = bool(DIFF_START.match(line.text) or (in_diff and DIFF_LINE.match(line.text)))
        after_command = after_command and not OUTPUT_END.match(line.text)
        if QUOTES_SOURCE.match(line.text):
            frame = line
        elif frame and not is_quoted_by(frame, line):
            frame = None
        yield Line(line.number, NOT_CODE) if in_diff or after_command or frame else line
        after_command = after_command or bool(RUNS_PYTHON.match(line.text))


def is_quoted_by(frame: Line, line: Line) -> bool:
    """A traceback that went through a web page has lost its indentation."""
    flattened = line.number == frame.number + 1 and "Warning: " not in frame.text
    return bool(line.text.strip()) and (flattened or indent_of(line.text) > indent_of(frame.text))
