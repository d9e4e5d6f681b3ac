import math
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.bisect.search import PATIENCE_INSIDE, Preferences, search, spread


@st.composite
def histories(draw, largest=200, untestable=True):
    """The true mark of each build, and the first build that has the bug."""
    count = draw(st.integers(2, largest))
    change = draw(st.integers(1, count - 1))
    marks = ["good"] * change + ["bad"] * (count - change)
    if untestable:
        for start, length in draw(st.lists(st.tuples(st.integers(1, count), st.integers(1, 60)), max_size=6)):
            for index in range(start, min(start + length, count - 1)):
                marks[index] = "untested"
    return marks, change


def run(truth, preferences=None, known=None, on_step=lambda step: None):
    tried = {}

    def predicate(items, final):
        tried.update(dict.fromkeys(items))
        return [truth[item] for item in items]

    ends = [truth[0], *[None] * (len(truth) - 2), truth[-1]]
    found = search(range(len(truth)), predicate, known or ends, preferences or Preferences(), on_step)
    return found, list(tried)


places = st.lists(st.integers(0, 200), max_size=8)


@given(histories(), st.builds(Preferences, width=st.integers(1, 5), cheap=places))
def test_the_change_lies_inside_the_answer(history, preferences):
    truth, change = history
    (good, bad), tried = run(truth, preferences)
    assert good < change <= bad
    assert (truth[good], truth[bad]) == ("good", "bad")
    assert all(truth[index] == "untested" for index in tried if good < index < bad)
    assert set(range(good, bad)) <= set(tried) or bad - good > PATIENCE_INSIDE


@given(st.lists(st.booleans(), max_size=30), st.data())
def test_any_pattern_of_untestable_builds_gives_the_tightest_answer(testable, data):
    testable = [True, *testable, True]
    change = data.draw(st.integers(1, len(testable) - 1))
    truth = [("bad" if i >= change else "good") if works else "untested" for i, works in enumerate(testable)]
    found, _ = run(truth)
    assert found == (max(i for i in range(change) if testable[i]), truth.index("bad"))


@given(histories(largest=2000, untestable=False))
def test_it_tests_no_more_builds_than_a_binary_search(history):
    truth, change = history
    found, tried = run(truth)
    assert found == (change - 1, change)
    assert len(tried) <= math.ceil(math.log2(len(truth))) + 2


@given(histories(untestable=False), st.integers(1, 7))
def test_width_saves_steps_and_the_count_of_steps_left_holds(history, width):
    truth, _ = history
    steps = []
    run(truth, Preferences(width=width), on_step=steps.append)
    rounds = [step for step in steps if step.marks[step.trying[0]] is None]
    assert len(rounds) <= steps[0].steps_left <= math.ceil(math.log(len(truth), width + 1))


@given(histories(untestable=False))
def test_the_next_build_was_among_the_likely_ones(history):
    steps = []
    run(history[0], on_step=steps.append)
    rounds = [step for step in steps if step.marks[step.trying[0]] is None]
    assert all(now.trying[0] in earlier.likely_next for earlier, now in pairwise(rounds))


@given(histories(untestable=False), st.data())
def test_it_finds_the_good_end_by_itself_where_old_builds_are_untestable(history, data):
    truth, change = history
    too_old = data.draw(st.integers(0, change - 1))
    truth[:too_old] = ["untested"] * too_old
    found, _ = run(truth, known=[*[None] * (len(truth) - 1), "bad"])
    assert found == (change - 1, change)


@given(histories(untestable=False), st.sets(st.integers(0, 200)))
def test_a_good_that_was_luck_is_put_right_by_the_final_check(history, lucky):
    truth, change = history

    def predicate(items, final):
        if final:
            lucky.difference_update(items)
        return ["good" if item in lucky else truth[item] for item in items]

    known = [*[None] * (len(truth) - 1), "bad"]
    lucky.discard(len(truth) - 1)
    assert search(range(len(truth)), predicate, known) == (change - 1, change)


def test_ends_that_agree_give_no_answer_and_cost_nothing_more():
    assert run(["bad"] * 20) == (None, [0])
    assert run(["good"] * 20) == (None, [19])


def test_an_untestable_bad_end_is_stepped_around():
    assert run(["good"] * 5 + ["bad"] * 2 + ["untested"] * 9)[0] == (4, 5)


def test_a_stored_build_goes_first():
    truth = ["good"] * 13 + ["bad"] * 87
    assert run(truth, Preferences(cheap={5, 40}))[1][:4] == [99, 0, 40, 5]


def test_spread_reaches_everything_widest_gap_first():
    assert list(spread(["good", *[None] * 7, "good"])) == [4, 2, 6, 1, 3, 5, 7]
