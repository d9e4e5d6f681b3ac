import math

import pytest
from packaging.version import Version

from tests.support.histories import BROKEN, CRASH, PASS, changes, during, nightlies

BOUNDS = {"good": "2.0.0", "bad": "2.4.0"}


@pytest.fixture(autouse=True)
def three_series(history):
    history.nightlies = [
        *nightlies("2.1.0", "2023-08-01", 30),
        *nightlies("2.2.0", "2023-09-01", 90),
        *nightlies("2.3.0", "2023-12-01", 30),
    ]


def branches(first_bad_release, first_bad_night):
    def behaviour(version):
        bad = version.dev >= first_bad_night if version.dev else version >= Version(first_bad_release)
        return CRASH if bad else PASS

    return behaviour


def test_nightlies_begin_at_the_branch_cut_and_not_at_the_patch_release(history):
    answer = history.bisect(branches("2.2.0", 20230903), **BOUNDS)
    assert (answer.status, answer.stage) == ("found", "nightly")
    assert changes(answer) == [("regression", "2023-09-02", "2023-09-03")]
    assert [(edge.before.build.label, edge.after.build.label) for edge in answer.coarser] == [
        ("2.1.2", "2.2.0")
    ]
    assert sum("-" in label for label in history.runs) <= math.ceil(math.log2(90)) + 2


@pytest.mark.parametrize(("night", "after"), [(20230820, "2023-08-20"), (20231210, "2023-12-10")])
def test_a_change_that_was_picked_or_reverted_is_found_in_the_neighbouring_series(history, night, after):
    answer = history.bisect(branches("2.2.0", night), **BOUNDS)
    assert (answer.status, answer.edges[0].after.build.label) == ("found", after)


def test_a_change_within_a_release_branch_has_no_nightly_stage(history):
    answer = history.bisect(branches("2.1.1", 20230903), **BOUNDS)
    assert (answer.stage, changes(answer)) == ("release", [("regression", "2.1.0", "2.1.1")])
    assert "release branch" in answer.edges[0].notes[0]
    assert not any("-" in label for label in history.runs)


@pytest.mark.parametrize(
    ("left", "reason"),
    [(None, "no route"), ([], "no longer has"), (nightlies("2.2.0", "2023-11-01", 9), "are bad")],
)
def test_the_release_answer_stands_with_the_reason(history, left, reason):
    history.nightlies = left
    answer = history.bisect(branches("2.2.0", 20230903), **BOUNDS)
    assert (answer.status, answer.stage) == ("found", "release")
    assert changes(answer) == [("regression", "2.1.2", "2.2.0")]
    assert reason in answer.to_json()["notes"][0]


def test_stop_at_release_never_asks_for_nightlies(history):
    history.nightlies = "asking would raise"
    answer = history.bisect(during("2.2.0", "9", CRASH), stop_at="release", hint="2.2.0.dev20231005")
    assert (answer.stage, changes(answer)) == ("release", [("regression", "2.1.2", "2.2.0")])


def test_nightly_bounds_with_stop_at_release_give_a_range_and_say_why(history):
    ends = {"good": history.nightlies[0], "bad": history.nightlies[-1]}
    answer = history.bisect(branches("9", 20231005), stop_at="release", **ends).to_json()
    assert answer["status"] == "range"
    assert "--stop-at release" in answer["notes"][0]


def test_nightly_bounds_test_no_release(history):
    answer = history.bisect(branches("9", 20231005), good=history.nightlies[0], bad=history.nightlies[-1])
    assert changes(answer) == [("regression", "2023-10-04", "2023-10-05")]
    assert len(history.runs) <= math.ceil(math.log2(150)) + 2


def test_a_bug_that_is_in_no_release_is_found_from_the_users_own_nightly(history):
    history.own_version = "2.2.0.dev20231003+cpu"
    answer = history.bisect(during("2.2.0.dev20231002", "2.2.0.dev20231005", CRASH))
    assert changes(answer) == [
        ("fix", "2023-10-05", "2023-10-06"),
        ("regression", "2023-10-01", "2023-10-02"),
    ]


def test_a_fix_that_is_in_no_release_yet_is_found_though_last_nights_build_is_broken(history):
    history.nightlies = nightlies("2.17.0", "2026-12-01", 20)
    answer = history.bisect(
        during("2.17.0.dev20261220", "9", BROKEN, during("0", "2.17.0.dev20261207", CRASH))
    )
    assert (answer.status, changes(answer)) == ("found", [("fix", "2026-12-07", "2026-12-08")])
    assert next(iter(history.runs)) == "2026-12-20"


def test_a_fix_that_is_older_than_every_nightly_left_names_the_oldest(history):
    history.nightlies = nightlies("2.17.0", "2026-12-01", 20)
    answer = history.bisect(during("0", "2.16.0", CRASH))
    assert changes(answer) == [("fix", "2.16.0", "2026-12-01")]
    assert "No pair of nightlies" in answer.edges[0].notes[0]


def test_unsearched_nightlies_beside_a_nightly_make_it_a_range(history):
    history.nightlies, history.own_version = None, "2.17.0.dev20261201"
    answer = history.bisect(during("2.16.9", "9", CRASH))
    assert (answer.status, changes(answer)) == ("range", [("regression", "2.16.0", "installed")])


@pytest.mark.parametrize("count", [0, 31])
def test_nightlies_are_searched_where_no_release_runs_it(history, count):
    history.releases, history.nightlies = history.releases[:count], nightlies("2.17.0", "2026-12-01", 20)
    answer = history.bisect(during("0", "2.16.0", BROKEN, during("2.17.0.dev20261207", "9", CRASH)))
    assert (answer.stage, changes(answer)) == ("nightly", [("regression", "2026-12-06", "2026-12-07")])
