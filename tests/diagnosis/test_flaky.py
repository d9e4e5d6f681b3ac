"""A pass elsewhere is a claim, and needs as many runs as the failure's rate demands."""

import random

import pytest
from msgspec import structs

from mpsrepro.data.outcome import Finding, Op, TensorLayout
from mpsrepro.data.repro import Repro
from mpsrepro.diagnosis.pipeline import diagnose
from mpsrepro.failure.failure import Failure
from mpsrepro.run.pipeline import run
from mpsrepro.session.journal import Recorded
from mpsrepro.session.session import Session
from tests.support.histories import CRASH, PASS
from tests.support.sessions import FunctionRunner, release

OLD, NEW = release("2.4.0"), release("2.5.0")
REPRO = Repro(name="bug.py", source="import torch\nx = make()\nx.cumsum(0)\n")
STRIDED = CRASH | {
    "op": Op(
        name="aten.cumsum.default", inputs=(TensorLayout(dtype="int32", shape=(4,), stride=(2,), offset=0),)
    )
}


class ListJournal(list):
    """In place of the file, for thousands of diagnoses."""

    def run(self, runner, trials, reuse):
        for trial in trials:
            (reply,) = runner([trial])
            self.append(
                (trial.repro.source, Recorded(reply.outcome, build=trial.build, options=trial.options))
            )
            yield reply

    def outcomes(self, repro):
        return [entry for source, entry in self if source == repro.source]

    def last_result(self, *key):
        return None


def diagnosed(behaviour, failure=STRIDED, repro=REPRO, **runner):
    """As `run --torch OLD --torch NEW` does, when its first run on OLD has failed."""
    first = iter([failure])
    session = type("InMemory", (Session,), {"journal": ListJournal()})(
        FunctionRunner(lambda trial: next(first, None) or behaviour(trial), **runner)
    )
    outcome, _ = (session.tester(build).run(repro) for build in (OLD, NEW))
    return diagnose(session.tester(OLD), Failure(repro, outcome))


@pytest.mark.parametrize("chance", [0.1, 0.3, 0.5, 0.7, 0.9])
@pytest.mark.thorough
def test_a_failure_as_flaky_everywhere_is_called_fixed_or_cured_under_once_in_100_times(chance):
    lot = random.Random(0)

    def anywhere_but_the_cpu(trial):
        return STRIDED if trial.options.device != "cpu" and lot.random() < chance else PASS

    found = [diagnosed(anywhere_but_the_cpu) for _ in range(400)]
    assert sum(bool(history.fixed_in) for _, history in found) <= 4
    for kind in ("version", "contiguous", "cast"):
        assert sum(kind in {each.kind for each in diagnosis.workarounds} for diagnosis, _ in found) <= 4


@pytest.mark.parametrize("chance", [0.3, 0.7, 1])
def test_a_real_fix_is_still_found(chance):
    lot = random.Random(0)

    def only_on_the_old_build(trial):
        return STRIDED if trial.build == OLD and not trial.options.device and lot.random() < chance else PASS

    for _ in range(20):
        diagnosis, history = diagnosed(only_on_the_old_build)
        assert [each.name for each in history.fixed_in] == ["2.5.0"]
        assert diagnosis.workarounds[-1].advice == "Use torch 2.5.0"


def test_an_edit_that_cures_a_steady_failure_is_offered():
    diagnosis, _ = diagnosed(
        lambda trial: PASS if trial.options.device or "contiguous" in trial.repro.source else STRIDED
    )
    assert [each.code for each in diagnosis.workarounds] == ["x.contiguous().cumsum(0)"]


@pytest.mark.parametrize(("layout", "controls"), [({"dtype": "float32", "stride": (1,)}, 0), ({}, 1)])
def test_a_wrong_op_gets_a_control_run_only_if_there_is_a_workaround_to_try(layout, controls):
    inputs = (structs.replace(STRIDED["op"].inputs[0], **layout),)
    wrong = {"verdict": "mismatch", "line": 3, "op": structs.replace(STRIDED["op"], inputs=inputs)}
    devices = []

    def behaviour(trial):
        devices.append(trial.options.device)
        return PASS if trial.options.device else wrong

    assert (diagnosed(behaviour, wrong)[0].kind, devices.count("cpu")) == ("pytorch", controls)


def test_a_build_is_not_installed_again_to_settle_its_one_pass():
    _, history = diagnosed(
        lambda trial: PASS if trial.build == NEW else STRIDED, stored=lambda build: build == OLD
    )
    assert [(each.seen, each.outcome.runs) for each in history.builds] == [("shown", 1), ("unclear", 1)]


def test_a_lucky_pass_on_the_cpu_does_not_make_it_the_devices_bug():
    segfault = {
        "verdict": "crash",
        "signal": "SIGSEGV",
        "family": "segfault",
        "signature": "SIGSEGV",
        "line": 3,
    }
    diagnosis, _ = diagnosed(
        lambda trial: segfault if trial.repetition % 3 == 1 or trial.build == NEW else PASS, segfault
    )
    assert diagnosis.kind == "unclear"


def test_another_failure_does_not_make_a_flaky_one_look_steady():
    lot = random.Random(0)
    unrelated = {"verdict": "error", "family": "exception", "signature": "OSError", "line": 2}

    def behaviour(trial):
        return STRIDED if lot.random() < 0.3 else unrelated if trial.build == OLD else PASS

    assert not any(diagnosed(behaviour)[1].fixed_in for _ in range(60))


def test_a_hang_that_passes_once_on_the_cpu_is_not_yet_the_devices():
    hang = {"verdict": "timeout", "family": "timeout", "signature": "timeout", "line": 3}
    diagnosis, _ = diagnosed(
        lambda trial: PASS if trial.options.device and trial.repetition < 3 else hang, hang
    )
    assert diagnosis.kind == "unclear"


@pytest.mark.parametrize(
    ("failure", "most_runs", "workarounds"),
    [
        (CRASH, 3, []),
        (
            {"verdict": "error", "family": "not-implemented", "signature": "no kernel"},
            8,
            ["fallback", "version"],
        ),
    ],
)
def test_the_users_own_program_is_not_repeated_for_its_rate(failure, most_runs, workarounds):
    runs = []

    def behaviour(trial):
        runs.append(trial)
        return PASS if trial.build == NEW or trial.options.device or trial.options.env else failure

    diagnosis, _ = diagnosed(behaviour, failure, Repro(name="serve", module="serve", is_program=True))
    assert [each.kind for each in diagnosis.workarounds] == workarounds
    assert len(runs) <= most_runs


@pytest.mark.parametrize(("total", "is_checked"), [(1 << 10, True), (1 << 27, False)])
def test_run_checks_no_other_build_for_a_huge_wrong_result(total, is_checked):
    op = Op(
        name="aten.neg.default",
        inputs=(TensorLayout(dtype="float32", shape=(total,), stride=(1,), offset=0),),
    )
    found = Finding(kind="values", summary="gives wrong elements", op=op, call="neg", total=total)
    wrong = {"verdict": "mismatch", "line": 3, "op": op, "findings": (found,)}
    runner = FunctionRunner(lambda trial: wrong if trial.build == OLD else PASS)
    session = type("InMemory", (Session,), {"journal": ListJournal(), "build": lambda _, spec: OLD})(runner)
    session.tester(NEW).run(REPRO)
    (result,) = run([session], [REPRO], [], 1)
    assert (result.diagnosis.kind, bool(result.diagnosis.workarounds)) == ("pytorch", is_checked)
    assert (len(runner.trials) > 2) == is_checked
