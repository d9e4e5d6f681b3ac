"""Making a stranger's text safe to show."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;]{0,40}m")
# Controls, the marks that reorder text, and what UTF-8 or XML cannot hold.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def inert(text: str) -> str:
    """Colours are dropped, carriage returns become new lines, and other controls are spelt out."""
    text = _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)
