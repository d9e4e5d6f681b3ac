"""Requirements as users give them: `--with`, a header's dependencies, and `-r FILE`."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mpsrepro.common.errors import InputError

LARGEST_FILE = 2**22

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[a-z-]+|-[a-zA-Z])[\s=]*(.*)")
_HASHES = re.compile(r"\s--hash[=\s]\S+")
_EXTRAS = re.compile(r"(.*?)(\[[\w\s,.-]*\])?")


def read_requirements(path: str | Path) -> tuple[str, ...]:
    """The requirements in a pip requirements file, and in those that it includes."""
    return tuple(dict.fromkeys(_read(Path(path), seen=set())))


def checked_requirement(text: str, folder: Path = Path()) -> str:
    """A requirement that means the same in any folder. Raises `InputError` if it is none."""
    from packaging.requirements import InvalidRequirement, Requirement

    text = text.strip()
    if re.match(r"[a-z][a-z+]*://\S+$", text):
        return text
    if text.startswith((".", "/", "~")) or re.fullmatch(r"[^@]*(/[^@]*|\.whl|\.tar\.gz)", text):
        name, extras = _split_extras(text)
        path = os.path.abspath(folder / os.path.expanduser(name))
        if not os.path.exists(path):
            raise InputError(f"the requirement {text} does not exist")
        return path + extras
    try:
        return str(Requirement(text))
    except InvalidRequirement as error:
        raise InputError(f"{text!r} is not a requirement: {str(error).splitlines()[0]}") from error


def without_torch(requirements: Sequence[str]) -> list[str]:
    """The requirements, checked and without any torch: the build under test takes its place."""
    checked = map(checked_requirement, requirements)
    return [text for text in checked if not re.match(r"torch(?![\w.-])", text, re.IGNORECASE)]


def local_path(requirement: str) -> Path | None:
    """The file or folder that a checked requirement is installed from, if it is on this machine."""
    if requirement.startswith("/"):
        return Path(_split_extras(requirement)[0])
    url = re.search(r"file://\S+", requirement)
    return Path(unquote(urlsplit(url[0]).path)) if url else None


def _split_extras(text: str) -> tuple[str, str]:
    parts = _EXTRAS.fullmatch(text)
    return (parts[1], parts[2] or "") if parts else (text, "")


def _read(path: Path, seen: set[Path]) -> Iterator[str]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    for number, line in _logical_lines(path):
        option = _OPTION.fullmatch(line)
        try:
            if option is None:
                yield checked_requirement(_HASHES.sub("", line), path.parent)
            elif option[1] in ("-e", "--editable"):
                yield checked_requirement(option[2], path.parent)
            elif option[1] in ("-r", "--requirement"):
                yield from _read(path.parent / option[2], seen)
            # Other options say where packages come from, which is for the user's settings to say.
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from error


def _logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    continued = ""
    for number, physical in enumerate([*_text(path).splitlines(), ""], start=1):
        line = continued + _COMMENT.sub("", physical).rstrip()
        continued = line[:-1] if line.endswith("\\") else ""
        if line.strip() and not line.endswith("\\"):
            yield number, line.strip()


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"{path} is larger than the limit of {LARGEST_FILE // 2**20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
