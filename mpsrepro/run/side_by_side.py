"""Saved results as one table: a row for each repro, a column for each file, machine and build."""

from collections.abc import Sequence

from msgspec import Struct

from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Machine, Outcome
from mpsrepro.run.baseline import pair_names

Cells = dict[str, Outcome]


class Column(Struct, frozen=True):
    file: str
    machine: Machine | None
    build: BuildInfo


class ReproRow(Struct, frozen=True):
    repro: str
    cells: list[Outcome | None]

    @property
    def tested(self) -> list[Outcome]:
        return [cell for cell in self.cells if cell and cell.verdict != "skip"]

    @property
    def differs(self) -> bool:
        return len({cell.verdict for cell in self.tested}) > 1


def side_by_side(files: Sequence[tuple[str, list[Outcome]]]) -> tuple[list[Column], list[ReproRow]]:
    columns: list[Column] = []
    filled: list[Cells] = []
    names: dict[str, None] = {}
    for file, outcomes in files:
        # Two people keep the same repros in different folders, so a file name that is unique is enough.
        known = pair_names(dict.fromkeys(o.repro for o in outcomes), names, lambda ours, theirs: True)
        for cells in _split(outcomes):
            examples = list(cells.values())
            machine = next((cell.machine for cell in examples if cell.machine), None)
            columns.append(Column(file, machine, _build_of(cells) or BuildInfo()))
            filled.append({known.get(name, name): outcome for name, outcome in cells.items()})
            names |= dict.fromkeys(filled[-1])
    return columns, [ReproRow(name, [cells.get(name) for cells in filled]) for name in names]


def _split(outcomes: list[Outcome]) -> list[Cells]:
    """`run` gives each machine's repros once for each build, so a repro's nth result is in column n."""
    by_machine: dict[Machine | None, list[Cells]] = {}
    for outcome in outcomes:
        columns = by_machine.setdefault(outcome.machine, [])
        free = next((cells for cells in columns if outcome.repro not in cells), None)
        if free is None:
            columns.append(free := {})
        free[outcome.repro] = outcome
    return [cells for columns in by_machine.values() for cells in columns] or [{}]


def _build_of(cells: Cells) -> BuildInfo | None:
    """A skip may not have learnt which torch it had."""
    return next((cell.build for cell in cells.values() if cell.build.version), None)
