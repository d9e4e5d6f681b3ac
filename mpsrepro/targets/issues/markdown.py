"""Cut a post into fenced blocks and the text between them, mending the usual slips with fences."""

import html
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from mpsrepro.targets.issues.scanning import NumberedLine

GLUED_FENCE = re.compile(r"([\s>*.\d)-]*+[^`]+)(```\w*)\s*")  # After more than a list's or quote's marks.
CODE_AS_TAG = re.compile(r"(\s*```(?:python3? |py )?)\s*((?:import |from |>>>|[\w.]+ ?[=(])[^`]*)")
HTML_COMMENT = re.compile(r"^ {0,3}<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE)
HTML_CODE = re.compile(r"<(pre|code)\b[^<>]*>((?:(?!<\1).)*?)</\1>", re.DOTALL)
HTML_TAG = re.compile(r"<summary>.{0,200}?</summary>|</?(details|code|p|br) ?/?>")
ENTITY = re.compile(r"&(gt|lt|quot|amp|nbsp|#39|#x27);")
QUOTES_AS_FENCE = re.compile(
    r"^'''\w*(\n\s*(?:import |from \S+ import |>>> )(?:(?!''').)*\n)'''$", re.M | re.S
)
LINE_NUMBER = re.compile(r"\s*(\d{1,5})(?:[ \t:|]|$)")
QUOTE_MARK = re.compile(r"^ {0,3}(> |>$)+")
OUTER_TICKS = re.compile(r"(\s*)`+([^`]*)`*\s*|([^`]*)`+\s*")

# Our own reports put these round their logs and their test, which are not further repros.
COMMENTARY_BEGINS, COMMENTARY_ENDS = "<!-- mpsrepro: commentary -->", "<!-- mpsrepro: end of commentary -->"


class Block(NamedTuple):
    tag: str | None
    """A fence's language, which may be empty. None outside fences."""
    lines: list[NumberedLine]


def blocks(post: str) -> Iterator[Block]:
    post = without_commentary(post)
    lines = mended_lines(HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), post))
    # Without these two rules, a fence is found at any indentation and straight after `<details>`.
    parser = MarkdownIt("commonmark").disable(["code", "html_block", "inline"])
    done = 0
    for token in parser.parse("\n".join(line.text for line in lines)):
        if token.type == "fence" and token.map:
            start, stop = token.map
            yield Block(None, without_markup(lines[done:start]))
            texts = without_numbers(token.content.removesuffix("\n").split("\n"))
            body = [
                NumberedLine(line.number, text)
                for line, text in zip(lines[start + 1 : stop], texts, strict=False)
            ]
            yield Block("".join(re.findall(r"[\w+#-]+", token.info.lower())[:1]), body)
            done = stop
    yield Block(None, without_markup(lines[done:]))


def without_commentary(post: str) -> str:
    """Blank out the commentary of our own report, up to the last end mark, since a log may quote one."""
    before, _, rest = post.partition(f"\n{COMMENTARY_BEGINS}\n")
    commentary, ended, after = rest.rpartition(f"\n{COMMENTARY_ENDS}")
    return before + "\n" * (commentary.count("\n") + 3) + after if ended else post


def mended_lines(post: str) -> list[NumberedLine]:
    """Gives a line of its own to a fence that shares one with code or prose."""
    careful_author = "````" in post or "~~~\n" in post  # Three backticks may then be mere text.
    lines: list[NumberedLine] = []
    for number, text in enumerate(post.split("\n"), 1):
        glued = (
            "```" in text
            and not careful_author
            and (CODE_AS_TAG.fullmatch(text) or GLUED_FENCE.fullmatch(text))
        )
        lines += [NumberedLine(number, part) for part in (glued.groups() if glued else [text])]
    return lines


def without_numbers(texts: list[str]) -> list[str]:
    """Strip the line numbers of a listing that was copied from an editor."""
    marks = [mark for text in texts if (mark := LINE_NUMBER.match(text))]
    is_listing = len(marks) == len(texts) > 1 and all(int(b[1]) == int(a[1]) + 1 for a, b in pairwise(marks))
    return [mark.string[mark.end() :] for mark in marks] if is_listing else texts


def without_markup(lines: list[NumberedLine]) -> list[NumberedLine]:
    text = HTML_TAG.sub("", HTML_CODE.sub(r"\2", "\n".join(line.text for line in lines)))
    text = ENTITY.sub(lambda entity: html.unescape(entity[0]).replace("\xa0", " "), text)
    texts = QUOTES_AS_FENCE.sub(r"\1", text).split("\n")
    return [NumberedLine(line.number, unquoted(text)) for line, text in zip(lines, texts, strict=False)]


def unquoted(text: str) -> str:
    """Strip quote marks, and the backticks at a line's ends that are an attempt at a code block."""
    text = QUOTE_MARK.sub("", text)
    ticks = OUTER_TICKS.fullmatch(text)
    return "".join(ticks.groups("")) if ticks else text
