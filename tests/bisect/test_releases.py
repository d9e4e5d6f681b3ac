"""Finding the ends, and which failure counts."""

import math
import re
from itertools import pairwise

import pytest
from packaging.version import Version

from tests.support.cases import TRUTH, true_verdict
from tests.support.histories import BROKEN, CRASH, NO_API, PASS, WRONG, changes, during, release


@pytest.mark.parametrize("case", TRUTH)
def test_each_measured_history_is_bisected_with_no_bounds(history, case):
    def behaviour(version):
        verdict = true_verdict(case, str(version))
        return PASS if verdict == "pass" else {"verdict": verdict, "line": 4}

    answer = history.bisect(behaviour)
    bug = next(span for span in reversed(TRUTH[case]) if span["verdict"] != "pass")
    expected = [
        ("fix" if earlier is bug else "regression", earlier["to"], later["from"])
        for earlier, later in pairwise(TRUTH[case])
        if bug in (earlier, later)
    ]
    assert changes(answer) == expected[::-1]
    assert answer.status == ("found" if expected else "always-fails")
    assert next(iter(history.runs)) == "2.16.0"


def test_bounds_cost_a_binary_search_in_both_directions(history):
    versions = [build.label for build in history.releases]
    for before, after in pairwise(versions):
        regression = history.bisect(during(after, "9", CRASH), good=versions[0], bad=versions[-1])
        assert changes(regression) == [("regression", before, after)]
        assert len(history.runs) <= math.ceil(math.log2(len(versions))) + 2
        fix = history.bisect(during("0", before, CRASH), good=versions[-1], bad=versions[0])
        assert changes(fix) == [("fix", before, after)]


def test_likely_builds_are_fetched_ahead_and_stored_ones_go_first(history):
    bounds = {"good": "1.13.0", "bad": "2.16.0"}
    history.bisect(during("2.2.0", "9", CRASH), **bounds)
    assert set(list(history.runs)[1:]) <= {build.label for build in history.prefetched}
    history.bisect(during("2.2.0", "9", CRASH), is_cheap=lambda build: build.label == "2.2.1", **bounds)
    assert list(history.runs)[2] == "2.2.1"


def test_nothing_is_fetched_ahead_while_a_stored_build_may_come_next(history):
    stored = {build.label for build in history.releases if Version(build.label) >= Version("2.12.0")}
    answer = history.bisect(
        during("2.16.0", "9", CRASH), is_cheap=lambda build: build.label in stored, stop_at="release"
    )
    assert changes(answer)[0][2] == "2.16.0"
    assert history.prefetched == []


@pytest.mark.parametrize(
    ("behaviour", "status", "says"),
    [
        (during("0", "9", CRASH), "always-fails", "--good 2.1.0 fails too"),
        (during("0", "0", CRASH), "never-fails", "--bad 2.4.0 passed 31 runs"),
        (during("0", "2.2.0", CRASH), "never-fails", "swap"),
        (during("0", "9", BROKEN), "untestable", "cannot be tested"),
        (during("0", "2.2.0", NO_API, lambda version: CRASH), "untestable", "--good 2.1.0 cannot be tested"),
    ],
)
def test_bounds_are_checked(history, behaviour, status, says):
    answer = history.bisect(behaviour, good="2.1.0", bad="2.4.0")
    assert (answer.status, answer.edges) == (status, ())
    assert says in answer.notes[0]


def test_untestable_ends_are_stepped_around(history):
    behaviour = during("2.4.0", "9", BROKEN, during("0", "2.1.0", NO_API, during("2.2.1", "9", CRASH)))
    answer = history.bisect(behaviour, good="2.1.0", bad="2.4.0")
    assert (answer.status, changes(answer)) == ("found", [("regression", "2.2.0", "2.2.1")])


def test_another_failure_at_the_boundary_gives_a_range_unless_any_failure_counts(history):
    behaviour = during("2.2.0", "2.2.1", WRONG, during("2.2.2", "9", CRASH))
    answer = history.bisect(behaviour, good="2.0.0", bad="2.5.0")
    assert (answer.status, changes(answer)) == ("range", [("regression", "2.1.2", "2.2.2")])
    assert [build["version"] for build in answer.to_json()["untested"]] == ["2.2.0", "2.2.1"]
    answer = history.bisect(behaviour, good="2.0.0", bad="2.5.0", any_failure=True)
    assert (answer.status, changes(answer)) == ("found", [("regression", "2.1.2", "2.2.0")])


def test_match_goes_by_the_output_alone(history):
    match = re.compile(r"loss: nan")
    behaviour = during("2.3.0", "9", PASS | {"stdout": "loss: nan"}, during("2.2.2", "2.2.2", CRASH))
    answer = history.bisect(behaviour, match=match)
    assert (answer.status, changes(answer)) == ("range", [("regression", "2.2.1", "2.3.0")])


