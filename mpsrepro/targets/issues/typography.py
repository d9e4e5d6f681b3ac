"""Undo what word processors, chat tools and web pages do to code."""

import re

from mpsrepro.targets.issues.scanning import STRING

PLAIN = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " "),
    **dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u00ad", ""),
    **dict.fromkeys("\u2011\u2013\u2212", "-"),
    "\u2026": "...",
}
STRING_OR_FANCY = re.compile(f"{STRING}|[{''.join(PLAIN)}]")


def plain_typography(text: str) -> str:
    """What stands inside a properly quoted string is meant, and stays."""
    return text if text.isascii() else STRING_OR_FANCY.sub(lambda found: PLAIN.get(found[0], found[0]), text)
