"""Keep the user's home, name, host and secrets out of what they are about to publish."""

import getpass
import io
import os
import re
import shlex
import socket
import tokenize
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from mpsrepro.common.home import home_folder
from mpsrepro.common.text import LOGIN
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import NO_REPRO
from mpsrepro.trial.process.variables import is_secret

REDACTED = "REDACTED"

_SHORTEST_SECRET = 6
_SHORTEST_NAME = 3
# Accounts and hosts that tell nothing of a person, and whose names are everyday words in a log.
_ANONYMOUS = {"root", "user", "admin", "runner", "test", "localhost", "mac", "torch", "mps", "python"}
_IN_PATH = r"[^\s\"'`:,;()<>=]"
_SECRET_NAME = re.compile(
    r"(?i:(?:secret|passw(?:or)?d|passphrase|credential)s?(?:[_-]?(?:key|id|token))?"
    r"|(?<![a-z])(?:pwd?|pass|auth|authorization)"
    r"|(?:api|access|private|auth|signing|encryption|licen[cs]e|account|wandb|openai)[_-]?key"
    # A tokeniser's special tokens are no secrets.
    r"|(?<!pad.)(?<![be]os.)(?<!unk.)(?<!sep.)(?<!cls.)(?<!mask.)(?<!stop.)(?<!image.)token"
    r")(?i:[_-](?:prod|production|dev|test|staging|old|new|read|write|\d+))?$|_KEY$"
)
_RANDOM = re.compile(r"(?=[A-Za-z]{0,15}\d)[A-Za-z\d]{16}")
"""A mere `key` is as often that of a dictionary, so its value must look drawn at random."""
_NAMED_LITERAL = re.compile(
    r"""(?<![\w-])(?: (?P<name>[\w-]{1,80}) ["']?\]? (?::[\w\ |\[\]]{1,60}(?==))? \s{0,20}[=:]
          | (?P<given>--[\w-]{1,80}|[A-Z][A-Z\d_]{1,80}|(?<=\.get\(["'])[\w-]{1,80})
            ["'], (?:[^()\n]{0,200}?default\ ?=)? )
        (?:\s{0,20}\((?=\n))? \s{0,20}(?:[rbu]|f(?![^\n]{0,200}\{))?(?P<quote>"{3}|'{3}|["'])
        (?P<value>(?:(?!(?P=quote))[^\\\n]|\\.){1,4000}) (?P=quote)""",
    re.VERBOSE,
)
_FLAG_IN_TEXT = re.compile(
    r"""(?<![\w-])(?P<name>--[\w-]{1,80})[ =](?P<value>[^\s"'`\\${<-][^\s"'`\\]{5,})"""
)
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
        named = [*_named_arguments(repro.args), *map(_name_and_value, _NAMED_LITERAL.finditer(repro.source))]
        secrets += [value for name, value in named if _is_named_secret(name, value, _SHORTEST_SECRET)]
        # As they stand in a shell's line, and in a Python string.
        secrets += [form for value in secrets for form in (_in_shell(value), repr(value)[1:-1])]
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
        given = text
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        text = _FLAG_IN_TEXT.sub(_masked_if_secret, _NAMED_LITERAL.sub(_masked_if_secret, text))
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


def _named_arguments(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each `--name value` and `name=value`."""
    for word, following in zip_longest(args, args[1:], fillvalue="-"):
        name, equals, value = word.partition("=")
        if equals:
            yield name, value
        elif name.startswith("-") and not following.startswith("--"):
            yield name, following


def _name_and_value(literal: re.Match[str]) -> tuple[str, str]:
    return literal["name"] or literal["given"], literal["value"]


def _is_named_secret(name: str, value: str, shortest: int) -> bool:
    is_placeholder = value.startswith(("<", "--"))
    is_secret_name = _SECRET_NAME.search(name) or (name.lower().endswith("key") and _RANDOM.search(value))
    return len(value) >= shortest and not is_placeholder and bool(is_secret_name)


def _masked_if_secret(found: re.Match[str]) -> str:
    if not _is_named_secret(*_name_and_value(found), _SHORTEST_NAME):
        return found[0]
    text, (start, end) = found.string, found.span("value")
    return f"{text[found.start() : start]}{REDACTED}{text[end : found.end()]}"


def _in_shell(value: str) -> str:
    return value if (quoted := shlex.quote(value)) == value else quoted[1:-1]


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
