"""Which calls of a long program are compared."""

import queue
import threading

import pytest
import torch

from mpsrepro.probe.calls import describe_call
from mpsrepro.probe.compare.call import Call
from mpsrepro.probe.watch.background import Background
from mpsrepro.probe.watch.sampling import FIRST_CALLS, SNIPPET_CALLS, Sampler, Schedule

aten = torch.ops.aten
UNARY = [
    getattr(aten, name).default
    for name in "abs neg sin cos tan exp log sqrt tanh ceil floor trunc sign relu".split()  # noqa: SIM905
]


def extent(sampler, op, *args):
    return sampler.choose(Call(op, args, {}).as_if_on(torch.device("mps"))).extent


@pytest.fixture
def sampler():
    """That of a program which is long and varied."""
    sampler = Sampler()
    for number in range(FIRST_CALLS):
        extent(sampler, UNARY[number % len(UNARY)], torch.empty([2] * (number % 5)))
    return sampler


def test_a_fault_in_the_last_fifth_of_a_run_is_met():
    schedule, compared = Schedule(16), []
    for call in range(1, 10_000):
        if schedule.is_due():
            schedule.postpone()
            compared.append(call)
        assert call < 80 or compared[-1] >= 0.8 * call
    assert len(compared) < 30


def test_every_call_of_a_snippet_is_compared():
    sampler, x = Sampler(), torch.empty(4)
    assert {extent(sampler, aten.mul.Tensor, x, 2) for _ in range(SNIPPET_CALLS)} == {"whole"}


@pytest.mark.parametrize(
    ("arguments", "is_new"),
    [
        ((torch.empty(4, 41), 0.25), False),
        ((torch.empty(4, 43), 0.75), False),
        ((torch.empty(4, 48), 0.5), True),
        ((torch.empty(4, 65), 0.5), True),
        ((torch.empty(1, 41), 0.5), True),
        ((torch.empty(41, 4).t(), 0.5), True),
        ((torch.empty(4, 50)[:, :41], 0.5), True),
        ((torch.empty(5, 41)[1:], 0.5), True),
        ((torch.empty(41).expand(4, 41), 0.5), True),
        ((torch.empty(4, 41).half(), 0.5), True),
        ((torch.empty(4, 41), -0.5), True),
        ((torch.empty(4, 41), 0), True),
    ],
)
def test_only_a_new_kind_is_compared_at_once(sampler, arguments, is_new):
    assert extent(sampler, aten.mul.Tensor, torch.empty(4, 41), 0.5) == "whole"
    assert extent(sampler, aten.mul.Tensor, *arguments) == ("whole" if is_new else "nothing")


def test_a_large_call_is_compared_whole_once_and_then_in_pieces(sampler):
    extents = [extent(sampler, aten.erf.default, torch.empty(1 << 20)) for _ in range(10)]
    assert extents == ["whole", *["nothing"] * 7, "piece", "nothing"]
    assert extent(sampler, aten.erf.default, torch.empty(1 << 21)) == "pieces"


def test_a_large_call_is_the_last_of_its_op_to_get_the_costly_checks(sampler):
    sizes = (3, 40, 1 << 20, 1 << 21)
    calls = [Call(aten.rand_like.default, [torch.empty(size)], {}) for size in sizes]
    thorough = [sampler.choose(call.as_if_on(torch.device("mps"))).is_thorough for call in calls]
    assert thorough == [True, True, True, False]


def test_a_repeat_is_described_with_its_own_fractions(sampler):
    x = torch.empty(3)
    for rate in (0.5, 0.25):
        for call in [
            (aten.mul.Tensor, (x, rate), {}),
            (aten.add.Tensor, (x, x), {"alpha": rate}),
            (aten._foreach_div.ScalarList, ([x, x[1:]], [rate, 2.0]), {}),
        ]:
            assert sampler.choose(Call(*call)).described.call == describe_call(*call)


def test_the_thread_that_judges_large_calls_lasts_until_it_is_waited_for(monkeypatch):
    monkeypatch.setattr("mpsrepro.probe.watch.background._IDLE_SECONDS", 600)
    background, done, thread = Background(), queue.SimpleQueue(), threading.local()

    def job():
        thread.jobs = getattr(thread, "jobs", 0) + 1
        done.put(thread.jobs)

    for expected in (1, 2):
        background.add(job, 1)
        assert done.get() == expected
    background.wait()
    background.add(job, 1)
    background.wait()
    assert done.get_nowait() == 1
