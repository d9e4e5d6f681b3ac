"""Reduce a repro by whichever means its failure allows."""

import time

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.opcall.reader import FailingCall
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.op.lifting import reduce_call
from mpsrepro.reduce.result import NotReduced, Reduction
from mpsrepro.trial.tally import tally

_USUAL_TRIES = 20
_USUAL_PATIENCE = 20.0
_STEADY_RUNS = 3


def reduce_repro(lab: Lab, repro: Repro, failure: Outcome | None = None) -> Reduction:
    """`failure` is a failing outcome of the repro on this build, which then need not be run again."""
    failure = failure or find_failure(lab, repro)
    if reduction := reduce_op(lab, failure):
        return reduction
    if repro.module or not repro.source.strip():
        why = "its op does not fail outside the program" if failure.op else "no op can be named"
        raise NotReduced(f"{why}, and there is no script to reduce: start the program from one", failure)
    from mpsrepro.reduce.source.search import reduce_source  # libcst is slow to import

    return reduce_source(lab, repro, failure)


def reduce_op(lab: Lab, failure: Outcome) -> Reduction | None:
    """None if no op was saved with the outcome, or if it does not fail outside the program."""
    evidence = FailingCall.of(failure)
    return reduce_call(lab, evidence, failure) if evidence else None


def find_failure(lab: Lab, repro: Repro, tries: int | None = None) -> Outcome:
    """A repro that passes may be flaky: it gets `tries` runs, or as many as fit in a short while."""
    deadline = time.monotonic() + _USUAL_PATIENCE
    outcomes: list[Outcome] = []
    while len(outcomes) < (tries or _USUAL_TRIES) and (tries or time.monotonic() < deadline):
        lab.say(f"running {repro.name}" + (f", try {len(outcomes) + 1}" if outcomes else ""))
        outcomes.append(lab.run(lab.trial(repro, len(outcomes))))
        if _is_settled(lab, outcomes) or (outcomes[-1].failed and time.monotonic() > deadline):
            break
    outcome = outcomes[-1] if outcomes[-1].op else tally(outcomes)
    if outcome.verdict == "skip":
        raise NotReduced(f"{repro.name} could not be tested: {outcome.message}", outcome)
    if not outcome.failed:
        runs = "its one run" if outcome.runs == 1 else f"all {outcome.runs} runs"
        raise NotReduced(f"{repro.name} passed in {runs}, so there is nothing to reduce", outcome)
    return outcome


def _is_settled(lab: Lab, outcomes: list[Outcome]) -> bool:
    """A flaky failure has no op if it missed the watched run, and then another try may name one."""
    last = outcomes[-1]
    if last.op or last.verdict in ("skip", "timeout", "leak"):
        return True
    if lab.options.watch != "second":
        return last.failed
    return len(outcomes) >= _STEADY_RUNS and all(each.failed for each in outcomes)
