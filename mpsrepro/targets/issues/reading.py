"""Find the fragments of code in one post."""

import re

from mpsrepro.targets.issues.fragment import Form, Fragment, Line
from mpsrepro.targets.issues.imports import CUSTOMARY
from mpsrepro.targets.issues.markdown import Block, blocks
from mpsrepro.targets.issues.output import NOT_CODE
from mpsrepro.targets.issues.pasted import scan, whole_script
from mpsrepro.targets.issues.roles import has_import
from mpsrepro.targets.issues.shell import cut_commands
from mpsrepro.targets.issues.statement import unbound_names
from mpsrepro.targets.issues.transcript import read_session, session_spans
from mpsrepro.targets.issues.typography import plain_typography
from mpsrepro.targets.issues.variations import with_variations

PYTHON_TAG = re.compile(r"i?py(thon)?3?|pycon|python-repl")
NEVER_PYTHON = {"diff", "patch", "suggestion", "c", "cpp", "c++", "objc", "objective-c", "metal", "swift"}
PYTEST_FAILURE = re.compile(r"^E {3,}\S", re.MULTILINE)
REMOVED, ADDED = (re.compile(rf"^\{sign} *[A-Za-z_]", re.MULTILINE) for sign in "-+")
INLINE_CODE = re.compile(r"`([^`\n]+)`")
ON_MPS = re.compile(r"""["']mps(:0)?["']""")


def read_post(post: str) -> list[Fragment]:
    found = [fragment for block in blocks(plain_typography(post)) for fragment in read_block(block)]
    found = sorted((f for f in found if f.statements or f.problem), key=lambda fragment: fragment.line)
    return with_variations(found, post)


def read_inline_code(post: str) -> list[Fragment]:
    """Code inside sentences. Most of it only names things, so it is the last resort."""
    lines = enumerate(plain_typography(post).split("\n"), 1)
    spans = [Line(number, code) for number, text in lines for code in INLINE_CODE.findall(text)]
    return [
        fragment
        for span in (spans if any(ON_MPS.search(span.text) for span in spans) else [])
        if "(" in span.text and (fragment := whole_script([span], Form.UNMARKED))
        if ON_MPS.search(span.text) or unbound_names(fragment.statements) - CUSTOMARY.keys()
    ]


def read_block(block: Block) -> list[Fragment]:
    if block.tag in NEVER_PYTHON:
        return []
    form = Form.SCRIPT if PYTHON_TAG.fullmatch(block.tag or "") else Form.UNMARKED
    script = None if block.tag is None else whole_script(block.lines, form)
    fragments = [script] if script else read_mixed(block, form)
    if block.tag and form is Form.UNMARKED:  # Tagged as something else, which an import disproves.
        return [f for f in fragments if f.form is not Form.UNMARKED or has_import(f.statements)]
    return fragments


def read_mixed(block: Block, form: Form) -> list[Fragment]:
    in_prose = block.tag is None
    fragments, lines = cut_commands(block.lines)
    for span in list(session_spans(lines, in_prose=in_prose)):
        session = read_session(lines[span.start : span.stop])
        if session.statements:  # Otherwise `>>>` only marks a script's output.
            fragments.append(session)
            lines[span.start : span.stop] = [Line(lines[index].number, NOT_CODE) for index in span]
    if in_prose or not quotes_other_code("\n".join(line.text for line in lines)):
        fragments += scan(lines, form, in_prose=in_prose)
    return fragments


def quotes_other_code(text: str) -> bool:
    """pytest's account of a failure, or a diff without its head."""
    return bool(PYTEST_FAILURE.search(text) or (REMOVED.search(text) and ADDED.search(text)))
