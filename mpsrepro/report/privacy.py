"""Keep the user's home, name, host and secrets out of what they are about to publish."""

import getpass
import os
import re
import shlex
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mpsrepro.common.home import home_folder
from mpsrepro.common.text import LOGIN
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import NO_REPRO
from mpsrepro.report.secrets import (
    SHORTEST_SECRET,
    Span,
    in_prose,
    in_script,
    is_secret_argument,
    named_arguments,
    named_values,
    short_secret,
    strings_and_comments,
    values_in,
)
from mpsrepro.trial.process.variables import is_secret

REDACTED = "REDACTED"

_SHORTEST_NAME = 3
# Accounts and hosts that tell nothing of a person, and whose names are everyday words in a log.
_ANONYMOUS = {"root", "user", "admin", "runner", "test", "localhost", "mac", "torch", "mps", "python"}
_IN_PATH = r"[^\s\"'`:,;()<>=]"
_SECRETS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)", REDACTED),
        (
            r"\b(?:gh[pousr]_|github_pat_|hf_|sk-|xox[abprs]-|glpat-|pypi-)(?=[\w-]*[A-Z\d])[\w-]{16,}",
            REDACTED,
        ),
        (r"\b(?:AKIA|ASIA)[A-Z\d]{16}\b|\bAIza[\w-]{35}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+", REDACTED),
        (LOGIN.pattern, f"{REDACTED}@"),
        # The first argument of a function that logs in, and the second of an `auth` pair.
        (
            r"""(\blogin\(\s*(?:key ?= ?)?["']|\bauth ?= ?\([^,()\n]{1,80}, ?["'])[^"'\s]{6,}""",
            rf"\1{REDACTED}",
        ),
        (r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+", rf"\1{REDACTED}"),
        (r"(?<=Bearer )[\w.~+/=-]{8,}", REDACTED),
        (
            r"((?:TOKEN|SECRET|PASSWORD|_KEY)=|;Password="
            r"|[?&](?i:[\w-]{0,40}(?:token|key|sig|signature|credential|password|secret))=)"
            r"[\w+/=.%@!-]{6,}(?![\w\[(])",
            rf"\1{REDACTED}",
        ),
    ]
]
_PATHS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"(?<!{_IN_PATH})[~/]{_IN_PATH}{{0,400}}/(?=(?:site|dist)-packages/)", ".../"),
        (rf"(?<![\w.~-])/(?:Users|home)/(?:(?!/){_IN_PATH})+", "~"),
        (r"(?:/private)?/var/folders/\w+/\w+/T\b", "$TMPDIR"),
    ]
]


class Redactor:
    def __init__(self, variables: Mapping[str, str], folders: Iterable[str], repro: Repro = NO_REPRO) -> None:
        """`variables` are those given to the repro, and `folders` are where it lives."""
        self.masked_secrets = False
        secrets = [value for name, value in {**os.environ, **variables}.items() if _holds_secret(name, value)]
        # Known by their values, since the repro may print them.
        arguments = [pair for pair in named_arguments(repro.args) if is_secret_argument(*pair)]
        known = [value for _, value in arguments] + list(values_in(repro))
        secrets += [value for value in known if len(value) >= SHORTEST_SECRET]
        self._short_secrets = [short_secret(*pair) for pair in arguments if len(pair[1]) < SHORTEST_SECRET]
        # As they stand in a shell's line, and in a Python string.
        secrets += [form for value in secrets for form in (_in_shell(value), repr(value)[1:-1])]
        self._secrets = sorted(dict.fromkeys(secrets), key=len, reverse=True)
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
        return self._without_names(self._without_secrets_and_paths(self._masked(text, in_prose(text))))

    def script(self, source: str) -> str:
        """Names are replaced only in strings and comments, so that the code still means the same."""
        source = self._without_secrets_and_paths(self._masked(source, in_script(source)))
        return _rewritten(source, strings_and_comments(source), self._without_names)

    def _masked(self, text: str, spans: Iterable[Span]) -> str:
        masked = _rewritten(text, spans, lambda _: REDACTED)
        self.masked_secrets |= masked != text
        return masked

    def _without_secrets_and_paths(self, text: str) -> str:
        given = text
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        for pattern in self._short_secrets:
            text = pattern.sub(rf"\1{REDACTED}", text)
        text = self._masked(text, named_values(text))
        for pattern, replacement in _SECRETS:
            text = pattern.sub(replacement, text)
        self.masked_secrets |= text != given
        for pattern, replacement in (*self._folders, *_PATHS):
            text = pattern.sub(replacement, text)
        return text

    def _without_names(self, text: str) -> str:
        for pattern, stand_in in self._names:
            text = pattern.sub(stand_in, text)
        return text


def _rewritten(text: str, spans: Iterable[Span], change: Callable[[str], str]) -> str:
    """Where spans overlap, the later one loses its start."""
    parts, done = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > done:
            parts += [text[done:start], change(text[max(start, done) : end])]
            done = end
    return "".join([*parts, text[done:]])


def _in_shell(value: str) -> str:
    return value if (quoted := shlex.quote(value)) == value else quoted[1:-1]


def _holds_secret(name: str, value: str) -> bool:
    is_switch = value.lower() in ("enabled", "disabled", "default")
    return len(value) >= SHORTEST_SECRET and not is_switch and is_secret(name.upper(), value)


def _own_names() -> list[tuple[str, str]]:
    """Hosts first, since a Mac's name often holds its owner's."""
    hosts = [socket.gethostname(), os.environ.get("HOSTNAME", "")]
    users = [os.environ.get("USER", ""), os.environ.get("LOGNAME", "")]
    with suppress(OSError, KeyError):  # an account with no name
        users.append(getpass.getuser())
    hosts += [host.partition(".")[0] for host in hosts]
    return [*((host, "HOST") for host in hosts), *((user, "USER") for user in users)]
