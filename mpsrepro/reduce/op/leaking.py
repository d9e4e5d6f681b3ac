"""An op that leaks, in a loop of its own. Each try takes seconds of measuring, so there are only three."""

from mpsrepro.data.outcome import SavedCall
from mpsrepro.data.repro import Header, Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.opcall.script import Script
from mpsrepro.opcall.writer import write_script
from mpsrepro.reduce.op import shapes, simplify
from mpsrepro.reduce.op.oracle import OpOracle
from mpsrepro.reduce.op.starts import call_reader
from mpsrepro.reduce.result import LEAK_NOTE, NAME, Reduction
from mpsrepro.session.session import Tester
from mpsrepro.targets.header import with_header

_HEADER = Header(leak=True)
_REPEATS = 100


def reduce_leak(tester: Tester, saved: SavedCall, failure: Failure) -> Reduction | None:
    oracle = OpOracle(tester, failure, None)
    calls = call_reader(tester, saved).spellings(saved.call)
    as_called = [Script(device=saved.device, calls=(call,)) for call in calls]
    plain = list(map(_plain, as_called))
    for scripts in ([shapes.capped(script, 2) for script in plain], plain, as_called):
        sound = [
            script
            for script, result in zip(scripts, oracle.results(scripts), strict=True)
            if result == "absent"
        ]
        if not sound:
            continue
        tester.say(f"measuring {sound[0].calls[0].op} alone")
        source = with_header(write_script(sound[0].but(repeats=_REPEATS)).source, _HEADER)
        outcome = tester.with_options(device=saved.device, watch="off").run(
            Repro(name=NAME, source=source, header=_HEADER)
        )
        if outcome.op and failure.judge_other(outcome) == "shown":
            outcome = outcome.without_saved_call()
            return Reduction(script=source, outcome=outcome, method="op", notes=(LEAK_NOTE,))
    return None


def _plain(script: Script) -> Script:
    return simplify.filled(simplify.with_layouts(simplify.unshared(script), contiguous_only=True), "ones")
