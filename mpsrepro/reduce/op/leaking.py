"""An op that leaks, in a loop of its own. Each try takes seconds of measuring, so there are only three."""

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Header, Repro
from mpsrepro.failure.same import same_failure
from mpsrepro.opcall.reader import FailingCall
from mpsrepro.opcall.script import Script
from mpsrepro.opcall.writer import write_script
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.op import shapes, simplify
from mpsrepro.reduce.op.oracle import Oracle
from mpsrepro.reduce.op.starts import call_reader
from mpsrepro.reduce.result import LEAK_NOTE, NAME, Reduction

_HEADER = "# /// script\n# [tool.mpsrepro]\n# leak = true\n# ///\n"
_REPEATS = 100


def reduce_leak(lab: Lab, evidence: FailingCall, failure: Outcome) -> Reduction | None:
    oracle = Oracle(lab, failure, None)
    calls = call_reader(lab, evidence).spellings(evidence.call)
    as_called = [Script(device=evidence.device, calls=(call,)) for call in calls]
    plain = list(map(_plain, as_called))
    for scripts in ([shapes.capped(script, 2) for script in plain], plain, as_called):
        sound = [
            script
            for script, result in zip(scripts, oracle.results(scripts), strict=True)
            if result == "passes"
        ]
        if not sound:
            continue
        lab.say(f"measuring {sound[0].calls[0].op} alone")
        source = _HEADER + write_script(sound[0].but(repeats=_REPEATS)).source
        repro = Repro(name=NAME, source=source, header=Header(leak=True))
        outcome = lab.run(lab.trial(repro, device=evidence.device, watch="off"))
        if outcome.op and same_failure(failure, outcome, same_source=False):
            outcome = structs.replace(outcome, events=(), files={})
            return Reduction(script=source, outcome=outcome, method="op", notes=(LEAK_NOTE,))
    return None


def _plain(script: Script) -> Script:
    return simplify.filled(simplify.with_layouts(simplify.unshared(script), contiguous_only=True), "ones")
