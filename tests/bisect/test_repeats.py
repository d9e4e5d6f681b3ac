"""Flaky bugs, hangs, and failures that only watching sees."""

import pytest
from packaging.version import Version

from mpsrepro.data.outcome import Coverage, Op
from mpsrepro.data.trial import Options
from tests.support.histories import CRASH, PASS, WRONG, changes, during

BOUNDS = {"good": "1.13.0", "bad": "2.16.0"}
ANSWER = [("regression", "2.4.1", "2.5.0")]
FORK, SPAWN = 0.1, 3.0
HANG = {"verdict": "timeout", "signature": "timeout", "line": 2}


@pytest.mark.parametrize(("bounds", "start_seconds"), [(BOUNDS, FORK), ({}, SPAWN)])
def test_one_failure_in_five_is_bisected_with_the_stated_confidence(history, bounds, start_seconds):
    behaviour = during("2.5.0", "9", history.sometimes(0.2, CRASH))
    answers = [history.bisect(behaviour, start_seconds=start_seconds, **bounds) for _ in range(100)]
    assert sum(changes(answer) == ANSWER for answer in answers) >= 99
    assert "flaky" in answers[0].notes[-1]


@pytest.mark.parametrize("start_seconds", [FORK, SPAWN])
def test_failing_on_the_first_tries_does_not_pass_for_always(history, start_seconds):
    def behaviour(version):
        lucky = 3 if version == Version("2.16.0") else 0
        every_fifth = lambda trial: CRASH if trial.repetition < lucky or trial.repetition % 5 == 4 else PASS  # noqa: E731
        return every_fifth if version >= Version("2.5.0") else PASS

    assert changes(history.bisect(behaviour, start_seconds=start_seconds, **BOUNDS)) == ANSWER


def test_a_flaky_bug_that_came_and_went_gets_both_edges(history):
    answer = history.bisect(during("2.5.0", "2.7.1", history.sometimes(0.2, CRASH)))
    assert changes(answer) == [("fix", "2.7.1", "2.8.0"), *ANSWER]


def test_a_flaky_bug_may_show_at_several_lines(history):
    def crash(trial):
        return CRASH | {"line": 3 + trial.repetition % 2 + (trial.build.label == "2.5.0")}

    answer = history.bisect(during("2.5.0", "9", crash), **BOUNDS)
    assert (answer.status, changes(answer)) == ("found", ANSWER)


def test_one_accident_on_a_good_build_is_not_blamed(history):
    def once(trial):
        return PASS if trial.repetition else CRASH

    answer = history.bisect(during("2.4.1", "2.4.1", once, during("2.5.0", "9", CRASH)), **BOUNDS)
    assert (answer.status, changes(answer)) == ("range", [("regression", "2.4.0", "2.5.0")])


def test_a_steady_bug_in_a_slow_program_costs_few_runs(history):
    slow = {"seconds": 300}
    answer = history.bisect(during("2.5.0", "9", CRASH | slow, lambda version: PASS | slow), **BOUNDS)
    assert changes(answer) == ANSWER
    assert history.runs.total() <= len(history.runs) + 6
    assert min(history.runs["2.4.1"], history.runs["2.5.0"]) >= 2


def test_the_same_search_asks_for_the_same_trials(history):
    behaviour = during("2.5.0", "9", lambda trial: CRASH if trial.repetition % 5 == 2 else PASS)
    history.bisect(behaviour)
    first = history.trials
    history.bisect(behaviour, is_cheap=lambda build: any(trial.build == build for trial in first))
    assert all(trial in first for trial in history.trials)


@pytest.mark.parametrize(("given", "limit"), [(None, 40), (7, 7)])
def test_a_hangs_limit_comes_from_the_good_end_unless_it_is_given(history, given, limit):
    behaviour = during("2.5.0", "9", HANG, lambda version: PASS | {"seconds": 4})
    assert changes(history.bisect(behaviour, options=Options(timeout=given), **BOUNDS)) == ANSWER
    assert {trial.options.timeout for trial in history.trials[1:]} == {limit}


def test_a_hang_at_the_newest_end_is_not_repeated_before_it_has_a_limit(history):
    assert changes(history.bisect(during("2.5.0", "9", HANG))) == ANSWER
    assert all(trial.options.timeout == 10 for trial in history.trials if trial.repetition)