def test_with_match_the_good_end_may_fail_in_its_own_way(history):
    behaviour = during("2.3.0", "9", WRONG | {"stderr": "loss: nan"}, lambda version: WRONG)
    answer = history.bisect(behaviour, match=re.compile("nan"), good="2.0.0", bad="2.5.0")
    assert changes(answer) == [("regression", "2.2.2", "2.3.0")]


def test_the_users_own_failure_is_the_one_that_is_bisected(history):
    history.own_version = "2.5.1+cpu"
    answer = history.bisect(during("2.5.0", "2.6.0", WRONG, during("2.15.0", "9", CRASH)))
    assert changes(answer) == [("fix", "2.6.0", "2.7.0"), ("regression", "2.4.1", "2.5.0")]


def test_an_own_torch_that_is_too_old_does_not_hide_the_bug(history):
    history.own_version = "2.0.1"
    answer = history.bisect(during("0", "2.1.2", NO_API, during("2.5.0", "2.5.1", WRONG)))
    assert changes(answer) == [("fix", "2.5.1", "2.6.0"), ("regression", "2.4.1", "2.5.0")]


def test_an_own_torch_that_cannot_be_tested_is_not_in_the_way(history):
    history.own_version = "2.13.0+cpu"
    answer = history.bisect(lambda version: BROKEN if version.local else during("2.14", "9", CRASH)(version))
    assert (answer.status, changes(answer)) == ("found", [("regression", "2.13.0", "2.14.0")])


def test_a_failure_of_the_own_build_alone_blames_no_version(history):
    history.own_version = "2.13.0+conda"
    answer = history.bisect(lambda version: CRASH if version.local else PASS)
    assert changes(answer) == [("regression", "2.13.0", "installed")]
    assert "how they were built" in answer.edges[0].notes[0]


def test_a_hint_is_tried_early_and_is_only_a_hint(history):
    behaviour = during("2.7.1", "2.7.1", CRASH)
    expected = [("fix", "2.7.1", "2.8.0"), ("regression", "2.7.0", "2.7.1")]
    assert changes(history.bisect(behaviour, hint="2.7.1+cu121")) == expected
    assert list(history.runs)[:2] == ["2.16.0", "2.7.1"]
    for hint in ("2.3.0", "nonsense", "99.0"):
        assert changes(history.bisect(behaviour, hint=hint)) == expected


def test_one_bound_is_enough(history):
    behaviour = during("2.2.0", "2.4.1", CRASH)
    both = [("fix", "2.4.1", "2.5.0"), ("regression", "2.1.2", "2.2.0")]
    assert changes(history.bisect(behaviour, bad="2.3.0")) == both
    assert changes(history.bisect(behaviour, good="2.6.0")) == both
    assert changes(history.bisect(behaviour, good="2.0.0")) == both[::-1]


def test_never_fails_lists_every_release_and_takes_a_missing_function_for_no_bug(history):
    answer = history.bisect(during("0", "1.13.1", NO_API)).to_json()
    assert answer["status"] == "never-fails"
    assert sorted(Version(trial["build"]["version"]) for trial in answer["trials"]) == [
        Version(build.version) for build in history.releases
    ]
    assert {build["version"] for build in answer["untested"]} == {"1.13.0", "1.13.1"}


def test_an_attribute_that_the_repro_set_itself_is_no_missing_function(history):
    lost = NO_API | {"message": "AttributeError: 'Tensor' object has no attribute 'label'"}
    answer = history.bisect(during("0", "2.5.1", lost), source="grad.label = 'kept'")
    assert changes(answer) == [("fix", "2.5.1", "2.6.0")]


@pytest.mark.parametrize(
    ("fields", "status"), [(NO_API, "always-fails"), (BROKEN | {"message": "no mps"}, "untestable")]
)
def test_the_same_trouble_everywhere_is_told_after_a_few_builds(history, fields, status):
    assert history.bisect(lambda version: fields).status == status
    assert len(history.runs) <= 6


def test_a_folder_of_wheels_is_a_stage_of_its_own(history):
    history.nightlies = None
    wheels = [release(f"2.9.{number}") for number in range(9)]
    answer = history.bisect(during("2.9.3", "2.9.3", CRASH), listed=wheels)
    assert (answer.stage, changes(answer)) == (
        "wheel",
        [("fix", "2.9.3", "2.9.4"), ("regression", "2.9.2", "2.9.3")],
    )
    assert answer.notes == ()


def test_an_exception_on_the_hinted_release_gives_way_to_a_crash_on_the_newest(history):
    unrelated = {"verdict": "error", "family": "exception", "line": 1}
    answer = history.bisect(during("0", "2.0.1", unrelated, during("2.15.0", "9", CRASH)), hint="2.0.1")
    assert changes(answer) == [("regression", "2.14.1", "2.15.0")]


@pytest.mark.parametrize("any_failure", [False, True])
def test_a_build_that_a_library_refuses_is_untested(history, any_failure):
    refused = {"verdict": "error", "message": "ImportError: \nGPT2Model requires PyTorch >= 2.6, but"}
    assert history.bisect(during("0", "2.5.1", refused), any_failure=any_failure).status == "never-fails"
