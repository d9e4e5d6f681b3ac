"""Sessions at the prompts of Python, IPython and the debugger."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mpsrepro.common.syntax import syntax_error
from mpsrepro.targets.issues.echo import echoed
from mpsrepro.targets.issues.fragment import Form, Fragment, Line
from mpsrepro.targets.issues.magics import without_magic
from mpsrepro.targets.issues.pasted import note_broken, pieces
from mpsrepro.targets.issues.roles import without_results
from mpsrepro.targets.issues.scanning import dedented, statement_end
from mpsrepro.targets.issues.statement import Statement

PROMPT = re.compile(r"\s*(?:(?:>>>|In ?\[[\d *]*\]:)(?: |$|(?=\w))|>> |(?:\(Pdb\)|ipdb>) (?:pp? (?=\w))?)")
CONTINUATION = re.compile(r"\s*\.{3,}:?(?: |$)")
CELL_END = re.compile(r"\s*(Out ?\[|$)")
BANNER = re.compile(r"\s*Python \d\.\d+\.\d+")
TYPO = re.compile(r"\s*(NameError|SyntaxError|IndentationError)\b")
RAISED = re.compile(r"\s*[\w.]*(Error|Exception): ")
DIED = re.compile(r"failed assertion|Abort trap|(zsh:|\d) (abort|bus error)|[Ss]egmentation fault|LLVM ERROR")
LEAVING = re.compile(r"(exit|quit)(\(\))?")


def session_spans(lines: Sequence[Line], *, in_prose: bool) -> Iterator[range]:
    """A session ends at a new interpreter's banner and, in prose, where a paragraph has no prompt."""
    start: int | None = None
    for index, line in enumerate(lines):
        if PROMPT.match(line.text):
            start = index if start is None else start
        elif start is not None:
            new_paragraph = line.text.strip() and not lines[index - 1].text.strip()
            if BANNER.match(line.text) or (in_prose and new_paragraph):
                yield range(start, index)
                start = None
    if start is not None:
        yield range(start, len(lines))


def read_session(lines: Sequence[Line]) -> Fragment:
    fragment = Fragment(lines[0].number, Form.TRANSCRIPT)
    for _, piece in pieces(list(typed_lines(lines))):
        text = dedented(piece)
        if error := syntax_error(text):
            note_broken(fragment, piece, error)
        elif not LEAVING.fullmatch(text.strip()):
            fragment.statements.append(Statement(text))
    fragment.statements = [echoed(statement) for statement in without_results(fragment.statements)]
    return fragment


def typed_lines(lines: Sequence[Line]) -> Iterator[Line]:
    """What was typed, less the slips that the session went on from, and errors that would hide its crash."""
    prompts = [index for index, line in enumerate(lines) if PROMPT.match(line.text)]
    death = max((index for index, line in enumerate(lines) if DIED.search(line.text)), default=-1)
    for start, stop in pairwise([*prompts, len(lines)]):
        typed = entry(lines[start:stop])
        slip = RAISED if stop <= death else TYPO
        if not any(slip.match(line.text) for line in lines[start + len(typed) : stop]):
            yield from (Line(line.number, without_magic(line.text)) for line in typed)


def entry(lines: Sequence[Line]) -> list[Line]:
    """The input among one prompt's lines, whose continuation lines may have lost their prompts."""
    first, *rest = lines
    typed = [Line(first.number, PROMPT.sub("", first.text, count=1))]
    if rest and CONTINUATION.match(rest[0].text):
        for line in rest:
            if not CONTINUATION.match(line.text):
                break
            typed.append(Line(line.number, CONTINUATION.sub("", line.text, count=1)))
        return typed
    if (
        first.text.rstrip().endswith("]:") and not typed[0].text.strip()
    ):  # A notebook's cell is below its label.
        return typed + rest[: next((i for i, line in enumerate(rest) if CELL_END.match(line.text)), None)]
    return [*typed, *rest][: statement_end([*typed, *rest], 0)]