def test_other_failures_keep_the_usual_limit(history):
    history.bisect(during("2.5.0", "9", CRASH), **BOUNDS)
    assert history.trials[-1].options.timeout is None


@pytest.mark.parametrize(("line", "status"), [(3, "found"), (4, "range")])
def test_a_hang_is_the_same_anywhere_in_its_loop(history, line, status):
    behaviour = during("2.5.0", "2.5.0", HANG | {"line": line}, during("2.5.1", "9", HANG))
    assert history.bisect(behaviour, source="while x:\n  a()\n  b()\nc()", **BOUNDS).status == status


def test_repeats_are_not_watched_when_the_failure_shows_without(history):
    history.bisect(during("2.5.0", "9", CRASH | {"op": Op(name="aten.cumsum")}), **BOUNDS)
    assert {(trial.repetition > 0, trial.options.watch) for trial in history.trials} == {
        (False, "second"),
        (True, "off"),
    }


def test_what_only_watching_finds_does_not_hide_that_the_crash_is_gone(history):
    other_bug = WRONG | {"coverage": Coverage(found_alone=True)}
    watched = during("2.4.1", "2.4.1", lambda trial: PASS if trial.options.watch == "off" else other_bug)
    answer = history.bisect(during("2.5.0", "9", CRASH | {"op": Op(name="aten.cumsum")}, watched), **BOUNDS)
    assert (answer.status, changes(answer)) == ("found", ANSWER)


def test_a_build_on_which_only_watching_shows_it_is_watched_every_time(history):
    silent = WRONG | {"coverage": Coverage(found_alone=True)}
    watched = during("2.5.0", "2.5.0", lambda trial: PASS if trial.options.watch == "off" else silent)
    answer = history.bisect(during("2.5.1", "9", CRASH, watched), any_failure=True, **BOUNDS)
    assert (answer.status, changes(answer), answer.notes) == ("found", ANSWER, ())


def test_a_build_too_old_to_be_watched_is_not_good_for_what_only_watching_sees(history):
    silent = WRONG | {"coverage": Coverage(found_alone=True)}
    too_old = PASS | {"coverage": Coverage(gap="too old to be watched")}
    answer = history.bisect(during("2.0.0", "9", silent, lambda version: too_old))
    assert answer.status == "always-fails"
    assert {tested.build.label for tested in answer.tested if tested.mark == "untested"} == {
        "1.13.0",
        "1.13.1",
    }
    assert all(trial.options.watch == "second" for trial in history.trials)


def test_width_tests_builds_side_by_side(history):
    assert changes(history.bisect(during("2.5.0", "9", CRASH), width=4, **BOUNDS)) == ANSWER
    assert list(history.runs)[2:6] == ["2.1.2", "2.4.0", "2.7.1", "2.12.0"]


@pytest.mark.parametrize(("jobs", "passes"), [(1, 6), (2, 6), (4, 12), (16, 21)])
def test_a_steady_bug_under_spawn_takes_few_runs_but_its_good_side_many(history, jobs, passes):
    answer = history.bisect(during("2.5.0", "9", CRASH), start_seconds=SPAWN, jobs=jobs, **BOUNDS)
    assert changes(answer) == ANSWER
    assert history.runs["2.4.1"] == passes
    assert history.runs.total() - history.runs["2.4.1"] <= len(history.runs) + 2


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.8])
def test_a_lucky_start_under_spawn_keeps_the_stated_confidence(history, rate):
    behaviour = during("2.5.0", "9", history.sometimes(rate, CRASH))
    answers = [history.bisect(behaviour, start_seconds=SPAWN, **BOUNDS) for _ in range(100)]
    assert sum(changes(answer) == ANSWER for answer in answers) >= 99


@pytest.mark.parametrize(
    ("failure", "spared"), [(CRASH, False), (WRONG | {"exception": "AssertionError"}, True)]
)
def test_only_repeats_that_seek_an_exception_are_spared_the_teardown(history, failure, spared):
    history.bisect(during("2.5.0", "9", failure), **BOUNDS)
    assert any(trial.exits_quickly for trial in history.trials) == spared
    assert not any(trial.exits_quickly for trial in history.trials if not trial.repetition)
