"""From a failing op to a short script: lift it out, shrink it, and see the script fail in fresh processes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from mpsrepro.data.outcome import Outcome, SavedCall
from mpsrepro.data.repro import Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.failure.same import same_failure
from mpsrepro.opcall.script import Script
from mpsrepro.opcall.writer import write_pasteable, write_script, write_test_body
from mpsrepro.reduce.op.conditions.find import find_conditions
from mpsrepro.reduce.op.leaking import reduce_leak
from mpsrepro.reduce.op.oracle import OpOracle
from mpsrepro.reduce.op.shrink import shrink
from mpsrepro.reduce.op.starts import REPEATS, find_start
from mpsrepro.reduce.result import NAME, BestSoFar, Reduction
from mpsrepro.session.session import Tester

_CONFIRMATIONS = 4
_CONFIRMED_HANG_SECONDS = 20.0
_QUICK_SECONDS = 30.0
_UNCONFIRMED = "It failed among other candidates, and was not yet run in a process of its own."


class Lifted(NamedTuple):
    reduction: Reduction
    script: Script | None
    """What its text was written from. None for a leak, whose script checks nothing."""


class _Confirmation(NamedTuple):
    outcome: Outcome | None
    """Set if every run failed as the original did."""
    is_flaky: bool


def lift_op(tester: Tester, failure: Failure) -> Lifted | None:
    """The op with the program's own sizes and values. None if it does not fail so outside the program.

    The script needs only torch, and no watching, so it can stand for the program on any build.
    """
    saved = failure.outcome.saved_call
    if saved is None:
        return None
    if failure.outcome.verdict == "leak":
        reduction = reduce_leak(tester, saved, failure)
        return Lifted(reduction, None) if reduction else None
    for oracle, script in _starts(tester, saved, failure):
        if outcome := _confirm(oracle, script).outcome:
            return Lifted(_reduction(script, outcome), script)
    return None


def reduce_op(
    tester: Tester, failure: Failure, best: BestSoFar | None = None, *, quick: bool = False
) -> Reduction | None:
    """The op, shrunk. None if none was saved, or if it does not fail so outside the program.

    With `quick`, no long loop is tried, and shrinking and the search for conditions each have a time limit.
    """
    saved, best = failure.outcome.saved_call, best or BestSoFar()
    if saved is None:
        return None
    if failure.outcome.verdict == "leak":
        return reduce_leak(tester, saved, failure)
    unshrunk = None
    loops, seconds = (REPEATS[:1], _QUICK_SECONDS) if quick else (REPEATS, math.inf)
    for oracle, first in _starts(tester, saved, failure, loops):
        for repeats in (first.repeats, *(each for each in loops if each > first.repeats)):
            unshrunk = oracle, first.but(repeats=repeats)
            oracle.allow(seconds)
            script = _shrunk(*unshrunk, best)
            outcome, is_flaky = _confirm(oracle, script)
            if outcome:
                best.reduction = _reduction(script, outcome)
                tester.say("finding the conditions that matter")
                oracle.allow(2 * seconds)  # each variant that kills its process costs a new one
                conditions, variants = find_conditions(oracle, script, [first])
                return structs.replace(best.reduction, conditions=conditions, variants=variants)
            if not is_flaky:
                break
    best.reduction = None
    if unshrunk and (outcome := _confirm(*unshrunk).outcome):
        best.reduction = _reduction(unshrunk[1], outcome, "Smaller versions did not fail reliably.")
    return best.reduction


def _starts(
    tester: Tester, saved: SavedCall, failure: Failure, loops: Sequence[int] = REPEATS
) -> Iterator[tuple[OpOracle, Script]]:
    """The second is for when it was another candidate in the same process that made one fail."""
    if start := find_start(tester, saved, failure, repeats=loops):
        yield start
        if not start[0].isolated and (
            start := find_start(tester, saved, failure, isolated=True, repeats=loops)
        ):
            yield start


def _shrunk(oracle: OpOracle, first: Script, best: BestSoFar) -> Script:
    def first_failing(script: Script, candidates: list[Script]) -> Script | None:
        elements = sum(operand.size for operand in script.operands)
        oracle.tester.say(f"shrinking {script.calls[-1].op}: {elements:,} elements")
        best.reduction = _reduction(script, _shared_with(oracle.failure.outcome), _UNCONFIRMED)
        return oracle.first_failing(candidates, isolated=len(script.calls) > 1)

    return shrink(first, first_failing)


def _shared_with(failure: Outcome) -> Outcome:
    """All that is known of a candidate that was seen to fail in the same way."""
    same = ("device", "build", "verdict", "signature", "signal", "family", "machine")
    op = failure.op and structs.replace(failure.op, inputs=())
    return Outcome(repro=NAME, op=op, failures=1, **{name: getattr(failure, name) for name in same})


def _confirm(oracle: OpOracle, script: Script) -> _Confirmation:
    """Run the script as under plain `python`, a few times. The first is also watched, to name the op."""
    tester, failure, text = oracle.tester, oracle.failure, write_script(script)
    tester.say("running the script afresh")
    repro, runs, timeout = (
        Repro(name=NAME, source=text.source, files=text.files),
        _CONFIRMATIONS,
        tester.options.timeout,
    )
    if failure.outcome.verdict == "timeout":
        runs, timeout = 1, min(timeout or _CONFIRMED_HANG_SECONDS, _CONFIRMED_HANG_SECONDS)
    tester = tester.with_options(device=script.device, timeout=timeout, leak=False)
    first, *others = tester.session.run(
        tester.with_options(watch="off" if run else "second").trial(repro, run) for run in range(runs)
    )
    is_same = failure.judge_other(first) == "shown" and not first.found_by_watching
    if is_same and all(same_failure(first, other) for other in others):
        return _Confirmation(structs.replace(first.without_saved_call(), runs=runs, failures=runs), False)
    failures = sum(outcome.failed for outcome in (first, *others))
    return _Confirmation(None, is_flaky=0 < failures < runs)


def _reduction(script: Script, outcome: Outcome, *notes: str) -> Reduction:
    text = write_script(script)
    pasteable = write_pasteable(script) if text.files and _UNCONFIRMED not in notes else None
    return Reduction(
        script=text.source,
        files=text.files,
        with_data_inside=pasteable.source if pasteable else None,
        outcome=outcome,
        method="op",
        test_body=write_test_body(script),
        notes=notes,
    )
