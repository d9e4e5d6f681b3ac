"""Small pieces of text: counts, lists, sizes, and a stranger's words made safe to show."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from mpsrepro.common.errors import InputError


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def first_few(words: Sequence[str], most: int) -> str:
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


_COLOURS = re.compile(r"\x1b\[[0-9;]{0,40}m")
# Controls, the marks that reorder text, and what UTF-8 or XML cannot hold.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def inert(text: str) -> str:
    """Colours are dropped, carriage returns become new lines, and other controls are spelt out."""
    text = _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `inert`, with one space in place of any white space."""
    return " ".join(inert(text).split())


_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)\s*(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)
_UNITS = " kmgt"


def parse_size(text: str) -> int:
    found = _SIZE.fullmatch(text.strip())
    if not found:
        raise InputError(f"{text!r} is not a size such as 512M or 2G")
    return int(float(found[1]) * 1024 ** _UNITS.index((found[2] or " ").lower()))


def format_size(size: int) -> str:
    """In the units that `parse_size` reads."""
    power = min(max(size.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{size / 1024**power:.1f}{_UNITS[power].upper()}" if power else f"{size}B"


# The second form is a password with a slash that was not escaped. Digits alone before it are a port.
LOGIN = re.compile(r"""(?<=://)(?:[^/\s]*|[\w.%+-]+:(?!\d*/)[^\s@"']{1,500}+)@""")
_LOGIN_OF_ONE_URL = re.compile(r"(?<=://)(?:[^/]*|[\w.%+-]+:(?!\d*/)[^@]*)@")


def with_escaped_login(url: str) -> str:
    """The same URL, with whatever would keep `LOGIN` from finding its login percent-encoded."""

    def escaped(login: re.Match[str]) -> str:
        unsafe = r"""[\s"']""" if "/" in login[0] else r"\s"
        return re.sub(unsafe, lambda found: quote(found[0]), login[0])

    return _LOGIN_OF_ONE_URL.sub(escaped, url, count=1)


def without_logins(text: str) -> str:
    """The text without the user and password of any URL in it. For all that is shown or stored."""
    return LOGIN.sub("", text)


def loggable(value: object) -> str:
    """Its text without any URL's login, or its query, which holds the token of a signed link."""
    return re.sub(r"(?<=://)([^\s?]*)\?\S+", r"\1?...", without_logins(str(value)))
