"""Find where a statement ends in text that is not all Python, and tell broken code from other text."""

import keyword
import re
import tokenize
from collections.abc import Sequence
from typing import NamedTuple

LONGEST_STATEMENT = 2000
DEEPEST_BRACKETS = 20
STRING = r"""(?<!\\)(?:"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')"""
CODE_START = re.compile(
    r"""import\ [\w.]+ | from\ [\w.]+\ import\b | (async\ )?def\ \w+ | class\ \w+\s*[(:] | @[\w.]+(\(|$)
    | (for|while|if|with|try)\b.*(:\s*(\#.*)?|[(\[,\\]|\bin\ \S+\))$ | (assert|del|raise)\  | print\ ["']
    | [A-Za-z_][\w.]*[(\[] | [A-Za-z_][\w.]*(,\ *[\w.]+)*\ *([-+*/@|&]?=)(?!=) | [rf]?(\"\"\"|''')""",
    re.VERBOSE,
)
BLOCK_START = re.compile(r"(async |def |class |for |while |if |with |try\b|match |@)")
CLAUSE = re.compile(r"(else|elif|except|finally)\b.*:")
PRINTED = re.compile(r"(?<![\w.])(tensor|array)\(|torch\.return_types|grad_fn=<|\d\.? +-?\d|\]:? *[A-Z:]")
PRINTED_MODULE = re.compile(r"\w+\(\n\s*\([\w-]+\): ")
LABELLED = re.compile(r"[^=]*\) *=[^=]|[\w.]+ *= *[-\d][\w.%-]*,? +\w+ *[=:]|.*[)\]] +(->|=>|-->) ")
"""`max(diff) = 3`, `loss = 0.5, step = 2` or `x.sum() -> 0`."""


class NumberedLine(NamedTuple):
    number: int
    text: str


def indent_of(text: str) -> int:
    return len(text) - len(text.lstrip())


def is_comment_or_blank(text: str) -> bool:
    return text.strip()[:1] in ("", "#")


def statement_end(lines: Sequence[NumberedLine], start: int) -> int:
    """The index after the statement that starts at `start`, with its body if it has one."""
    first = lines[start].text
    if not (CODE_START.match(first.strip()) or CLAUSE.match(first.strip())):
        return start + 1
    end = logical_line_end(lines, start)
    if not BLOCK_START.match(first.strip()):
        return end
    decorated = first.strip().startswith("@")
    while (following := next_code_line(lines, end)) is not None:
        text = lines[following].text
        if indent_of(text) <= indent_of(first):
            if not (CLAUSE.match(text.strip()) or (decorated and BLOCK_START.match(text.strip()))):
                break
            decorated = text.strip().startswith("@")
        end = logical_line_end(lines, following)
    return end


def next_code_line(lines: Sequence[NumberedLine], start: int) -> int | None:
    return next((i for i in range(start, len(lines)) if not is_comment_or_blank(lines[i].text)), None)


def logical_line_end(lines: Sequence[NumberedLine], start: int) -> int:
    """The index after a logical line.

    Follows brackets, triple quotes and backslashes. One that is never closed ends with its line.
    """
    stop = min(len(lines), start + LONGEST_STATEMENT)
    texts = (lines[index].text.lstrip() + "\n" for index in range(start, stop))
    depth = 0
    try:
        for token in tokenize.generate_tokens(texts.__next__):
            depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
            if depth > DEEPEST_BRACKETS:  # A log of cut-off lines, each of which would be read to the end.
                break
            if token.type == tokenize.NEWLINE:
                return start + token.start[0]
    except (tokenize.TokenError, SyntaxError):
        pass
    return start + 1


def dedented(lines: Sequence[NumberedLine]) -> str:
    """The text less its first line's margin, since the inside of a string or a bracket may have less."""
    margin = indent_of(lines[0].text)
    return "\n".join(line.text[min(margin, indent_of(line.text)) :] for line in lines)


def is_meant_as_code(text: str) -> bool:
    """For text that does not parse: is it broken code, and not prose or output?"""
    first = re.sub(STRING, '""', text.partition("\n")[0]).partition("#")[0].strip()
    if not CODE_START.match(first) or PRINTED.search(first) or LABELLED.match(first):
        return False
    if PRINTED_MODULE.match(text):
        return False
    pairs = re.findall(r"(?<![\w.])(?=([^\W\d]\w*)\)?,? ([^\W\d]\w*))", first)
    return all(keyword.iskeyword(left) or keyword.iskeyword(right) for left, right in pairs)
