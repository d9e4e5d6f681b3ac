"""What a sweep found: which other ops, dtypes and layouts fail too."""

from collections.abc import Iterator

from mpsrepro.common.text import first_few
from mpsrepro.probe.protocol.axes import ALL_LAYOUTS
from mpsrepro.report.text.markdown import Markdown, table
from mpsrepro.sweep.grid import FAILS, PASSES, folded
from mpsrepro.sweep.result import Bug, Sweep

_MOST_OPS = 40
_MOST_ROWS = 20


def sweep_account(sweep: Sweep | None, markdown: Markdown) -> Iterator[str]:
    """Only the repro's own bug, which is the first: another belongs in another issue."""
    if sweep is None or not sweep.bugs:
        return
    bug = sweep.bugs[0]
    build = markdown.code(sweep.build.version or "")
    yield (
        f"A sweep of {sweep.cases:,} cases over {sweep.ops:,} ops on {build} "
        f"found the same failure in {bug.cases:,} of them, in {_some(bug.ops, markdown)}."
    )
    if rows := list(_rows(bug, markdown)):
        more = [[f"{len(rows) - _MOST_ROWS} more", "", "", ""]] if len(rows) > _MOST_ROWS else []
        yield table(["ops", "dtypes", "fails", "passes"], [*rows[:_MOST_ROWS], *more])


def _rows(bug: Bug, markdown: Markdown) -> Iterator[list[str]]:
    for ops, lines in folded(bug.grid).items():
        for number, line in enumerate(lines):
            marked = list(zip(ALL_LAYOUTS, line.marks, strict=True))
            layouts = (
                ", ".join(name for name, mark in marked if mark == wanted) for wanted in (FAILS, PASSES)
            )
            yield ["" if number else _some(ops, markdown), markdown.prose(", ".join(line.dtypes)), *layouts]


def _some(ops: tuple[str, ...], markdown: Markdown) -> str:
    return first_few([markdown.code(op) for op in ops], _MOST_OPS)
