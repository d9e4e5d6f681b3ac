"""Keep the user's home, name, host and secrets out of what they are about to publish."""

import ast
import getpass
import io
import os
import re
import shlex
import socket
import sys
import tokenize
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, zip_longest
from pathlib import Path

from mpsrepro.common.home import home_folder
from mpsrepro.common.syntax import parse_or_none
from mpsrepro.common.text import LOGIN
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import NO_REPRO
from mpsrepro.trial.process.variables import is_secret

REDACTED = "REDACTED"

Span = tuple[int, int]

_SHORTEST_SECRET = 6
_SHORTEST_NAME = 3
# Accounts and hosts that tell nothing of a person, and whose names are everyday words in a log.
_ANONYMOUS = {"root", "user", "admin", "runner", "test", "localhost", "mac", "torch", "mps", "python"}
_IN_PATH = r"[^\s\"'`:,;()<>=]"
_SECRET_NAME = re.compile(
    r"(?i:(?:secret|passw(?:or)?d|passphrase|credential)s?(?:[_-]?(?:key(?:[_-]?base)?|id|token))?"
    r"|(?<![a-z])(?:pwd?|pass|auth|authorization)"
    r"|(?:api|access|private|auth|signing|encryption|licen[cs]e|account|wandb|openai)[_-]?key"
    r"|(?:api|access|private|auth|bearer|refresh|hf|github)[_-]?tokens|(?:api|access|secret)[_-]?keys"
    # A tokeniser's special tokens are no secrets.
    r"|(?<!pad.)(?<![be]os.)(?<!unk.)(?<!sep.)(?<!cls.)(?<!mask.)(?<!stop.)(?<!image.)token"
    r")(?i:[_-](?:prod|production|dev|test|staging|old|new|read|write|\d+))?$|_KEY$"
)
_RANDOM = re.compile(r"(?=[A-Za-z]{0,15}\d)[A-Za-z\d]{16}")
"""A mere `key` is as often that of a dictionary, so its value must look drawn at random."""
_EVERYDAY_NAME = re.compile(
    r"(?i)(?!.*(?:api|access|private|auth.|secret|hf|hub|db.|signing|encryption)).*(?:token|key|pass|auth|pwd?)"
)
"""These also name a model's words and weights, so in a list or in prose they need a random value."""
_WORDS = re.compile(r"(?:[A-Z][a-z]{2,}+|[a-z]{3,}+|\d++[A-Za-z]?(?![a-z]))++")
_NO_VALUE = re.compile(r"(?i)true|false|none|null|str|string|bytes|optional|required|\d{1,3}")
_PAIR_IN_TEXT = re.compile(
    r"""(?<![\w-])(?P<name>\w[\w-]{0,79}) (?= (?:=|(?P<colon>:)\ {0,4}) (?:(?:Basic|Bearer|Token)\ )?
        (?P<value>(?![{$%*])[^\s"'`\\,;&()\[\]]{1,200}+) (?![(\["']\w) (?P<goes_on>\ \w)? )""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""(?s)#[^\n]*|("{3}|'{3}|["'])(?P<value>(?:(?!\1)[^\\]|\\.)*+)\1""")
