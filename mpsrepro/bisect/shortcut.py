"""A long program is run until it has failed once. Its failing op then stands in for it."""

from dataclasses import dataclass

from msgspec import structs

from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.failure.find import recorded_failure
from mpsrepro.session.session import Session

LONG_SECONDS = 20


class OpSuffices(Exception):
    """Ends the search over the program, for one over `repro`. The message tells the user."""

    def __init__(self, repro: Repro, op: str) -> None:
        super().__init__(
            f"The program is long, so its failing op, {op}, was bisected alone, with its own inputs. "
            "--whole-program runs all of it on each build."
        )
        self.repro = repro


@dataclass(frozen=True)
class Shortcut:
    session: Session
    program: Repro

    def consider(self, build: Build, outcome: Outcome, seconds: float) -> None:
        """Raises `OpSuffices` once the op alone has been seen to fail in the same way."""
        if seconds < LONG_SECONDS or outcome.op is None or outcome.verdict == "timeout":
            return
        from mpsrepro.reduce.op.lifting import lift_op  # NumPy is slow to import

        if lifted := lift_op(self.session.tester(build), Failure(self.program, outcome)):
            alone = structs.replace(lifted.reduction.as_repro(), torch_hint=self.program.torch_hint)
            raise OpSuffices(alone, outcome.op.name)

    def consider_earlier_run(self, build: Build) -> None:
        """The same for a failure that `run` has recorded, so that the program need not be run at all."""
        if failure := recorded_failure(self.session.tester(build), self.program):
            # The longest, since a repeat may find caches warm that a new build would not.
            runs = (
                each.outcome for each in self.session.journal.outcomes(self.program) if each.build == build
            )
            self.consider(build, failure.outcome, max((run.seconds or 0 for run in runs), default=0))
