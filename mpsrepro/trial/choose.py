"""Which of several repros a command is about, when it can work on only one."""

from collections.abc import Callable, Iterable, Sequence

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro


def first_failing(repros: Sequence[Repro], run: Callable[[Sequence[Repro]], Iterable[Outcome]]) -> Repro:
    """The first that fails, else the first that could be tested. A single repro is not run."""
    if len(repros) == 1:
        return repros[0]
    tested = []
    for repro, outcome in zip(repros, run(repros), strict=True):
        if outcome.failed:
            return repro
        if outcome.verdict == "pass":
            tested.append(repro)
    return (tested or repros)[0]
