"""Keep the user's home, name, host and secrets out of what they are about to publish."""

import getpass
import io
import os
import re
import socket
import tokenize
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mpsrepro.common.home import home_folder
from mpsrepro.trial.process.variables import is_secret

REDACTED = "REDACTED"

_SHORTEST_SECRET = 6
_SHORTEST_NAME = 3
# Accounts and hosts that tell nothing of a person, and whose names are everyday words in a log.
_ANONYMOUS = {"root", "user", "admin", "runner", "test", "localhost", "mac", "torch", "mps", "python"}
_IN_PATH = r"[^\s\"'`:,;()<>=]"
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)", REDACTED),
        (
            r"\b(?:gh[pousr]_|github_pat_|hf_|sk-|xox[abprs]-|glpat-|pypi-)(?=[\w-]*[A-Z\d])[\w-]{16,}",
            REDACTED,
        ),
        (r"\b(?:AKIA|ASIA)[A-Z\d]{16}\b|\bAIza[\w-]{35}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+", REDACTED),
        (r"(?<=://)[^/\s@]{1,500}(?=@)", REDACTED),
        (r"(?<=Bearer )[\w.~+/=-]{8,}", REDACTED),
        (
            r"(?i)((?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key)[\"']?\]? ?[=:] ?[\"'])"
            r"[\w+/=.!#$%-]{6,}",
            rf"\1{REDACTED}",
        ),
        (
            r"((?:TOKEN|SECRET|PASSWORD|_KEY)=|[?&](?:token|key|signature)=)[\w+/=.%-]{6,}(?![\w\[(])",
            rf"\1{REDACTED}",
        ),
        (rf"(?<!{_IN_PATH})[~/]{_IN_PATH}{{0,400}}/(?=(?:site|dist)-packages/)", ".../"),
        (rf"(?<![\w.~-])/(?:Users|home)/(?:(?!/){_IN_PATH})+", "~"),
        (r"(?:/private)?/var/folders/\w+/\w+/T\b", "$TMPDIR"),
    ]
]


class Redactor:
    def __init__(self, variables: Mapping[str, str], folders: Iterable[str]) -> None:
        """`variables` are those given to the repro, and `folders` are where it lives."""
        secrets = [value for name, value in {**os.environ, **variables}.items() if _holds_secret(name, value)]
        self._secrets = sorted(secrets, key=len, reverse=True)
        places = {**dict.fromkeys(folders, "."), str(home_folder()): "$MPSREPRO_HOME", str(Path.home()): "~"}
        self._folders = [
            (re.compile(rf"(?<![\w.~]){re.escape(folder)}(?![\w-])"), places[folder])
            for folder in sorted(places, key=len, reverse=True)
            if folder != os.sep
        ]
        # Not `x.max` or `max(`, in the report of someone called max.
        self._names = [
            (re.compile(rf"(?<![^\W_]|\.){re.escape(name)}(?![^\W_]|[(=])", re.IGNORECASE), stand_in)
            for name, stand_in in _own_names()
            if len(name) >= _SHORTEST_NAME and name.lower() not in _ANONYMOUS
        ]

    def text(self, text: str) -> str:
        return self._without_names(self._without_secrets_and_paths(text))

    def script(self, source: str) -> str:
        """Names are replaced only in strings and comments, so that the code still means the same."""
        source = self._without_secrets_and_paths(source)
        lines = io.StringIO(source).readlines()
        tokens: list[tokenize.TokenInfo] = []
        with suppress(tokenize.TokenError, SyntaxError):
            tokens.extend(tokenize.generate_tokens(iter(lines).__next__))
        for token in reversed(tokens):
            if tokenize.tok_name[token.type] in ("COMMENT", "STRING", "FSTRING_MIDDLE"):
                (first, start), (last, end) = token.start, token.end
                for row in range(first - 1, last):
                    line = lines[row]
                    low, high = start if row == first - 1 else 0, end if row == last - 1 else len(line)
                    lines[row] = line[:low] + self._without_names(line[low:high]) + line[high:]
        return "".join(lines)

    def _without_secrets_and_paths(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        for pattern, replacement in (*self._folders, *_RULES):
            text = pattern.sub(replacement, text)
        return text

    def _without_names(self, text: str) -> str:
        for pattern, stand_in in self._names:
            text = pattern.sub(stand_in, text)
        return text


def _holds_secret(name: str, value: str) -> bool:
    is_switch = value.lower() in ("enabled", "disabled", "default")
    return len(value) >= _SHORTEST_SECRET and not is_switch and is_secret(name.upper(), value)


def _own_names() -> list[tuple[str, str]]:
    """Hosts first, since a Mac's name often holds its owner's."""
    hosts = [socket.gethostname(), os.environ.get("HOSTNAME", "")]
    users = [os.environ.get("USER", ""), os.environ.get("LOGNAME", "")]
    with suppress(OSError, KeyError):  # an account with no name
        users.append(getpass.getuser())
    hosts += [host.partition(".")[0] for host in hosts]
    return [*((host, "HOST") for host in hosts), *((user, "USER") for user in users)]
