"""The failing op that an earlier run saved, so that a long program need not be run again."""

from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options
from mpsrepro.opcall.reader import FailingCall
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.op.lifting import lift_call
from mpsrepro.session.journal import Journal


def recorded_failure(journal: Journal, repro: Repro, build: Build, options: Options) -> Outcome | None:
    """The latest that has its op. It may be stale, so nothing rests on it until the op has failed again."""
    for entry in reversed(journal.outcomes(repro)):
        is_alike = entry.build == build and entry.options.device == options.device
        if is_alike and FailingCall.of(entry.outcome):
            return entry.outcome
    return None


def failing_op_alone(lab: Lab, failure: Outcome) -> Repro | None:
    """The op with the program's own sizes and values, as a script that was seen to fail so on `lab.build`.

    It needs only torch, and no watching, so it can stand for the program on any build.
    """
    evidence = FailingCall.of(failure)
    lifted = lift_call(lab, evidence, failure) if evidence else None
    return lifted.as_repro() if lifted else None
