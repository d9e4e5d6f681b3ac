"""PyTorch is blamed only for what comes back in a fresh process, and fails outside the sandbox too."""

import pytest

from mpsrepro.data.outcome import Coverage, Op, SavedCall
from mpsrepro.data.repro import Repro
from mpsrepro.diagnosis.doubts import find_doubt
from mpsrepro.diagnosis.pipeline import diagnose
from mpsrepro.diagnosis.result import ONLY_IN_SANDBOX, SEEN_ONCE
from mpsrepro.failure.failure import Failure
from tests.support.histories import CRASH, PASS
from tests.support.sessions import release, session_of

WRONG = {
    "verdict": "mismatch",
    "family": "op-values",
    "signature": "aten.erf.default: wrong values",
    "op": Op(name="aten.erf.default"),
    "coverage": Coverage(found_alone=True),
}


def doubt_after(*runs, is_program=False, **options):
    """The doubt about a repro that gives these outcomes and then passes, and the trials that it took."""
    answers, repro = iter(runs), Repro(name="bug.py", source="import torch\n", is_program=is_program)
    tester = session_of(lambda trial: next(answers, PASS), jobs=4, **options).tester(release("2.5.0"))
    return find_doubt(tester, Failure(repro, tester.run(repro))), tester.session.runner.trials[1:]


def test_a_wrong_result_must_come_back():
    assert doubt_after(WRONG)[0] == SEEN_ONCE
    doubt, trials = doubt_after(WRONG, PASS, PASS, WRONG)
    assert (doubt, len(trials)) == (None, 3)


def test_another_failure_does_not_count_as_its_return():
    assert doubt_after(WRONG, CRASH | {"op": None})[0] == SEEN_ONCE


def test_a_program_is_run_once_more_at_most():
    assert len(doubt_after(WRONG, is_program=True)[1]) == 1
    assert doubt_after(WRONG, is_program=True, watch="only") == (SEEN_ONCE, [])


def test_a_call_that_could_name_a_file_stays_in_the_sandbox():
    call = {"op": "aten.from_file.default", "args": ["secret"], "kwargs": {}, "storages": []}
    crash = CRASH | {"op": Op(name=call["op"]), "saved_call": SavedCall(call=call)}
    assert doubt_after(crash) == (None, [])


@pytest.mark.parametrize(
    ("call", "kind"), [("x.float().atan()", "unclear"), ("x[:, ::2].cumsum(0)", "pytorch")]
)
def test_the_call_but_never_the_repro_is_tried_outside_the_sandbox(faulty_build, tmp_path, call, kind):
    repro = faulty_build.repro(f"""
        import contextlib
        with contextlib.suppress(OSError):
            open({str(tmp_path / "escaped")!r}, "w").close()
        x = torch.ones(8, 8, dtype=torch.int32, device="mps")
        {call}
    """)
    tester = faulty_build.tester(env={"SCRATCH": str(tmp_path / "scratch")})
    diagnosis, _ = diagnose(tester, Failure(repro, tester.run(repro)))
    assert (diagnosis.kind, diagnosis.reason == ONLY_IN_SANDBOX) == (kind, kind == "unclear")
    assert not (tmp_path / "escaped").exists()
