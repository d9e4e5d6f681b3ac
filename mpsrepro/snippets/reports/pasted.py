"""Code among prose, output, tracebacks and diffs, with no prompt to tell them apart."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from mpsrepro.snippets.reports.fragment import Form, Fragment, Line
from mpsrepro.snippets.reports.magics import without_magic
from mpsrepro.snippets.reports.roles import without_results
from mpsrepro.snippets.reports.scanning import (
    BLOCK_START,
    CODE_START,
    PRINTED,
    dedented,
    indent_of,
    is_comment_or_blank,
    is_meant_as_code,
    statement_end,
)
from mpsrepro.snippets.reports.statement import Statement, split_script, unbound_names
from mpsrepro.snippets.syntax import has_code, syntax_error

QUOTES_SOURCE = re.compile(r'\s*File ".*", line \d+|.*:\d+: \w*Warning: ')
DIFF_START = re.compile(r"\s*(diff --git |@@ -\d+|--- a/)")
DIFF_LINE = re.compile(r"[-+ @\\]|index |diff |$")
HEADING = re.compile(r"#{2,6} ")
WORTH_PARSING = re.compile(r"[\w(\[~-]")


def whole_script(lines: Sequence[Line], form: Form) -> Fragment | None:
    """The block as it stands, if it is valid Python."""
    source = textwrap.dedent("\n".join(line.text for line in lines))
    if not has_code(source) or syntax_error(source):
        return None
    start = next(line.number for line in lines if line.text.strip())
    return Fragment(start, form, without_results(split_script(source.strip("\n"), start)))


def scan(lines: Sequence[Line], form: Form, *, in_prose: bool) -> list[Fragment]:
    """In prose, other text ends a fragment. In a fence it is output in the middle of one."""
    lines = [Line(line.number, without_magic(line.text)) for line in without_quoted_source(lines)]
    fragments: list[Fragment] = []
    current: Fragment | None = None
    for above, piece in pieces(lines):
        if in_prose and any(map(HEADING.match, above)) and not above[-1].strip():
            current = None
        fragment = current or Fragment(piece[0].number, form)
        lead = "".join(f"{text.strip()}\n" for text in above) if current else ""
        if take(fragment, lead, piece):
            fragments += [] if current else [fragment]
            current = fragment
        elif in_prose and not PRINTED.search(piece[0].text):
            current = None
    for fragment in fragments:
        fragment.statements = without_results(fragment.statements)
    return fragments


def pieces(lines: Sequence[Line]) -> Iterator[tuple[list[str], Sequence[Line]]]:
    """Each would-be statement, with the comments and blank lines above it."""
    above: list[str] = []
    index = 0
    while index < len(lines):
        if is_comment_or_blank(lines[index].text):
            above.append(lines[index].text)
            index += 1
            continue
        end = statement_end(lines, index)
        yield above, lines[index:end]
        above, index = [], end


def take(fragment: Fragment, lead: str, piece: Sequence[Line]) -> bool:
    """Adds the piece to the fragment if it is code, whole or broken."""
    text = dedented(piece)
    plausible = CODE_START.match(text) or BLOCK_START.match(text)
    if not (plausible or (WORTH_PARSING.match(text) and (fragment.statements or "torch." in text))):
        return False
    if error := syntax_error(text):
        return note_broken(fragment, piece, error)
    statement = Statement(lead + text, piece[0].number)
    # A lone word or `a - b` is code only if the code above knows those names.
    if not plausible and statement.reads & unbound_names([*fragment.statements, statement]) - {"torch"}:
        return False
    fragment.statements.append(statement)
    return True


def note_broken(fragment: Fragment, piece: Sequence[Line], error: SyntaxError) -> bool:
    if not is_meant_as_code(dedented(piece)):
        return False
    line = piece[min(error.lineno or 1, len(piece)) - 1]
    message = re.sub(r" (\(detected at|on) line \d+\)?", "", error.msg)
    fragment.problem = fragment.problem or f"syntax error on line {line.number}: {message}"
    return True


def without_quoted_source(lines: Sequence[Line]) -> list[Line]:
    """Leaves out the source lines that tracebacks, warnings and diffs quote."""
    kept: list[Line] = []
    frame: Line | None = None
    in_diff = False
    for line in lines:
        in_diff = bool(DIFF_START.match(line.text) or (in_diff and DIFF_LINE.match(line.text)))
        if QUOTES_SOURCE.match(line.text):
            frame = line
        elif frame and not is_quoted_by(frame, line):
            frame = None
        kept.append(Line(line.number, ":") if in_diff or frame else line)
    return kept


def is_quoted_by(frame: Line, line: Line) -> bool:
    """A traceback that went through a web page has lost its indentation."""
    flattened = line.number == frame.number + 1 and "Warning: " not in frame.text
    return bool(line.text.strip()) and (flattened or indent_of(line.text) > indent_of(frame.text))
