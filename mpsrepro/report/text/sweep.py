"""What a sweep found, in Markdown: as a part of an issue, or as a review comment of its own."""

from collections.abc import Iterator, Sequence

from mpsrepro.common.text import counted, first_few
from mpsrepro.probe.protocol.axes import COLUMNS
from mpsrepro.report.privacy import Redactor
from mpsrepro.report.text import markdown as blocks
from mpsrepro.report.text.markdown import Markdown
from mpsrepro.sweep.grid import FAILS, PASSES, folded
from mpsrepro.sweep.result import Bug, Sweep

_MOST_OPS = 40
_MOST_ROWS = 20
_ROOM_FOR_DETAILS = 50_000
"""Characters. GitHub takes 65,536 in a comment."""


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
    yield from _grid(bug, markdown)


def review_comment(sweep: Sweep, tests: Sequence[str | None]) -> str:
    markdown = Markdown(Redactor({}, []), log_room=0)
    parts = [f"**mpsrepro sweep: {sweep.headline if sweep.cases or sweep.bugs else 'nothing was tested'}.**"]
    if sweep.cases:
        against = f", against {markdown.code(sweep.against.version or '')}" if sweep.against else ""
        scope = f"{counted(sweep.cases, 'case')} of {counted(sweep.ops, 'op')}"
        parts.append(
            f"{scope} ran on {sweep.device} with torch {markdown.code(sweep.build.version or '')}{against}."
        )
    parts += map(markdown.prose, sweep.notes)
    for bug, test in zip(sweep.bugs, tests, strict=True):
        verdict = " ".join(filter(None, [bug.change, bug.outcome.verdict])).capitalize()
        parts.append(f"#### {verdict}: {_some(bug.ops, markdown)}\n\n{markdown.prose(bug.summary)}")
        details = list(_details(bug, test, markdown))
        parts += details if sum(map(len, [*parts, *details])) < _ROOM_FOR_DETAILS else []
    unsure = [f"{each.op}: {each.reason}" for each in sweep.remarks if each.kind != "unsupported"]
    gaps = [
        *sweep.not_covered,
        *unsure[:_MOST_ROWS],
        *[f"and {len(unsure) - _MOST_ROWS} more"] * (len(unsure) > _MOST_ROWS),
    ]
    parts += [blocks.folded("Not covered", blocks.bullets(map(markdown.prose, gaps)))] if gaps else []
    return "\n\n".join(parts) + "\n"


def _details(bug: Bug, test: str | None, markdown: Markdown) -> Iterator[str]:
    if bug.reduction and bug.change != "fixed":
        yield blocks.fenced(markdown.redactor.script(bug.reduction.for_pasting), "python")
    yield from (blocks.folded(counted(bug.cases, "failing case"), grid) for grid in _grid(bug, markdown))
    if test:
        yield blocks.folded("A test for test_mps.py", blocks.fenced(markdown.redactor.script(test), "python"))


def _grid(bug: Bug, markdown: Markdown) -> Iterator[str]:
    if rows := list(_rows(bug, markdown)):
        more = [[f"{len(rows) - _MOST_ROWS} more", "", "", ""]] if len(rows) > _MOST_ROWS else []
        yield blocks.table(["ops", "dtypes", "fails", "passes"], [*rows[:_MOST_ROWS], *more])


def _rows(bug: Bug, markdown: Markdown) -> Iterator[list[str]]:
    for ops, lines in folded(bug.grid).items():
        for number, line in enumerate(lines):
            marked = list(zip(COLUMNS, line.marks, strict=True))
            layouts = (
                ", ".join(name for name, mark in marked if mark == wanted) for wanted in (FAILS, PASSES)
            )
            yield ["" if number else _some(ops, markdown), markdown.prose(", ".join(line.dtypes)), *layouts]


def _some(ops: tuple[str, ...], markdown: Markdown) -> str:
    return first_few([markdown.code(op) for op in ops], _MOST_OPS)
