"""The search over commits, with a table of marks in place of builds."""

import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mpsrepro.bisect import result
from mpsrepro.bisect.commits.from_source import SourceSearch
from mpsrepro.bisect.request import BisectRequest
from mpsrepro.bisect.stages import Stages
from mpsrepro.builds.source.history import Commit, Span
from mpsrepro.data.build import Build, Sources
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from tests.support.sessions import session_of

pytestmark = pytest.mark.usefixtures("home")

MARKS = {"g": "good", "b": "bad", "?": "untested"}
one_home = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


class Table:
    def __init__(self, marks):
        self._marks = marks
        self.built = {}

    def marks(self, builds, final):
        for build in builds:
            self.built[build] = side(build, MARKS[self._marks[int(build.commit[:7])]])
        return [self.built[build].mark for build in builds]

    def tested(self):
        return self.built


def side(build, mark):
    return result.Tested(build=build, outcome=Outcome(repro="bug.py", verdict="pass"), mark=mark)


def sha(place):
    return f"{place:07}".ljust(40, "a")


def search(marks, suspect, direction="regression", reverts=None):
    """Returns the places of the answer's two sides, and those that were built."""
    bodies = {place: f"This reverts commit {sha(target)}." for place, target in (reverts or {}).items()}
    commits = tuple(
        Commit(sha=sha(place), parent=sha(place - 1), subject="", body=bodies.get(place, ""))
        for place in range(1, len(marks))
    )
    span = Span(older=sha(0), newer=commits[-1].sha, commits=commits, branch=())
    wheel = side(Build(origin="nightly", label="nightly"), "good")
    start = result.Edge(stage="nightly", direction=direction, before=wheel, after=wheel)
    table = Table(marks)
    narrow = Stages(session_of(None), Repro(name="bug.py"), table, BisectRequest()).narrow
    found = SourceSearch(span, start, narrow, Sources(), fresh=False).run(sha(suspect), lambda cost: None)
    before, after, *built = (int(b.commit[:7]) for b in (found.before.build, found.after.build, *table.built))
    assert len(found.untested) == after - before - 1
    return (before, after), built


@one_home
@given(st.data(), st.integers(1, 200), st.sampled_from(["regression", "fix"]))
def test_a_right_suspect_costs_two_builds_and_a_wrong_one_few_more(data, count, direction):
    guilty, suspect = data.draw(st.integers(1, count)), data.draw(st.integers(1, count))
    old, new = "gb" if direction == "regression" else "bg"
    marks = old * guilty + new * (count + 1 - guilty)
    assert search(marks, guilty, direction) == ((guilty - 1, guilty), [guilty - 1, guilty])
    answer, built = search(marks, suspect, direction)
    assert answer == (guilty - 1, guilty)
    assert built[:2] == [suspect - 1, suspect]
    assert len(built) <= math.ceil(math.log2(count)) + 3


@one_home
@given(st.data(), st.integers(2, 20))
def test_the_guilty_commit_lies_inside_the_answer_whatever_does_not_build(data, count):
    guilty, suspect = data.draw(st.integers(1, count)), data.draw(st.integers(1, count))
    broken = data.draw(st.sets(st.integers(1, count - 1)))
    marks = "".join("?" if place in broken else "gb"[place >= guilty] for place in range(count + 1))
    (before, after), _ = search(marks, suspect)
    assert before < guilty <= after
    assert set(range(before + 1, after)) <= broken


def test_a_commit_that_was_reverted_is_not_the_answer():
    assert search("gbbbbbgggb", suspect=4, reverts={6: 1})[0] == (8, 9)


def test_builds_that_do_not_show_the_bug_name_no_commit():
    with pytest.raises(result.NoChange, match=r"are good.*other switches"):
        search("gggggg", suspect=3)
