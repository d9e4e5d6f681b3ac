"""A repro's header: inline script metadata (PEP 723) with a `[tool.mpsrepro]` table."""

import re
import tomllib
from itertools import takewhile

import msgspec

from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Header

OPENING, CLOSING = "# /// script", "# ///"
COMMENT = re.compile(r"#( .*)?")


class Tools(msgspec.Struct):
    mpsrepro: Header = Header()


class Metadata(msgspec.Struct):
    dependencies: tuple[str, ...] = ()
    tool: Tools = msgspec.field(default_factory=Tools)


def read_header(source: str, name: str) -> Header:
    lines = [line.rstrip() for line in source.split("\n")]
    span = header_span(lines)
    if not span:
        return Header()
    # Blank lines in front make TOML's line numbers the script's.
    table = "\n" * (span.start + 1) + "\n".join(line[2:] for line in lines[span.start + 1 : span.stop - 1])
    try:
        if header_span(lines[span.stop :]):
            raise ValueError(f"there is more than one `{OPENING}` block")
        metadata = msgspec.convert(tomllib.loads(table + "\n"), Metadata)
        check_requirements(metadata.dependencies)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{name}: bad header: {str(error).splitlines()[0]}") from error
    return msgspec.structs.replace(metadata.tool.mpsrepro, dependencies=metadata.dependencies)


def header_span(lines: list[str]) -> range:
    """The lines of the first block. As PEP 723 asks, one that is never closed does not count."""
    if OPENING not in lines:
        return range(0)
    start = lines.index(OPENING)
    comments = takewhile(lambda line: COMMENT.fullmatch(line) and line != OPENING, lines[start + 1 :])
    closings = [number for number, line in enumerate(comments, start + 1) if line == CLOSING]
    return range(start, closings[-1] + 1) if closings else range(0)


def check_requirements(requirements: tuple[str, ...]) -> None:
    for requirement in requirements:
        from packaging.requirements import Requirement  # Slow to import, and few headers need it.

        try:
            Requirement(requirement)
        except ValueError as error:
            raise ValueError(f"{requirement!r} is not a requirement") from error


def with_header(source: str, header: Header) -> str:
    """The script with this header in place of the one it had, if any."""
    lines = source.split("\n")
    old = header_span([line.rstrip() for line in lines])
    body = "\n".join(lines[: old.start] + lines[old.stop :]).lstrip("\n")
    settings = {key: value for key, value in msgspec.structs.asdict(header).items() if value}
    table = [assignment("dependencies", settings.pop("dependencies")), ""] if header.dependencies else []
    table += ["[tool.mpsrepro]", *(assignment(key, value) for key, value in settings.items())]
    return "\n".join([OPENING, *(f"# {line}".rstrip() for line in table), CLOSING, body])


def assignment(key: str, value: object) -> str:
    """A line of TOML. JSON's strings, booleans and arrays are TOML's too, but it also wants DEL escaped."""
    return f"{key} = {msgspec.json.encode(value).decode()}".replace("\x7f", r"\u007f")
