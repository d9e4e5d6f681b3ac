"""Refuse at once the text that would take minutes to read."""

import re

from mpsrepro.common.errors import InputError

LINE_LIMIT = 200_000
CODE_LINE_LIMIT = 20_000
LIKE_CODE = re.compile(r"^[ \t]*(?:>>>|In \[|import |[A-Za-z_][\w.]{0,80}(?:[(\[]| ?=))", re.MULTILINE)


def check_length(text: str, name: str) -> None:
    if text.count("\n") > LINE_LIMIT:
        raise InputError(f"{name} is longer than the limit of {LINE_LIMIT:,} lines")


def check_report(text: str, name: str) -> None:
    """Its code is taken apart statement by statement, and its logs are only skimmed."""
    check_length(text, name)
    if len(LIKE_CODE.findall(text)) > CODE_LINE_LIMIT:
        raise InputError(f"{name} has more lines of code than the limit of {CODE_LINE_LIMIT:,}")
