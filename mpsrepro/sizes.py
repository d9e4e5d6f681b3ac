"""Sizes in bytes, as people write them."""

import re

from mpsrepro.errors import InputError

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
