"""The script for an in-place op that should have refused. Reducing needs a call that the CPU accepts."""

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.opcall.reader import CallReader, FailingCall, Study
from mpsrepro.opcall.script import Script
from mpsrepro.opcall.writer import write_script
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.result import NAME, Reduction
from mpsrepro.trial.verdict.watch_log import sent

_MUST_RAISE = """\
try:
    {call}
except RuntimeError:
    pass  # as on the CPU
else:
    raise AssertionError("the result was cast to the tensor's dtype, which cannot hold it")
"""


def refusal_script(lab: Lab, failure: Outcome) -> Reduction | None:
    """None unless it was seen to fail."""
    evidence = FailingCall.of(failure)
    if evidence is None:
        return None
    study = structs.replace(lab.trial(Repro(name=NAME)), kind="study", payload={"ops": [evidence.call["op"]]})
    reader = CallReader(list(sent(lab.run(study), "studied", Study)), evidence.device)
    for call in reader.spellings(evidence.call):
        *setup, last = write_script(Script(device=evidence.device, calls=(call,))).source.splitlines(
            keepends=True
        )
        repro = Repro(name=NAME, source="".join(setup) + _MUST_RAISE.format(call=last.strip()))
        outcome = lab.run(lab.trial(repro, watch="off"))
        if outcome.verdict == "mismatch":
            return Reduction(
                script=repro.source, outcome=structs.replace(outcome, op=failure.op), method="op"
            )
    return None
