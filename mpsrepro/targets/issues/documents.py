"""The repros of a file or of standard input: a report in text, or a Jupyter notebook."""

import msgspec
from bs4 import UnicodeDammit
from msgspec.structs import replace

from mpsrepro.common.errors import InputError
from mpsrepro.common.syntax import describe, has_code, syntax_error
from mpsrepro.data.repro import Repro
from mpsrepro.targets.issues.cleaning import is_foreign_cell, plain_typography, without_magic
from mpsrepro.targets.issues.implied import with_imports, with_last_echoed
from mpsrepro.targets.issues.scanning import indent_of
from mpsrepro.targets.issues.statement import Statement, join_script, split_script
from mpsrepro.targets.issues.thread import Post, check_report, report_repros, torch_version

Text = str | list[str]


def document_repros(data: bytes, name: str, folder: str, *, is_notebook: bool) -> list[Repro]:
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    text = decoded.replace("\r\n", "\n").replace("\r", "\n")
    repros = notebook_repros(text, name) if is_notebook else report_repros([Post(name, text)])
    return [replace(repro, folder=folder) for repro in repros]


class CellOutput(msgspec.Struct):
    text: Text = ""


class NotebookCell(msgspec.Struct):
    cell_type: str
    source: Text = ""
    outputs: list[CellOutput] = []


class Notebook(msgspec.Struct):
    cells: list[NotebookCell]


def notebook_repros(text: str, name: str) -> list[Repro]:
    """A notebook's code cells as one script. A notebook without any is read as a report."""
    try:
        cells = msgspec.json.decode(text, type=Notebook).cells
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{name} is not a Jupyter notebook of format 4: {error}") from error
    check_report("\n".join(joined(cell.source) for cell in cells), name)
    statements: list[Statement] = []
    for number, cell in enumerate(cells, 1):
        if cell.cell_type == "code":
            statements += cell_statements(joined(cell.source), f"{name}: cell {number}")
    prose = "\n\n".join(joined(cell.source) for cell in cells if cell.cell_type != "code")
    if not statements:
        return report_repros([Post(name, prose)])
    printed = "\n".join(joined(output.text) for cell in cells for output in cell.outputs)
    source = join_script(with_imports(statements, {}))
    return [
        Repro(name=name, source=source, from_report=True, torch_hint=torch_version(f"{prose}\n{printed}"))
    ]


def joined(text: Text) -> str:
    return "".join(text).replace("\r\n", "\n")


def cell_statements(cell: str, name: str) -> list[Statement]:
    if is_foreign_cell(cell):
        return []
    if syntax_error(cell):
        lines = plain_typography(cell).strip("\n").split("\n")
        margin = indent_of(lines[0])  # IPython forgives a cell that is indented as a whole.
        cell = "\n".join(without_magic(line[min(margin, indent_of(line)) :]) for line in lines)
        if error := syntax_error(cell):
            raise InputError(f"{name}: {describe(error)}")
    return with_last_echoed(split_script(f"\n{cell.strip()}")) if has_code(cell) else []
