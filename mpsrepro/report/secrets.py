"""Find passwords and tokens by the names that they are given: in a script, its arguments and its output."""

import ast
import io
import re
import sys
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, zip_longest

from mpsrepro.common.syntax import parse_or_none
from mpsrepro.data.repro import Repro

Span = tuple[int, int]

SHORTEST_SECRET = 6
_SHORTEST_VALUE = 3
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


def named_arguments(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each `--name value` and `name=value`."""
    for word, following in zip_longest(args, args[1:], fillvalue="-"):
        name, equals, value = word.partition("=")
        if equals:
            yield name, value
        elif name.startswith("-") and not following.startswith("--"):
            yield name, following


def is_secret_argument(name: str, value: str) -> bool:
    return not _NO_VALUE.fullmatch(value) and _is_named_secret(name, value, shortest=1)


def short_secret(name: str, value: str) -> re.Pattern[str]:
    """After its name. Elsewhere too, if it can be neither a word nor a number."""
    anywhere = "|(?<![\\w.])" if _is_mixed(value) and len(value) > _SHORTEST_VALUE else ""
    return re.compile(rf"""({re.escape(name)}[\s=,'"]{{1,20}}{anywhere}){re.escape(value)}(?!\w)""")


def _is_named_secret(name: str, value: str, shortest: int = _SHORTEST_VALUE) -> bool:
    is_placeholder = value.startswith(("<", "--"))
    is_token_id = name.lower().endswith("token") and value.isdigit() and len(value) < SHORTEST_SECRET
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


def named_values(text: str) -> Iterator[Span]:
    """The secrets of `name = "value"` and `--name value`."""
    for found in (*_NAMED_LITERAL.finditer(text), *_FLAG_IN_TEXT.finditer(text)):
        if _is_named_secret(found["name"] or found["given"], found["value"]):
            yield found.span("value")


def in_prose(text: str, start: int = 0, end: int = sys.maxsize) -> Iterator[Span]:
    """The secrets of `name=value` and `name: value`, which in code would be a keyword and a type."""
    for found in _PAIR_IN_TEXT.finditer(text, start, end):
        name, value = found["name"], found["value"]
        is_sentence = found["colon"] and found["goes_on"] and value.isalpha()
        is_variable = value.rpartition(".")[2] == name or value.startswith(("self.", "args.", "os."))
        if not (is_sentence or is_variable or _NO_VALUE.fullmatch(value)) and _is_sure_secret(name, value):
            yield found.span("value")


def in_script(source: str) -> Iterator[Span]:
    """The secrets that only Python's grammar shows, line by line and piece by piece."""
    for span in strings_and_comments(source):
        yield from in_prose(source, *span)
    literals = [node for node, _ in _secret_literals(source)]
    if not literals:  # nearly always, and the tables below have an entry for each byte
        return
    # The tree counts its columns in bytes.
    sizes = (len(char.encode(errors="replace")) for char in source)
    offsets = [offset for offset, size in enumerate(sizes) for _ in range(size)] + [len(source)]
    rows = [0, *accumulate(map(len, source.encode(errors="replace").splitlines(keepends=True)))]
    for node in literals:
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


def values_in(repro: Repro) -> Iterator[str]:
    """The secrets in its source, and those within its arguments."""
    source = repro.source
    yield from (text for _, text in _secret_literals(source))
    yield from (source[start:end] for start, end in in_script(source) if not source[start:end].isalpha())
    yield from (source[start:end] for start, end in named_values(source))
    for word in repro.args:
        yield from (word[start:end] for start, end in (*named_values(word), *in_prose(word)))


def strings_and_comments(source: str) -> list[Span]:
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
