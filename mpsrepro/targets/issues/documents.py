"""Reports that are files or standard input."""

from bs4 import UnicodeDammit
from msgspec.structs import replace

from mpsrepro.data.repro import Repro
from mpsrepro.targets.issues.notebook import notebook_repros
from mpsrepro.targets.issues.thread import Post, report_repros


def document_repros(data: bytes, name: str, folder: str, *, is_notebook: bool) -> list[Repro]:
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    text = decoded.replace("\r\n", "\n").replace("\r", "\n")
    repros = notebook_repros(text, name) if is_notebook else report_repros([Post(name, text)])
    return [replace(repro, folder=folder) for repro in repros]
