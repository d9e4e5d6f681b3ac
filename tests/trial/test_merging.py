"""What the watched run and the repeated run add to an outcome, from made-up events."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Reply
from mpsrepro.probe.protocol.events import (
    OpFound,
    OpRaised,
    Unrepeatable,
    WatchCounts,
    WatchState,
    WatchUnavailable,
)
from mpsrepro.probe.protocol.tasks import MemoryAfterRepetition, MemoryDuringRun
from mpsrepro.signatures.exceptions import describe_exception
from mpsrepro.trial.verdict.leaks import merge_leak
from mpsrepro.trial.verdict.watched import merge_watched
from tests.support.op_calls import described_call, described_tensor

REPRO = Repro(name="bug.py", source="import torch\na()\nb()\nc()\nraise ValueError\n")
MIB = 1 << 20


def outcome(verdict="pass", **fields):
    return Outcome(repro="bug.py", device="mps", verdict=verdict, **fields)


def site(op, line, when=None):
    place = {"line": line, "stack": [], "pid": 1, "number": line, "time": when or float(line)}
    call = described_call(op, described_tensor([2], [1]))
    return place | {"call": call, "backward_of": None, "saved": [None], "file": "values", "recent": []}


def found(op, line, kind="values", **detail):
    return OpFound(site(op, line), {"kind": kind, "summary": "is wrong", **detail})


def merged(untouched, watched, *events):
    return merge_watched(untouched, Reply(watched, (WatchCounts(compared=3), *events)), REPRO)


def blame(result):
    return result.verdict, result.op and result.op.parsed.base, result.line


PASS, CRASH = outcome(), outcome("crash", signature="SIGABRT", line=4)
ERROR = outcome("error", signature=describe_exception("RuntimeError", "no graph").signature, line=4)
LATE = found("exp", 2, "late-error", exception="RuntimeError", error="in other words")
IN_COS = WatchState(0.0, site("cos", 4))


def test_after_a_pass_the_earliest_finding_is_the_failure():
    result = merged(PASS, PASS, found("sin", 3), found("exp", 2))
    assert blame(result) == ("mismatch", "exp", 2)
    assert (result.failures, result.found_by_watching, len(result.findings)) == (1, True, 2)
    assert result.saved_call.call["op"] == "aten.exp.default"


@pytest.mark.parametrize(
    ("failure", "events", "expected"),
    [
        (outcome("mismatch", line=4), [LATE, found("sin", 3)], ("mismatch", "sin", 4)),
        (outcome("error", line=5), [found("sin", 3)], ("error", "sin", 5)),
        (ERROR, [found("sin", 3)], ("error", None, 4)),
        (ERROR, [OpRaised(site("cos", 4), "RuntimeError", "no graph")], ("error", "cos", 4)),
        (ERROR, [OpRaised(site("sin", 3), "RuntimeError", "was caught")], ("error", None, 4)),
        (ERROR, [LATE], ("error", "exp", 2)),
        (CRASH, [found("sin", 3), WatchState(0.0, site("tan", 9)), IN_COS], ("crash", "cos", 4)),
        (CRASH, [found("sin", 3)], ("crash", None, 4)),
    ],
    ids="assertion own-raise unrelated raised caught late died died-outside".split(),  # noqa: SIM905
)
def test_a_failure_gets_only_an_op_that_accounts_for_it(failure, events, expected):
    result = merged(failure, failure, *events)
    assert blame(result) == expected
    assert (result.signature, result.found_by_watching) == (failure.signature, False)


@pytest.mark.parametrize(
    ("kind", "message", "op"),
    [
        ("shape", "RuntimeError: The size of tensor a (3) must match the size of tensor b (2)", "sin"),
        ("dtype", "RuntimeError: expected scalar type Long but found Float", "sin"),
        ("dtype", "RuntimeError: The size of tensor a (3) must match the size of tensor b (2)", "cos"),
        ("shape", "TypeError: cos() takes no arguments", "cos"),
    ],
)
def test_a_result_of_the_wrong_form_accounts_for_a_later_error_about_that(kind, message, op):
    exception, _, text = message.partition(": ")
    failure = outcome("error", message=message, signature=describe_exception(exception, text).signature)
    result = merged(failure, failure, found("sin", 3, kind), OpRaised(site("cos", 4), exception, text))
    assert result.op.parsed.base == op


def test_a_failure_stands_though_the_watched_run_passes():
    assert blame(merged(CRASH, PASS, IN_COS)) == ("crash", None, 4)


@pytest.mark.parametrize(("seconds_in_op", "op"), [(100, "cos"), (0, None)])
def test_a_slow_program_is_not_a_hang_of_the_op_that_it_had_reached(seconds_in_op, op):
    now, hang = time.time(), outcome("timeout", line=4)
    state = WatchState(now - 120, site("cos", 4, now - seconds_in_op))
    assert blame(merged(hang, hang, state)) == ("timeout", op, 4)


def test_a_crash_of_the_watched_run_counts_only_within_an_op():
    in_an_op, comparing = merged(PASS, CRASH, IN_COS), WatchState(0.0, None)
    assert (blame(in_an_op), in_an_op.found_by_watching) == (("crash", "cos", 4), True)
    beside = merged(PASS, CRASH, comparing)
    assert (beside.verdict, beside.was_watched) == ("pass", False)
    assert "ended early" in beside.message
    alone = merged(None, CRASH, comparing)
    assert (alone.verdict, alone.family, alone.signature) == ("skip", "watching", None)


def test_a_pass_says_what_was_compared():
    assert merged(PASS, PASS).message == "Compared 3 op calls with the CPU."
    too_old = merge_watched(PASS, Reply(PASS, (WatchUnavailable(),)), REPRO)
    assert too_old.message.startswith("Nothing was compared") and not too_old.was_watched


@pytest.mark.parametrize(
    ("printed", "events", "verdict"),
    [
        ("tensor([1.])\n", [], "pass"),
        ("tensor([7.])\n", [], "mismatch"),
        ("tensor([7.])\n", [Unrepeatable("")], "pass"),
    ],
)
def test_other_printed_values_are_a_race_unless_the_program_is_random(printed, events, verdict):
    assert merged(outcome(stdout="tensor([1.])\n"), outcome(stdout=printed), *events).verdict == verdict


def repeated(process, *events, device=None, ending=PASS):
    readings = map(MemoryAfterRepetition, process, device or [0] * len(process))
    return merge_leak(PASS, Reply(ending, (*readings, *events)))


@settings(max_examples=25)
@given(st.integers(12, 200), st.integers(MIB // 2, 8 * MIB))
def test_steady_growth_is_a_leak_with_its_rate(count, rate):
    result = repeated([rate * n for n in range(count)])
    assert (result.verdict, result.growth.process, result.growth.device) == ("leak", rate, 0)
    assert "not held by tensors" in result.explanation


@settings(max_examples=25)
@given(st.integers(0, 63), st.sampled_from(["step", "spikes", "cache"]))
def test_a_step_a_spike_or_a_cache_that_filled_is_no_leak(at, shape):
    size = {
        "step": lambda n: n > at,
        "spikes": lambda n: n * (n % 4 == at % 4),
        "cache": lambda n: min(n, at, 55),
    }
    result = repeated([100 * MIB * size[shape](n) for n in range(64)])
    assert (result.verdict, result.growth.process) == ("pass", 0)


def test_a_leak_is_laid_to_the_op_that_keeps_the_most():
    suspects = found("exp", 2, "leak", count=8), found("cat", 3, "leak", count=512)
    result = repeated([None] * 64, *suspects, device=range(0, 64 * 512, 512))
    assert blame(result) == ("leak", "cat", 3)
    assert result.message == "the device's allocator grows by 512 bytes a repetition"


def test_one_long_run_is_measured_by_the_second():
    growth = repeated([0], MemoryDuringRun([(n / 4, n * MIB, 0) for n in range(40)])).growth
    assert (growth.per, growth.process) == ("second", 4 * MIB)


def test_too_few_readings_are_no_pass():
    assert repeated([0] * 11).verdict == "skip"
    assert repeated([0] * 20, ending=CRASH).verdict == "crash"
