"""Judging many scripts of one op, with a made-up process in the runner's place."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from mpsrepro.data.outcome import Finding, Op, Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.probe.protocol.tasks import BatchEnded, CandidateTried, InProgress
from mpsrepro.reduce.op.oracle import OpOracle
from mpsrepro.signatures.exceptions import describe_exception
from mpsrepro.signatures.recognise import recognise
from tests.support.op_calls import call_of, operand, script_of
from tests.support.sessions import release, reply, session_of

OP = Op(name="aten.exp.default")
DROPPED = "Error: command buffer exited with error status.\n\tInternal Error (0000000e)\n"

ABORT = {"verdict": "crash", "signal": "SIGABRT", "signature": "SIGABRT"}
HANG = {"verdict": "timeout", "signature": "timeout"}
WRONG = {"verdict": "mismatch", "findings": (Finding(kind="values", summary="", op=OP, call=""),)}
ERROR = {"verdict": "error", "signature": describe_exception("RuntimeError", "no graph").signature}
ON_STDERR = {"verdict": "error", "signature": recognise(DROPPED).signature, "stderr": DROPPED}

DEATHS = {
    "aborts": ("op", OP.name, ABORT),
    "aborts_in_inputs": ("script", None, ABORT),
    "aborts_in_another_op": ("op", "aten.copy_.default", ABORT),
    "faults": ("op", OP.name, {"verdict": "crash", "signal": "SIGSEGV", "signature": "SIGSEGV"}),
    "hangs": ("op", OP.name, {"verdict": "crash", "signal": "SIGALRM"}),
}
ENDINGS = {
    "passes": {},
    "drops_work": {},
    "is_invalid": {"reference_failed": True},
    "is_wrong_unchecked": {"finding": "values"},
    "is_wrong": {"finding": "values", "exception": "AssertionError"},
    "is_misshapen": {"finding": "shape", "exception": "AssertionError"},
    "raises": {"op": OP.name, "exception": "RuntimeError", "error": "no graph"},
    "is_refused_alike": {"cpu_refusal": "index 7 is out of range"},
    "is_refused_otherwise": {"cpu_refusal": "k must be positive"},
    "raises_otherwise": {"op": OP.name, "exception": "RuntimeError", "error": "bad shape"},
}


def words_in(trial):
    return [re.findall(r"torch\.(\w+)\(x", each["source"])[-1] for each in trial.task.candidates]


def process(trial):
    """Each script calls a function whose name says what becomes of it."""
    words, events = words_in(trial), []
    for index, word in enumerate(words):
        if word in DEATHS:
            phase, op, fields = DEATHS[word]
            return reply(trial, *events, InProgress(index, phase, op), **fields)
        events.append(tried := CandidateTried(index, **ENDINGS[word]))
        if tried.exception == "AssertionError" and tried.finding == trial.task.until:
            return reply(trial, *events, BatchEnded(index + 1, is_complete=False))
    fields = ON_STDERR if "drops_work" in words else {}
    return reply(trial, *events, BatchEnded(len(words), is_complete=True), **fields)


def oracle_for(fields, function=process, reference="cpu", **more):
    session = session_of(function)
    failure = Failure(Repro(name="bug.py"), Outcome(repro="bug.py", device="mps", op=OP, **fields))
    return OpOracle(session.tester(release("2.4.0")), failure, reference, **more), session.runner.trials


def scripts(*words):
    calls = (call_of(word, operand(number + 1)) for number, word in enumerate(words))
    return [script_of(structs.replace(call, op=OP.name)) for call in calls]


@pytest.mark.parametrize(
    ("failure", "shown_by"),
    [(ABORT, "aborts"), (HANG, "hangs"), (WRONG, "is_wrong"), (ERROR, "raises")],
    ids=["crash", "hang", "mismatch", "error"],
)
@settings(max_examples=8)
@given(words=st.permutations([word for word in DEATHS | ENDINGS if word != "drops_work"]))
def test_only_the_same_failure_in_the_op_itself_counts_wherever_it_stands(failure, shown_by, words):
    oracle, trials = oracle_for(failure)
    expected = {"is_wrong_unchecked": "wrong", shown_by: "shown"}
    expected |= dict.fromkeys(("passes", "is_refused_alike", "is_refused_otherwise"), "absent")
    assert oracle.results(scripts(*words)) == [expected.get(word, "unclear") for word in words]
    assert len(trials) == 1 + sum(word in DEATHS for word in words[:-1])


@pytest.mark.parametrize(("failure", "word"), [(ABORT, "aborts"), (WRONG, "is_wrong")])
def test_the_search_goes_past_another_failure_and_stops_at_its_own(failure, word):
    oracle, trials = oracle_for(failure)
    candidates = scripts("passes", "faults", word, word, "hangs")
    assert oracle.first_failing(candidates) is candidates[2]
    assert [words_in(trial)[0] for trial in trials] == ["passes", word]


def test_a_missing_check_is_absent_only_where_the_device_refuses_the_same_mistake():
    accepts = Finding(kind="accepts", summary="", op=OP, call="", cpu_error="index 99 is out of range")
    oracle, _ = oracle_for({"verdict": "mismatch", "findings": (accepts,)})
    assert oracle.results(scripts("is_refused_alike", "is_refused_otherwise")) == ["absent", "unclear"]


def test_a_script_is_run_once_among_others_and_once_alone():
    oracle, trials = oracle_for(ABORT)
    candidates = scripts("passes", "passes")
    for isolated in (False, False, True, True):
        assert oracle.first_failing(candidates * 2, isolated=isolated) is None
    assert [len(trial.task.candidates) for trial in trials] == [2, 1, 1]


def test_an_error_that_is_only_written_is_laid_to_the_script_that_wrote_it():
    oracle, _ = oracle_for(ON_STDERR)
    assert oracle.results(scripts("passes", "drops_work", "passes")) == ["absent", "shown", "absent"]


def test_scripts_of_several_calls_share_no_process():
    oracle, trials = oracle_for(ABORT)
    doubled = [each.but(calls=each.calls * 2) for each in scripts("passes", "passes")]
    assert oracle.results(doubled) == ["absent", "absent"]
    assert [len(trial.task.candidates) for trial in trials] == [1, 1]


def test_when_time_is_up_no_process_is_begun_and_the_rest_is_unclear_until_there_is_more():
    def slow(trial):
        oracle.allow(-1)
        return process(trial)

    oracle, trials = oracle_for(ABORT, slow)
    candidates = scripts("passes", "aborts", "aborts")
    assert oracle.results(candidates) == ["absent", "shown", "unclear"]
    assert (oracle.results(candidates[2:]), len(trials)) == (["unclear"], 1)
    oracle.allow(60)
    assert oracle.results(candidates[2:]) == ["shown"]


def test_a_process_that_gets_nowhere_shows_nothing_and_clears_nothing():
    oracle, trials = oracle_for(ABORT, lambda trial: ABORT)
    assert oracle.results(scripts("passes", "aborts")) == ["unclear", "unclear"]
    assert len(trials) == 1


@pytest.mark.parametrize(("reference", "has_gaps"), [("cpu", True), ("dense", False)])
def test_the_reference_runs_on_the_cpu(reference, has_gaps):
    oracle, trials = oracle_for(ABORT, reference=reference)
    oracle.results([script_of(call_of("passes", operand(4, layout="stepped")))])
    (candidate,) = trials[0].task.candidates
    assert "mps" in candidate["source"] and "mps" not in candidate["reference"]
    assert ("::2" in candidate["reference"]) == has_gaps