_LINE = re.compile(r"[^\s\\][^\r\n]*")
# A match takes up only the name, since a value may hold further names.
_NAMED_LITERAL = re.compile(
    r"""(?<![\w-])(?: (?P<name>[\w-]{1,80}) ["']?\]? (?::[\w\ |\[\]]{1,60}(?==))? \s{0,20}[=:]
          | (?P<given>--[\w-]{1,80}|[A-Z][A-Z\d_]{1,80}|(?<=\.get\(["'])[\w-]{1,80})
            ["'], (?:[^()\n]{0,200}?default\ ?=)? )
        (?=(?:\s{0,20}\((?=\n))? \s{0,20}(?:[rbu]|f(?![^\n]{0,200}\{))?(?P<quote>"{3}|'{3}|["'])
        (?P<value>(?:(?!(?P=quote))[^\\\n]|\\.){1,4000}) (?P=quote))""",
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
        arguments = [pair for pair in _named_arguments(repro.args) if _is_secret_argument(*pair)]
        known = [value for _, value in arguments] + list(_values_in(repro))
        secrets += [value for value in known if len(value) >= _SHORTEST_SECRET]
        self._short_secrets = [_short_secret(*pair) for pair in arguments if len(pair[1]) < _SHORTEST_SECRET]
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
        return self._without_names(self._without_secrets_and_paths(self._masked(text, _in_prose(text))))

    def script(self, source: str) -> str:
        """Names are replaced only in strings and comments, so that the code still means the same."""
        source = self._without_secrets_and_paths(self._masked(source, _in_script(source)))
        return _rewritten(source, _strings_and_comments(source), self._without_names)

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
        text = self._masked(text, _named(text))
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


def _is_secret_argument(name: str, value: str) -> bool:
    return not _NO_VALUE.fullmatch(value) and _is_named_secret(name, value, shortest=1)


def _short_secret(name: str, value: str) -> re.Pattern[str]:
    """After its name. Elsewhere too, if it can be neither a word nor a number."""
    anywhere = "|(?<![\\w.])" if _is_mixed(value) and len(value) > _SHORTEST_NAME else ""
    return re.compile(rf"""({re.escape(name)}[\s=,'"]{{1,20}}{anywhere}){re.escape(value)}(?!\w)""")


def _is_named_secret(name: str, value: str, shortest: int = _SHORTEST_NAME) -> bool:
    is_placeholder = value.startswith(("<", "--"))
    is_token_id = name.lower().endswith("token") and value.isdigit() and len(value) < _SHORTEST_SECRET
    is_secret_name = (
        _SECRET_NAME.search(name)
        or (name.lower().endswith("key") and _RANDOM.search(value))
        or (name.lower().endswith("tokens") and _looks_random(value))
    )
    return len(value) >= shortest and not (is_placeholder or is_token_id) and bool(is_secret_name)


def _is_sure_secret(name: str, value: str) -> bool:
    """For the places where a model's words are likelier than a secret."""
    return _is_named_secret(name, value, 1) and (not _EVERYDAY_NAME.fullmatch(name) or _looks_random(value))


def _is_mixed(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def _looks_random(value: str) -> bool:
    """Letters and digits that do not spell `ResNet50` or `layer1conv2`."""
    runs = re.findall(r"[A-Za-z\d]{8,}", value)
    return any(_is_mixed(run) and not _WORDS.fullmatch(run) for run in runs)


def _named(text: str) -> Iterator[Span]:
    """The secrets of `name = "value"` and `--name value`."""
    for found in (*_NAMED_LITERAL.finditer(text), *_FLAG_IN_TEXT.finditer(text)):
        if _is_named_secret(found["name"] or found["given"], found["value"]):
            yield found.span("value")


def _in_prose(text: str, start: int = 0, end: int = sys.maxsize) -> Iterator[Span]:
    """The secrets of `name=value` and `name: value`, which in code would be a keyword and a type."""
    for found in _PAIR_IN_TEXT.finditer(text, start, end):
        name, value = found["name"], found["value"]
        is_sentence = found["colon"] and found["goes_on"] and value.isalpha()
        is_variable = value.rpartition(".")[2] == name or value.startswith(("self.", "args.", "os."))
        if not (is_sentence or is_variable or _NO_VALUE.fullmatch(value)) and _is_sure_secret(name, value):
            yield found.span("value")


def _in_script(source: str) -> Iterator[Span]:
    """The secrets that only Python's grammar shows, line by line and piece by piece."""
    for span in _strings_and_comments(source):
        yield from _in_prose(source, *span)
    # The tree counts its columns in bytes.
    sizes = (len(char.encode(errors="replace")) for char in source)
    offsets = [offset for offset, size in enumerate(sizes) for _ in range(size)] + [len(source)]
    rows = [0, *accumulate(map(len, source.encode(errors="replace").splitlines(keepends=True)))]
    for node, _ in _secret_literals(source):
        start = offsets[rows[node.lineno - 1] + node.col_offset]
        end = offsets[rows[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)]
        for piece in _QUOTED.finditer(source, start, end):
            if piece["value"]:
                yield from (line.span() for line in _LINE.finditer(source, *piece.span("value")))


def _secret_literals(source: str) -> Iterator[tuple[ast.Constant, str]]:
    """The strings that a secret name is given: alone, in a list, by unpacking, or as an alternative."""
    tree = parse_or_none(source)
    given = [pair for node in (ast.walk(tree) if tree else ()) for pair in _bindings(node)]
    while given:
        match given.pop():
            case ast.Tuple(targets) | ast.List(targets), ast.Tuple(values) | ast.List(values):
                given += zip(targets, values, strict=False)
            case ((ast.Name(name) | ast.Attribute(attr=name) | ast.Constant(str(name))), value):
                given.append((name, value))
            case str(name), ast.BoolOp(values=[first, *values]) if _is_from_environment(name, first):
                given += [("secret", value) for value in values]
            case ast.Subscript(slice=key), value:
                given.append((key, value))
            case str(name), (
                ast.List(values) | ast.Tuple(values) | ast.Set(values) | ast.BoolOp(values=values)
            ):
                given += [(name, value) for value in values]
            case str(name), (ast.IfExp(body=first, orelse=second) | ast.BinOp(first, ast.Add(), second)):
                given += [(name, first), (name, second)]
            case str(name), ast.Constant(str(text)) as node if _is_sure_secret(name[-80:], text.strip()):
                yield node, text.strip()


def _is_from_environment(name: str, value: ast.expr) -> bool:
    """Even a mere `token` is then a secret."""
    words = {getattr(node, "attr", None) or getattr(node, "id", "") for node in ast.walk(value)}
    return bool(words & {"getenv", "environ"} and _SECRET_NAME.search(name[-80:]))


def _bindings(node: ast.AST) -> list[tuple[ast.expr | str | None, ast.expr | None]]:
    match node:
        case ast.Assign(targets, value):
            return [(target, value) for target in targets]
        case ast.AnnAssign():
            return [(node.target, node.value)]
        case ast.keyword(name, value):
            return [(name, value)]
        case ast.Dict(keys, values):
            return list(zip(keys, values, strict=True))
    return []


def _values_in(repro: Repro) -> Iterator[str]:
    """The secrets in its source, and those within its arguments."""
    source = repro.source
    yield from (text for _, text in _secret_literals(source))
    yield from (source[start:end] for start, end in _in_script(source) if not source[start:end].isalpha())
    yield from (source[start:end] for start, end in _named(source))
    for word in repro.args:
        yield from (word[start:end] for start, end in (*_named(word), *_in_prose(word)))


def _strings_and_comments(source: str) -> list[Span]:
    lines = io.StringIO(source).readlines()
    rows = [0, *accumulate(map(len, lines))]
    tokens: list[tokenize.TokenInfo] = []
    with suppress(tokenize.TokenError, SyntaxError):
        tokens.extend(tokenize.generate_tokens(iter(lines).__next__))
    return [
        (rows[token.start[0] - 1] + token.start[1], rows[token.end[0] - 1] + token.end[1])
        for token in tokens
        if tokenize.tok_name[token.type] in ("COMMENT", "STRING", "FSTRING_MIDDLE")
    ]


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
    return len(value) >= _SHORTEST_SECRET and not is_switch and is_secret(name.upper(), value)


def _own_names() -> list[tuple[str, str]]:
    """Hosts first, since a Mac's name often holds its owner's."""
    hosts = [socket.gethostname(), os.environ.get("HOSTNAME", "")]
    users = [os.environ.get("USER", ""), os.environ.get("LOGNAME", "")]
    with suppress(OSError, KeyError):  # an account with no name
        users.append(getpass.getuser())
    hosts += [host.partition(".")[0] for host in hosts]
    return [*((host, "HOST") for host in hosts), *((user, "USER") for user in users)]
