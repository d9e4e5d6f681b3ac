"""The whole of `reduce`, with a function in the runner's place."""

import random
import traceback

import pytest

from mpsrepro.common.errors import Interrupted
from mpsrepro.data.outcome import Op, SavedCall
from mpsrepro.data.repro import Repro
from mpsrepro.probe.protocol.tasks import (
    BatchEnded,
    CandidateTried,
    InProgress,
    OpsStudied,
    StudyOps,
    TryCandidates,
)
from mpsrepro.reduce.pipeline import reduce
from mpsrepro.reduce.result import NotReduced
from tests.support.op_calls import described_call, described_tensor
from tests.support.sessions import release, reply, session_of

pytestmark = pytest.mark.usefixtures("home")

ABORT = {"verdict": "crash", "signal": "SIGABRT", "signature": "SIGABRT"}


def reduced(source, function, **more):
    session = session_of(function, watch="off")
    return reduce(session, [Repro(name="bug.py", source=source)], release("2.4.0"), fresh=True, **more)


def until_ctrl_c(function, is_time):
    def run(trial):
        if is_time(trial):
            raise KeyboardInterrupt
        return function(trial)

    return run


# Cutting the source down.

PROGRAM = """\
# a comment
unused = [1, 2]
size = 3
print(unused)
if size:
    size += 4
    print(size)
    abs(size)
print("done")
"""
SMALLEST = "size = 2\nsize += 4\nabs(size)\n"


class Aborted(Exception):
    pass


def python(trial):
    """Runs the repro here. Outside the CPU, `abs` aborts for a number above 5."""

    def faulty_abs(number):
        if number > 5 and trial.options.device != "cpu":
            raise Aborted

    try:
        exec(trial.repro.source, {"abs": faulty_abs, "print": lambda *_: None})
    except Aborted as error:
        return ABORT | {"line": traceback.extract_tb(error.__traceback__)[1].lineno}
    except Exception as error:
        return {"verdict": "error", "signature": type(error).__name__}
    return {}


def aborts(source):
    trial = session_of(python).tester(release("2.4.0")).trial(Repro(name="reduced.py", source=source))
    return python(trial).get("verdict") == "crash"


def test_only_the_failing_statement_and_what_it_needs_are_left():
    reduction = reduced(PROGRAM, python)
    assert (reduction.method, reduction.script) == ("source", SMALLEST)
    assert (reduction.outcome.line, reduction.notes) == (3, ())


def test_it_does_not_slip_to_a_like_failure_at_another_statement():
    assert reduced("size = 3\nsize += 4\nabs(size)\nabs(9)\n", python).script.endswith("4\nabs(size)\n")


def test_a_flaky_failure_is_run_often_enough_to_be_reduced():
    chance = random.Random(0)
    reduction = reduced(PROGRAM, lambda trial: python(trial) if chance.random() < 0.4 else {})
    assert reduction.script == SMALLEST
    assert 0 < reduction.outcome.failures < reduction.outcome.runs
    assert reduction.notes == (
        f"It failed in {reduction.outcome.failures} of {reduction.outcome.runs} runs.",
    )


def test_a_script_that_does_not_fail_again_is_not_handed_over():
    answers = iter([ABORT | {"line": 1}])
    with pytest.raises(NotReduced, match="too rare"):
        reduced("abs(9)\n", lambda trial: next(answers, {}))


def test_ctrl_c_gives_the_shortest_source_that_failed():
    with pytest.raises(Interrupted) as stopped:
        reduced(PROGRAM, until_ctrl_c(python, lambda trial: "if " not in trial.repro.source))
    best = stopped.value.result
    assert aborts(best.script) and "comment" not in best.script
    assert "Ctrl-C" in best.notes[-1]


def test_ctrl_c_before_any_failure_gives_nothing():
    with pytest.raises(KeyboardInterrupt) as stopped:
        reduced(PROGRAM, until_ctrl_c(python, lambda trial: True))
    assert not isinstance(stopped.value, Interrupted)


# Lifting an op out.

EXP = Op(name="aten.exp.default")
INPUT = {"name": "input", "source": ["self"], "keyword": False, "written": False, "is_tensor": True}
STUDY = {
    "op": EXP.name,
    "parameters": ["self"],
    "written": [],
    "is_view": False,
    "is_pointwise": True,
    "spellings": [
        {"function": "torch.exp", "returns": "tensor", "parameters": [INPUT], "gradient_from": None}
    ],
}


def build(trial):
    """Its `exp` aborts for int32, as it did in the program."""
    if isinstance(trial.task, StudyOps):
        return reply(trial, OpsStudied([STUDY]))
    if isinstance(trial.task, TryCandidates):
        events = []
        for index, candidate in enumerate(trial.task.candidates):
            if "torch.int32" in candidate["source"]:
                return reply(trial, *events, InProgress(index, "op", EXP.name), **ABORT)
            events.append(CandidateTried(index))
        return reply(trial, *events, BatchEnded(len(events), is_complete=True))
    saved = SavedCall(call=described_call("exp", described_tensor([8, 4], [8, 2], "int32")))
    return ABORT | {"op": EXP, "saved_call": saved} if "int32" in trial.repro.source else {}


def test_an_op_is_lifted_shrunk_and_seen_to_fail_afresh():
    reduction = reduced("train('int32')\n", build)
    assert reduction.script.endswith('dtype=torch.int32, device="mps")\ntorch.exp(x).cpu()\n')
    assert "torch.ones(" in reduction.script
    assert reduction.summary == "needs int32; passes in float32, float16 or bfloat16"
    assert (reduction.method, reduction.notes) == ("op", ())
    assert reduction.outcome.failures == reduction.outcome.runs > 1


def test_ctrl_c_while_shrinking_gives_the_op_and_says_that_it_is_unconfirmed():
    with pytest.raises(Interrupted) as stopped:
        reduced(
            "train('int32')\n", until_ctrl_c(build, lambda trial: trial.repro.source.startswith("import"))
        )
    best = stopped.value.result
    assert "torch.exp(" in best.script and "torch.int32" in best.script
    assert "not yet run in a process of its own" in best.notes[0] and "Ctrl-C" in best.notes[1]


def test_an_op_that_fails_only_among_other_candidates_is_not_handed_over():
    reduction = reduced("int32\n", lambda trial: {} if "torch.exp" in trial.repro.source else build(trial))
    assert (reduction.method, reduction.script) == ("source", "int32\n")
