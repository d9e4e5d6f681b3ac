import re

import pytest
from packaging.version import Version

from mpsrepro.bisect.marking.by_metric import Metric
from tests.support.histories import BROKEN, CRASH, PASS, changes, during

BOUNDS = {"good": "2.0.0", "bad": "2.8.0"}
ANSWER = [("regression", "2.4.1", "2.5.0")]
TIME = Metric("time")


def noisy_machine(history, seconds):
    """Its pace changes by up to three times for a while, and single runs are held up as well."""
    pace = 1

    def behaviour(version):
        nonlocal pace
        if history.random.random() < 0.1:
            pace = history.random.uniform(1, 3)
        return PASS | {"seconds": seconds(version) * pace * (1 + history.random.expovariate(6))}

    return behaviour


def test_a_slowdown_of_60_percent_is_found_through_noise_and_never_misplaced(history):
    behaviour = noisy_machine(history, lambda version: 1.6 if version >= Version("2.5") else 1)
    answers = [history.bisect(behaviour, metric=TIME, **BOUNDS) for _ in range(40)]
    assert sum(changes(answer) == ANSWER for answer in answers) >= 38
    assert all(changes(answer) == ANSWER for answer in answers if answer.status == "found")
    assert {trial.options.watch for trial in history.trials} == {"off"}


def test_equal_builds_give_no_culprit(history):
    behaviour = noisy_machine(history, lambda version: 1)
    answers = [history.bisect(behaviour, metric=TIME, **BOUNDS) for _ in range(100)]
    assert not any(answer.edges for answer in answers)
    assert "cannot be told apart" in answers[0].notes[0]


def test_a_slow_drift_is_a_range(history):
    places = {Version(build.version): place for place, build in enumerate(history.releases)}
    answer = history.bisect(
        lambda version: PASS | {"seconds": 1 + places[version] / 25}, metric=TIME, **BOUNDS
    )
    assert answer.status == "range"


def test_with_no_bounds_the_ends_are_the_oldest_and_newest_that_run(history):
    memory = during(
        "2.5.0", "9", PASS | {"peak_memory": 300 << 20}, lambda v: PASS | {"peak_memory": 500 << 20}
    )
    answer = history.bisect(during("0", "1.13.1", BROKEN, memory), metric=Metric("memory"))
    assert changes(answer) == [("fix", "2.4.1", "2.5.0")]
    assert "threshold is about 400 MiB" in answer.notes[0]
    assert history.runs.total() < 40


def test_a_printed_number_may_be_worse_when_lower_and_a_crash_is_untested(history):
    def printing(number):
        return PASS | {"stdout": f"1e-3 it/s while warming up\n{number} it/s"}

    behaviour = during(
        "2.5.0", "9", printing(30), during("2.4.1", "2.4.1", CRASH, lambda version: printing(50))
    )
    answer = history.bisect(behaviour, metric=Metric(re.compile(r"(\S+) it/s")), **BOUNDS)
    assert (answer.status, changes(answer)) == ("range", [("regression", "2.4.0", "2.5.0")])
    assert (answer.edges[0].before.measured, answer.edges[0].after.measured) == (50, 30)


@pytest.mark.parametrize(
    ("metric", "behaviour", "says"),
    [
        (TIME, during("0", "2.4.1", PASS | {"seconds": 9}), "bad end is the better"),
        (TIME, during("2.8.0", "9", CRASH), "runs to its end"),
        (
            Metric(re.compile("loss (.*)")),
            lambda version: PASS | {"stdout": "loss nan"},
            "'nan', which is not",
        ),
        (Metric(re.compile("loss (.*)")), lambda version: PASS | {"stdout": "done"}, "matched nothing"),
    ],
)
def test_ends_that_set_no_threshold_are_refused(history, metric, behaviour, says):
    answer = history.bisect(behaviour, metric=metric, **BOUNDS)
    assert not answer.edges
    assert says in answer.notes[0]
