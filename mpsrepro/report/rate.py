"""How often a repro fails."""

import math
import time
from collections.abc import Iterator, Sequence

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Watch
from mpsrepro.reduce.lab import Lab
from mpsrepro.trial.tally import tally
from mpsrepro.trial.verdict.watched import found_by_watching

_RUNS_IF_STEADY = 9
_FIRST_NEW_RUN = 1_000_000
_BATCH = 4
_RUNS_IF_FLAKY = 30
_PATIENCE = 60.0
_MOST_RUNS_TO_SEE = 100
_CHANCE_OF_A_MISS = 0.001


def with_rate(lab: Lab, repro: Repro, failure: Outcome) -> Outcome:
    """`failure` with its runs and failures counted. A program or a hang is not run again for that."""
    if repro.is_program or lab.options.watch == "only" or failure.verdict in ("timeout", "memory", "leak"):
        return failure
    lab.say("counting how often it fails")
    outcomes = [failure]
    if not is_flaky(failure):
        watch = lab.options.watch if found_by_watching(failure) else "off"
        outcomes += _repeated(lab, repro, range(1, _RUNS_IF_STEADY), watch)
        if all(outcome.failed for outcome in outcomes):
            return structs.replace(failure, runs=len(outcomes), failures=len(outcomes))
    # New runs, since the earlier ones stopped at a failure and would overstate the rate.
    counted = list(
        _repeated(lab, repro, range(_FIRST_NEW_RUN, _FIRST_NEW_RUN + _RUNS_IF_FLAKY), lab.options.watch)
    )
    return _merged(counted if len({outcome.failed for outcome in counted}) > 1 else [*outcomes, *counted])


def _repeated(lab: Lab, repro: Repro, runs: range, watch: Watch) -> Iterator[Outcome]:
    deadline = time.monotonic() + _PATIENCE
    while runs and time.monotonic() < deadline:
        batch, runs = runs[:_BATCH], runs[_BATCH:]
        outcomes = lab.run_all(lab.trial(repro, run, watch=watch) for run in batch)
        yield from (outcome for outcome in outcomes if outcome.verdict != "skip")


def _merged(outcomes: Sequence[Outcome]) -> Outcome:
    """A trial is two runs. Where the untouched one can fail, only that counts, as under plain `python`."""
    failed = [outcome for outcome in outcomes if outcome.failed]
    named = [outcome for outcome in failed if outcome.op]
    failed = [outcome for outcome in failed if not found_by_watching(outcome)] or failed
    clearest = tally([outcome for outcome in failed if outcome.op] or failed)
    if not clearest.op and (watched := next((o for o in named if o.verdict == clearest.verdict), None)):
        clearest = structs.replace(clearest, op=watched.op, findings=watched.findings)
    return structs.replace(clearest, runs=sum(outcome.runs for outcome in outcomes), failures=len(failed))


def is_flaky(failure: Outcome) -> bool:
    return failure.failures < failure.runs


def runs_to_see(failure: Outcome, in_a_row: int = 1) -> int:
    """Enough to see it, almost surely."""
    if not is_flaky(failure):
        return 1
    chance = (failure.failures / failure.runs) ** in_a_row
    return min(_MOST_RUNS_TO_SEE, math.ceil(math.log(_CHANCE_OF_A_MISS, 1 - chance)))
