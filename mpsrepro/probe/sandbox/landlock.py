"""Landlock: which files a trial can read and write, and that it can signal only its own processes."""

from __future__ import annotations

import contextlib
import os
import stat
import struct
from typing import Iterator

from . import syscalls
from .policy import Policy, is_within

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_CHAR, MAKE_BLOCK, REFER, TRUNCATE = 1 << 6, 1 << 11, 1 << 13, 1 << 14
FIRST_RIGHTS = REFER - 1
READ = EXECUTE | READ_FILE | READ_DIR
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
SCOPE_SIGNAL = 2
ASK_VERSION = RULE_PATH_BENEATH = 1
VERSION_WITH_REFER, VERSION_WITH_TRUNCATE, VERSION_WITH_SCOPES = 2, 3, 6


def version() -> int:
    return syscalls.call("landlock_create_ruleset", None, 0, ASK_VERSION)


def restrict(policy: Policy) -> None:
    abi = version()
    rights = FIRST_RIGHTS | REFER * (abi >= VERSION_WITH_REFER) | TRUNCATE * (abi >= VERSION_WITH_TRUNCATE)
    attributes = struct.pack("QQQ", rights, 0, SCOPE_SIGNAL * (abi >= VERSION_WITH_SCOPES))
    ruleset = syscalls.call("landlock_create_ruleset", attributes, len(attributes), 0)
    for path in [*_around(os.sep, policy.hidden), *policy.readable]:
        _grant(ruleset, path, READ)
    for path in policy.writable:
        _grant(ruleset, path, rights & ~(MAKE_CHAR | MAKE_BLOCK))
    syscalls.call("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)


def _around(path: str, hidden: list[str]) -> Iterator[str]:
    """Landlock can only grant, so a folder is hidden by granting all that stands beside the way to it."""
    if not any(is_within(secret, [path]) for secret in hidden):
        yield path
    elif path not in hidden:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(path)):
                if not entry.is_symlink():
                    yield from _around(entry.path, hidden)


def _grant(ruleset: int, path: str, rights: int) -> None:
    # A path that is gone, or on a file system that takes no rules, simply stays denied.
    with contextlib.suppress(OSError):
        target = os.open(path, syscalls.O_PATH)
        try:
            if not stat.S_ISDIR(os.fstat(target).st_mode):
                rights &= FILE_RIGHTS
            syscalls.call(
                "landlock_add_rule", ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", rights, target), 0
            )
        finally:
            os.close(target)
