"""Write repros as catalogue files."""

import re
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Repro
from mpsrepro.targets.header import with_header

LONGEST_STEM = 60


def save_repro(repro: Repro, folder: Path) -> Path:
    """Save a repro, and never overwrite: a file with this script is kept, and another keeps its name."""
    text = catalogue_text(repro).encode(errors="backslashreplace")
    stem = file_stem(repro)
    names = (f"{stem}.py" if number == 1 else f"{stem}_{number}.py" for number in count(1))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return next(folder / name for name in names if claim(folder / name, text))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def claim(path: Path, text: bytes) -> bool:
    try:
        with path.open("xb") as file:
            file.write(text)
    except FileExistsError:
        return path.is_file() and path.read_bytes() == text
    return True


def catalogue_text(repro: Repro) -> str:
    """The script with a header. A stranger's dependencies are left out, or it would install them unasked."""
    header = replace(
        repro.header,
        title=repro.header.title or f"From {Path(repro.name).name}",
        dependencies=() if repro.from_report else repro.header.dependencies,
    )
    return with_header(repro.source, header)


def file_stem(repro: Repro) -> str:
    """`pytorch_105284_12` for line 12 of that issue, and `notes_12` for line 12 of notes.md."""
    name = repro.name.partition("/")[2] if repro.url else Path(repro.name).name
    words = re.findall(r"[^\W_]+", re.sub(r"\.[a-z]+(?=:|$)", "", name))
    stem = "_".join(words)[-LONGEST_STEM:].lstrip("_")
    return stem if len(words) > 1 else f"repro_{stem}"  # A lone word, such as torch, could shadow a module.
