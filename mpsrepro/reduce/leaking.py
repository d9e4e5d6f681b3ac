"""An op that leaks, in a loop of its own. Each try takes seconds of measuring, so there are only three."""

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Header, Repro
from mpsrepro.reduce import simplify, sizes
from mpsrepro.reduce.evidence import FailingCall
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.oracle import Oracle
from mpsrepro.reduce.result import LEAK_NOTE, NAME, Reduction
from mpsrepro.reduce.starts import call_reader
from mpsrepro.scripting.case import Case
from mpsrepro.scripting.script import write_script
from mpsrepro.trial.same_failure import same_failure

_HEADER = "# /// script\n# [tool.mpsrepro]\n# leak = true\n# ///\n"
_REPEATS = 100


def reduce_leak(lab: Lab, evidence: FailingCall, failure: Outcome) -> Reduction | None:
    oracle = Oracle(lab, failure, None)
    calls = call_reader(lab, evidence).spellings(evidence.call)
    as_called = [Case(device=evidence.device, calls=(call,)) for call in calls]
    plain = list(map(_plain, as_called))
    for cases in ([sizes.capped(case, 2) for case in plain], plain, as_called):
        sound = [
            case for case, result in zip(cases, oracle.results(cases), strict=True) if result == "passes"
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


def _plain(case: Case) -> Case:
    return simplify.filled(simplify.with_layouts(simplify.unshared(case), contiguous_only=True), "ones")
