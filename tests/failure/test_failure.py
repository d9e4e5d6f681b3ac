import itertools

import pytest

from mpsrepro.data.outcome import Coverage, Growth, Op, Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.failure.find import NoFailure, choose_repro, find_failure
from tests.support.histories import CRASH, PASS, WRONG
from tests.support.sessions import release, session_of

REPRO = Repro(name="bug.py", source="import torch\nwhile True:\n    a()\n    b()\nc()\n")
BUILD = release("2.4.0")
HANG = {"verdict": "timeout", "signature": "timeout", "line": 3}
ONLY_WATCHED = {**WRONG, "op": Op(name="aten.exp.default"), "coverage": Coverage(found_alone=True)}
LEVEL = Growth(per="repetition", process=0, device=0, repetitions=60)


def outcome(fields, **more):
    return Outcome(
        repro="bug.py", **{"device": "mps", "failures": int(fields["verdict"] != "pass")} | fields | more
    )


@pytest.mark.parametrize(
    ("wanted", "run", "seen"),
    [
        (CRASH, CRASH, "shown"),
        (CRASH, PASS, "absent"),
        (CRASH, WRONG, "unclear"),
        (CRASH, {"verdict": "skip"}, "unclear"),
        (CRASH, PASS | {"device": "cpu"}, "unclear"),
        (CRASH, ONLY_WATCHED, "absent"),
        (ONLY_WATCHED, PASS, "unclear"),
        (ONLY_WATCHED, PASS | {"coverage": Coverage(gap="too old")}, "unclear"),
        (ONLY_WATCHED, PASS | {"coverage": Coverage(compared=1)}, "absent"),
        ({"verdict": "leak"}, PASS, "unclear"),
        ({"verdict": "leak"}, PASS | {"growth": LEVEL}, "absent"),
        (HANG, HANG | {"line": 4}, "shown"),
        (HANG, HANG | {"line": 5}, "unclear"),
    ],
)
def test_what_a_run_says(wanted, run, seen):
    assert Failure(REPRO, outcome(wanted)).judge(outcome(run)) == seen


@pytest.mark.parametrize(
    ("wanted", "edited", "seen"),
    [
        (CRASH, "a()\n", "shown"),
        (CRASH, "b()\n", "unclear"),
        (HANG, "b()\n", "shown"),
        (HANG, "c()\n", "unclear"),
    ],
)
def test_an_edit_must_fail_at_the_same_statement(wanted, edited, seen):
    assert Failure(REPRO, outcome(wanted)).judge_other(outcome(wanted, line=1), edited) == seen


def test_a_steady_failure_is_measured_once_and_without_watching():
    tester = session_of(lambda trial: CRASH).tester(BUILD)
    failure = Failure(REPRO, outcome(CRASH)).measured(tester).measured(tester)
    assert failure.rate == (9, 0)
    assert [trial.options.watch for trial in tester.session.runner.trials] == ["off"] * 8


def test_a_flaky_rate_comes_from_runs_that_did_not_stop_at_a_failure():
    tester = session_of(lambda trial: PASS if trial.repetition % 3 else CRASH).tester(BUILD)
    assert Failure(REPRO, outcome(CRASH)).measured(tester).rate == (10, 20)


@pytest.mark.parametrize(
    ("fields", "options"), [(HANG, {}), (CRASH, {"watch": "only"}), (CRASH | {"seconds": 900}, {})]
)
def test_what_is_costly_is_not_run_again_for_its_rate(fields, options):
    tester = session_of(lambda trial: CRASH, **options).tester(BUILD)
    assert not Failure(REPRO, outcome(fields)).measured(tester).rate.is_known
    assert tester.session.runner.trials == []


@pytest.mark.parametrize(
    ("last", "is_absent"), [(PASS, True), (CRASH, False), (WRONG, False), ({"verdict": "skip"}, False)]
)
def test_it_is_absent_only_if_each_of_enough_runs_passes(last, is_absent):
    tester = session_of(lambda trial: last if trial.repetition == 20 else PASS).tester(BUILD)
    assert Failure(REPRO, outcome(HANG)).is_absent(tester) is is_absent


def test_a_rare_failure_is_waited_for_and_keeps_its_count():
    session = session_of(lambda trial: ONLY_WATCHED if trial.repetition == 4 else PASS)
    assert find_failure(session, REPRO, [BUILD])[1].rate == (1, 4)


def test_a_build_that_fails_at_once_comes_before_one_that_may():
    session = session_of(lambda trial: PASS if trial.build == BUILD else ONLY_WATCHED)
    tester, _ = find_failure(session, REPRO, [BUILD, release("2.5.0")])
    assert (tester.build.label, len(session.runner.trials)) == ("2.5.0", 2)


def test_without_a_failure_it_says_what_each_build_did():
    with pytest.raises(NoFailure) as raised:
        find_failure(session_of(lambda trial: PASS), REPRO, [BUILD], tries=5)
    assert raised.value.outcomes[BUILD].runs == 5


@pytest.mark.parametrize("is_program", [True, False])
def test_ctrl_c_ends_only_a_program_whose_op_has_failed(is_program):
    repro = Repro(name="serve", is_program=is_program)

    def interrupt(trial):
        session.runner.cut_short.append((trial, outcome(ONLY_WATCHED)))
        raise KeyboardInterrupt

    session = session_of(interrupt)
    if is_program:
        assert find_failure(session, repro, [BUILD])[1].was_stopped
    else:
        with pytest.raises(KeyboardInterrupt):
            find_failure(session, repro, [BUILD])


@pytest.mark.parametrize("verdicts", list(itertools.permutations(["skip", "pass", "crash"], 2)))
def test_the_chosen_repro_fails_or_can_at_least_be_tested(verdicts):
    session = session_of(lambda trial: {"verdict": trial.repro.name})
    chosen = choose_repro(session, [Repro(name=verdict) for verdict in verdicts], [BUILD])
    assert chosen.name == ("crash" if "crash" in verdicts else "pass")
