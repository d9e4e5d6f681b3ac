"""Read input and decode it, within limits that refuse at once what would take minutes."""

import importlib.util
import sys
from pathlib import Path
from typing import BinaryIO

from mpsrepro.common.errors import InputError

MEBIBYTE = 2**20
TEXT_LIMIT = 8 * MEBIBYTE
NOTEBOOK_LIMIT = 128 * MEBIBYTE
"""Notebooks carry their pictures with them."""
LINE_LIMIT = 200_000


def read_file(path: Path, name: str, limit: int = TEXT_LIMIT) -> bytes:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, name, limit)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error


def read_stdin(name: str) -> bytes:
    if sys.stdin is None:
        raise InputError(f"cannot read {name}: it is closed")
    return read_stream(sys.stdin.buffer, name, TEXT_LIMIT)


def read_stream(stream: BinaryIO, name: str, limit: int) -> bytes:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{name} is larger than the limit of {limit // MEBIBYTE} MiB")
    return data


def check_length(text: str, name: str) -> None:
    if text.count("\n") > LINE_LIMIT:
        raise InputError(f"{name} is longer than the limit of {LINE_LIMIT:,} lines")


def decode(data: bytes, name: str) -> str:
    """Decode as Python reads a script: UTF-8 unless it declares another encoding, and any line ending."""
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise InputError(f"{name} is not UTF-8 text ({error}): save it as UTF-8") from error
