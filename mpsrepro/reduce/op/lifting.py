"""From a failing op to a short script: lift it out, shrink it, and see the script fail in fresh processes."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.failure.same import same_failure
from mpsrepro.opcall.reader import FailingCall
from mpsrepro.opcall.script import Script
from mpsrepro.opcall.writer import write_script, write_test_body
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.op.conditions import find_conditions
from mpsrepro.reduce.op.leaking import reduce_leak
from mpsrepro.reduce.op.oracle import Oracle
from mpsrepro.reduce.op.shrink import shrink
from mpsrepro.reduce.op.starts import REPEATS, find_start
from mpsrepro.reduce.result import NAME, Reduction
from mpsrepro.trial.verdict.watched import found_by_watching

_CONFIRMATIONS = 4
_CONFIRMED_HANG_SECONDS = 20.0
_UNCONFIRMED = "It failed among other candidates, and was not yet run in a process of its own."


class _Confirmation(NamedTuple):
    outcome: Outcome | None
    """Set if every run failed as the original did."""
    is_flaky: bool


def lift_call(lab: Lab, evidence: FailingCall, failure: Outcome) -> Reduction | None:
    """The op as the program called it, unshrunk. None if it does not fail so outside the program."""
    if failure.verdict == "leak":
        return reduce_leak(lab, evidence, failure)
    for oracle, script in _starts(lab, evidence, failure):
        if outcome := _confirm(oracle, script).outcome:
            return _reduction(script, outcome)
    return None


def reduce_call(lab: Lab, evidence: FailingCall, failure: Outcome) -> Reduction | None:
    """None if the op does not fail so outside the program."""
    if failure.verdict == "leak":
        return reduce_leak(lab, evidence, failure)
    unshrunk = None
    for oracle, first in _starts(lab, evidence, failure):
        for repeats in (first.repeats, *(each for each in REPEATS if each > first.repeats)):
            unshrunk = oracle, first.but(repeats=repeats)
            script = _shrunk(*unshrunk)
            outcome, is_flaky = _confirm(oracle, script)
            if outcome:
                return _explained(oracle, script, outcome)
            if not is_flaky:
                break
    lab.best = None
    if unshrunk and (outcome := _confirm(*unshrunk).outcome):
        lab.best = _reduction(unshrunk[1], outcome, "Smaller versions did not fail reliably.")
    return lab.best


def _starts(lab: Lab, evidence: FailingCall, failure: Outcome) -> Iterator[tuple[Oracle, Script]]:
    """The second is for when it was another candidate in the same process that made one fail."""
    if start := find_start(lab, evidence, failure):
        yield start
        if not start[0].isolated and (start := find_start(lab, evidence, failure, isolated=True)):
            yield start


def _shrunk(oracle: Oracle, first: Script) -> Script:
    def first_failing(script: Script, candidates: list[Script]) -> Script | None:
        elements = sum(operand.size for operand in script.operands)
        oracle.lab.say(f"shrinking {script.calls[-1].op}: {elements:,} elements")
        oracle.lab.best = _reduction(script, _as_expected(oracle.failure), _UNCONFIRMED)
        return oracle.first_failing(candidates, isolated=len(script.calls) > 1)

    return shrink(first, first_failing)


def _as_expected(failure: Outcome) -> Outcome:
    """What is known of a candidate that was seen to fail in the same way."""
    same = ("device", "build", "verdict", "signature", "signal", "family", "machine")
    op = failure.op and structs.replace(failure.op, inputs=())
    return Outcome(repro=NAME, op=op, failures=1, **{name: getattr(failure, name) for name in same})


def _explained(oracle: Oracle, script: Script, outcome: Outcome) -> Reduction:
    oracle.lab.best = reduction = _reduction(script, outcome)
    oracle.lab.say("finding the conditions that matter")
    return structs.replace(reduction, conditions=find_conditions(oracle, script))


def _confirm(oracle: Oracle, script: Script) -> _Confirmation:
    """Each run is untouched, as under plain `python`. The first is then repeated watched, to name the op."""
    lab, failure, text = oracle.lab, oracle.failure, write_script(script)
    lab.say("running the script afresh")
    repro, runs, timeout = Repro(name=NAME, source=text.source, files=text.files), _CONFIRMATIONS, None
    if failure.verdict == "timeout":
        runs, timeout = 1, min(lab.options.timeout or _CONFIRMED_HANG_SECONDS, _CONFIRMED_HANG_SECONDS)
    settings = {"device": script.device, "timeout": timeout or lab.options.timeout, "leak": False}
    first, *others = lab.run_all(
        lab.trial(repro, run, watch="off" if run else "second", **settings) for run in range(runs)
    )
    is_same = same_failure(failure, first, same_source=False) and not found_by_watching(first)
    repeated = [(other.verdict, other.signature) == (first.verdict, first.signature) for other in others]
    if is_same and all(repeated):
        return _Confirmation(structs.replace(first, runs=runs, failures=runs, events=(), files={}), False)
    return _Confirmation(None, len({outcome.failed for outcome in (first, *others)}) > 1)


def _reduction(script: Script, outcome: Outcome, *notes: str) -> Reduction:
    text = write_script(script)
    return Reduction(
        script=text.source,
        files=text.files,
        outcome=outcome,
        method="op",
        test_body=write_test_body(script),
        notes=notes,
    )
