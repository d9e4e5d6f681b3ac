"""A long program is run until it has failed once. Its failing op then stands in for it."""

from dataclasses import dataclass

from mpsrepro.common.progress import Progress
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Runner
from mpsrepro.session.journal import Journal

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
    runner: Runner
    options: Options
    progress: Progress

    def consider(self, build: Build, failure: Outcome, seconds: float) -> None:
        """Raises `OpSuffices` once the op alone has been seen to fail in the same way."""
        if seconds < LONG_SECONDS or failure.op is None or failure.verdict == "timeout":
            return
        from mpsrepro.reduce.lab import Lab
        from mpsrepro.reduce.saved import failing_op_alone

        if repro := failing_op_alone(Lab(self.runner, build, self.options, self.progress), failure):
            raise OpSuffices(repro, failure.op.name)

    def consider_earlier_run(self, journal: Journal, repro: Repro, build: Build) -> None:
        """After `run` has shown the failure, the program need not be run at all."""
        from mpsrepro.reduce.saved import recorded_failure

        if failure := recorded_failure(journal, repro, build, self.options):
            self.consider(build, failure, failure.seconds or 0)
