"""The loop that goes on after a death, with a made-up process in the runner's place."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.probe.protocol.tasks import BatchEnded, CaseRan, InProgress, StudyOps
from mpsrepro.session.batches import Batch, run_batches
from mpsrepro.session.session import Untestable
from tests.support.sessions import release, reply, session_of


def process(trial):
    """Each item is a word that says what it does to its process."""
    items, events = trial.task.ops, []
    for index, item in enumerate(items):
        if item in ("aborts", "hangs"):
            signal = "SIGABRT" if item == "aborts" else "SIGALRM"
            return reply(trial, *events, InProgress(index, "op", item), verdict="crash", signal=signal)
        if item != "is silent":
            events.append(CaseRan(index, was_compared=True))
        if item == "spoils the device":
            return reply(trial, *events, BatchEnded(index + 1, is_complete=False))
    return reply(trial, *events, BatchEnded(len(items), is_complete=True))


class Words(Batch):
    def __init__(self, session, items):
        super().__init__(items)
        self._tester, self.results = session.tester(release("2.4.0")), []

    def trial(self):
        return self._tester.trial(task=StudyOps(list(self.waiting)))

    def finished(self, item, events):
        self.results.append((item, len(events)))

    def died(self, item, death):
        self.results.append((item, death.outcome.verdict))


RESULTS = {"passes": 1, "is silent": 0, "spoils the device": 1, "aborts": "crash", "hangs": "timeout"}


@given(
    st.lists(st.lists(st.sampled_from(list(RESULTS)), min_size=1, max_size=8), max_size=8), st.integers(1, 3)
)
def test_every_item_gets_its_own_result_once_whatever_dies_around_it(groups, jobs):
    session = session_of(process, jobs=jobs)
    batches = [Words(session, items) for items in groups]
    assert sorted(map(id, run_batches(session, batches))) == sorted(map(id, batches))
    assert [batch.results for batch in batches] == [
        [(item, RESULTS[item]) for item in items] for items in groups
    ]
    enders = sum(item not in ("passes", "is silent") for items in groups for item in items[:-1])
    assert len(session.runner.trials) == len(groups) + enders


@pytest.mark.parametrize("events", [(), (InProgress(0, "op", None),)])
def test_a_process_that_gets_nowhere_is_not_started_for_ever(events):
    session = session_of(lambda trial: reply(trial, *events, verdict="skip", message="no such device"))
    with pytest.raises(Untestable, match="no such device"):
        list(run_batches(session, [Words(session, ["passes"])]))
