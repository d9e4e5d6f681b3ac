"""A bisect while it runs: a strip of the candidates on a terminal, and a line for each build in a log."""

from rich.console import Group
from rich.text import Text

from mpsrepro.bisect.stages import StageView
from mpsrepro.cli.render.bisect import SIGNS, name_of, tested_table
from mpsrepro.cli.render.output import err, plain
from mpsrepro.cli.render.progress import LiveProgress
from mpsrepro.common.progress import Activity
from mpsrepro.common.text import counted
from mpsrepro.data.build import Build

# Where several builds share a cell, the first of these that any of them has is shown.
_CELLS: dict[str | None, tuple[str, str]] = {
    "trying": ("▾", "bold cyan"),
    **dict(SIGNS.items()),
    None: ("·", "dim"),
}
_RECENT = 8


class LiveSearch:
    def __init__(self, progress: LiveProgress) -> None:
        self._progress = progress
        self._logged: dict[Build, str] = {}

    def __call__(self, view: StageView) -> None:
        if not err.is_terminal:
            self._log(view)
            return
        self._progress.heading = Group(
            tested_table(view.tested[-_RECENT:], view.metric), strip(view, err.width)
        )
        text = f"testing {', '.join(build.short_name for build in view.trying)}"
        if view.steps_left:
            text += f", about {counted(view.steps_left, 'step')} left"
        self._progress(Activity(key="bisect", text=text, finished=not view.trying))

    def _log(self, view: StageView) -> None:
        for tested in view.tested:
            # Until the ends have been compared, a measured build has no mark yet.
            pending = tested.measured is not None and tested.mark == "untested"
            is_number = view.metric is not None and tested.measured is not None
            result = (
                view.metric.show(tested.measured or 0)
                if view.metric and is_number
                else tested.outcome.verdict
            )
            if not pending and self._logged.get(tested.build) != tested.mark:
                self._logged[tested.build] = tested.mark
                err.print(plain(f"{name_of(tested)}: {tested.mark} ({result})"), soft_wrap=True)


def strip(view: StageView, width: int) -> Text:
    first, last = (plain(view.builds[end].short_name, "dim") for end in (0, -1))
    states = [
        "trying" if build in view.trying else mark
        for build, mark in zip(view.builds, view.marks, strict=True)
    ]
    cells = min(len(states), max(10, width - len(view.stage) - len(first) - len(last) - 4))
    shares = (
        states[len(states) * cell // cells : len(states) * (cell + 1) // cells] for cell in range(cells)
    )
    signs = [next(sign for state, sign in _CELLS.items() if state in share) for share in shares]
    return Text.assemble((view.stage, "bold"), "  ", first, " ", *signs, " ", last)
