"""Whole sweeps of a made-up device."""

import re
from collections import Counter
from dataclasses import replace

import pytest

from mpsrepro.common.errors import Interrupted
from mpsrepro.data.outcome import Finding, Op
from mpsrepro.probe.protocol.axes import ARGUMENT, GIANT_SIZE, LARGE_SIZE, LAST_OUTPUT, SIZE, VALUES, Change
from mpsrepro.probe.protocol.op_names import parse_op
from mpsrepro.probe.protocol.tasks import (
    BatchEnded,
    CaseFailed,
    CaseNotRun,
    CaseRan,
    CaseWrote,
    ChangesListed,
    CollectSamples,
    DevicesTried,
    EntrySampled,
    InProgress,
    ListChanges,
    ListOps,
    OpsListed,
    SamplingBegan,
    SweepCases,
    TryDevices,
)
from mpsrepro.reduce.result import Reduction
from mpsrepro.report.text.sweep import review_comment
from mpsrepro.signatures.exceptions import describe_exception
from mpsrepro.signatures.recognise import recognise
from mpsrepro.sweep.pipeline import SweepRequest, sweep
from tests.support.op_calls import described_call
from tests.support.sessions import release, reply, session_of

DTYPES = ("float32", "float16", "int32")
ASSERTION = "MPSGraphExecutable.mm:1377: failed assertion `Incompatible element type for parameter'\n"
DROPPED = "Error: command buffer exited with error status.\n\tInternal Error (0000000e)\n"
REFUSAL = "MPS does not support this op with int32 input"
BAD_LAUNCH = "CUDA error: invalid argument"
WRONG_SHAPE = Finding(kind="shape", summary="gives another shape", op=Op(name="aten.exp.default"), call="")


KEEPDIM, LAST_DIM = Change(ARGUMENT, "keepdim", "true"), Change(ARGUMENT, "dim", "-1")
NAN, PRIME, GIANT = (
    Change(VALUES, "0", "nan"),
    Change(SIZE, "", "[31]"),
    Change(GIANT_SIZE, "", "[2147483659]"),
)


def crash(signal):
    return {"verdict": "crash", "signal": signal, "family": "signal", "signature": signal}


DEATHS = {
    "aborts": ("op", "SIGABRT"),
    "hangs": ("op", "SIGALRM"),
    "kills the reference": ("reference", "SIGSEGV"),
    "dies in its inputs": ("inputs", "SIGSEGV"),
}
EVENTS = {
    "passes": lambda n, op: [CaseRan(n, was_compared=True)],
    "is not compared": lambda n, op: [CaseRan(n, was_compared=False)],
    "is invalid": lambda n, op: [],
    "is wrong": lambda n, op: [CaseFailed(n, op, "values")],
    "is wrong only here": lambda n, op: [CaseFailed(n, op, "values")],
    "is wrong after others": lambda n, op: [CaseFailed(n, op, "values")],
    "gives another shape": lambda n, op: [CaseFailed(n, op, "shape")],
    "meets a CUDA error": lambda n, op: [CaseFailed(n, op, "raises", "RuntimeError", BAD_LAUNCH)],
    "raises": lambda n, op: [CaseFailed(n, op, "raises", "RuntimeError", "no graph")],
    "refuses": lambda n, op: [CaseFailed(n, op, "raises", "RuntimeError", REFUSAL)],
    "has no engine": lambda n, op: [CaseFailed(n, op, "raises", "RuntimeError", "unable to find an engine")],
    "drops its work": lambda n, op: [CaseRan(n, was_compared=True), CaseWrote(n, op, DROPPED)],
    "warns": lambda n, op: [CaseRan(n, was_compared=True), CaseWrote(n, op, "UserWarning: slow\n")],
    "raises for its inputs": lambda n, op: [CaseNotRun(n, False, "RuntimeError", "no buffer")],
    "refuses its inputs": lambda n, op: [CaseNotRun(n, False, "RuntimeError", REFUSAL)],
    "trips mpsrepro": lambda n, op: [CaseNotRun(n, True, "NotImplementedError", "not supported")],
}
WHEN_WATCHED = {
    "aborts": crash("SIGABRT") | {"signature": recognise(ASSERTION).signature, "family": "mpsgraph-assert"},
    "hangs": {"verdict": "timeout", "family": "timeout", "signature": "timeout"},
    "is wrong": {"verdict": "mismatch", "family": "op-values", "message": "is wrong"},
    "raises": {"verdict": "error", "signature": describe_exception("RuntimeError", "no graph").signature},
    "gives another shape": {"verdict": "error", "findings": (WRONG_SHAPE,)},
    "meets a CUDA error": {
        "verdict": "error",
        "family": "cuda-error",
        "signature": describe_exception("RuntimeError", BAD_LAUNCH).signature,
    },
    "refuses": {"verdict": "error", "signature": describe_exception("RuntimeError", REFUSAL).signature},
    "drops its work": {"verdict": "error", "signature": recognise(DROPPED).signature},
}


class Device:
    """Each op is a function from a case to the words for what becomes of it. It has two samples."""

    def __init__(self, changes=(), kernels=(), **ops):
        self._ops, self._changes, self._kernels, self.ran = ops, list(changes), list(kernels), []

    def __call__(self, trial):
        answers = {
            CollectSamples: self._collect,
            ListChanges: self._list_changes,
            ListOps: lambda trial, _: reply(trial, OpsListed([*self._ops, *self._kernels])),
            TryDevices: lambda trial, _: reply(trial, DevicesTried("3.11", ["mps"], {})),
            SweepCases: self._sweep,
        }
        return answers.get(type(trial.task), self._watch)(trial, trial.task)

    def did(self, words, op=None):
        return sum(did == words and op in (None, name) for name, _, did in self.ran)

    def _collect(self, trial, task):
        events = []
        for index, op in enumerate(list(self._ops)[task.start :: task.step]):
            samples = [{"call": described_call(op, number), "saved": [], "data": ""} for number in range(2)]
            events.append(EntrySampled(index, op, [{"op": op, "is_own": True, "samples": samples}]))
        began = SamplingBegan(list(DTYPES), [], {})
        return reply(trial, began, *events, BatchEnded(len(events), is_complete=True))

    def _list_changes(self, trial, task):
        listed = [ChangesListed(index, self._changes) for index in range(len(task.samples))]
        return reply(trial, *listed, BatchEnded(len(listed), is_complete=True))

    def _sweep(self, trial, task):
        events = []
        for index, case in enumerate(task.cases):
            call = task.samples[case.sample]["call"]
            name = parse_op(call["op"]).base
            self.ran.append((name, case._replace(sample=call["args"][0]), words := self._ops[name](case)))
            if words in DEATHS:
                phase, signal = DEATHS[words]
                files = {LAST_OUTPUT: ASSERTION.encode()} if words == "aborts" else {}
                last = InProgress(index, phase, call["op"])
                return reply(trial, *events, last, files=files, **crash(signal))
            events += EVENTS[words](index, call["op"])
        return reply(trial, *events, BatchEnded(len(task.cases), is_complete=True))

    def _watch(self, trial, task):
        op = task.samples[task.cases[-1].sample]["call"]["op"]
        words = self._ops[parse_op(op).base](task.cases[-1])
        if words == "is wrong after others" and len(task.cases) > 1:
            words = "is wrong"
        return WHEN_WATCHED[words] | {"op": Op(name=op)} if words in WHEN_WATCHED else {}


def when(words, **axes):
    return lambda case: words if axes.items() <= case._asdict().items() else "passes"


def given(words, *changes):
    return lambda case: words if set(changes) <= set(case.changes) else "passes"


def swept(device, memory=None, **request):
    return sweep(session_of(device, device="mps", memory=memory), release("2.4.0"), SweepRequest(**request))


def compared(new, old):
    def device(trial):
        return (new if trial.build.version == "2.4.0" else old)(trial)

    return swept(device, against=release("2.3.0"))


def remarks(found):
    return [(remark.kind, remark.op, remark.reason, remark.cases) for remark in found.remarks]


def test_only_cases_that_ran_are_counted_and_only_compared_ones_pass():
    by_form = {"function": "warns", "in-place": "is invalid", "out=": "is not compared", "backward": "raises"}
    device = Device(exp=when("passes"), cos=lambda case: by_form[case.form], sin=when("is invalid"))
    found = swept(device)
    assert len(set(device.ran)) == len(device.ran)
    assert (found.ops, found.cases) == (2, len(device.ran) - device.did("is invalid"))
    assert found.passed == device.did("passes") + device.did("warns")
    assert found.not_compared == device.did("is not compared") > 0
    assert [(bug.ops, bug.cases) for bug in found.bugs] == [(("cos",), device.did("raises"))]
    assert remarks(found) == [("untested", "sin", "the CPU accepts no case", 0)]


def test_ops_are_grouped_by_their_message_or_else_by_their_condition():
    device = Device(
        cos=when("raises", dtype="int32"),
        exp=when("raises", layout="offset"),
        log=when("is wrong", layout="stepped"),
        neg=when("is wrong", layout="stepped"),
        sin=when("is wrong", layout="transposed"),
        tan=when("is wrong"),
        tanh=when("is wrong"),
        erf=when("drops its work", layout="huge"),
    )
    bugs = {bug.ops: bug for bug in swept(device).bugs}
    assert set(bugs) == {("cos", "exp"), ("log", "neg"), ("sin",), ("tan",), ("tanh",), ("erf",)}
    assert bugs["log", "neg"].summary == "is wrong; fails only with stepped"
    failing = [row for row in bugs["log", "neg"].grid if row.fails]
    assert {(row.fails, "contiguous" in row.passes) for row in failing} == {(("stepped",), True)}


def test_cudas_errors_tell_no_cause_from_another():
    device = Device(
        cos=when("meets a CUDA error", layout="empty"), exp=when("meets a CUDA error", layout="wide")
    )
    assert sorted(bug.ops for bug in swept(device).bugs) == [("cos",), ("exp",)]


def test_a_gradient_of_the_wrong_shape_is_confirmed_though_autograd_then_raises():
    (bug,) = swept(Device(exp=when("gives another shape", form="backward"))).bugs
    assert bug.outcome.verdict == "mismatch"


def test_a_summary_does_not_clear_what_was_never_tried_in_the_failing_layout():
    """A huge tensor is tried only in float32, and only as a function."""
    (bug,) = swept(Device(exp=when("is wrong", layout="huge"))).bugs
    assert bug.summary == "is wrong; fails only with huge"


def test_a_death_costs_only_the_cases_of_its_own_cell():
    cell = {"form": "function", "dtype": "int32", "layout": "stepped"}
    device = Device(cos=when("passes"), exp=when("aborts", **cell), sin=when("passes"))
    found = swept(device)
    (bug,) = found.bugs
    assert (bug.ops, bug.cases, bug.outcome.family) == (("exp",), 1, "mpsgraph-assert")
    assert device.did("passes", "exp") + 2 == device.did("passes", "cos") == device.did("passes", "sin")
    assert (found.passed, found.remarks) == (device.did("passes"), [])


@pytest.mark.parametrize(("words", "most"), [("aborts", 40), ("hangs", 2)])
def test_an_op_that_keeps_dying_is_spared_and_the_rest_is_listed(words, most):
    device = Device(exp=when(words), sin=when("passes"))
    found = swept(device)
    assert [(bug.ops, bug.cases) for bug in found.bugs] == [(("exp",), most)]
    assert device.did(words) == most
    ((kind, op, reason, cases),) = remarks(found)
    assert (kind, op, reason) == ("untested", "exp", "its earlier cases had hung or crashed too often")
    # Cases with changes build on ones that passed, so `exp` never gets them.
    planned = sum(op == "sin" and not case.changes for op, case, _ in device.ran)
    assert planned - 2 * most < cases <= planned - most


@pytest.mark.parametrize(
    ("words", "reason"),
    [("kills the reference", "reference crashed"), ("dies in its inputs", "while its inputs were made")],
)
def test_a_death_outside_the_op_is_no_bug_of_the_op(words, reason):
    found = swept(Device(exp=when(words, layout="huge")))
    (remark,) = found.remarks
    assert (found.bugs, remark.kind, remark.cases) == ([], "untested", 1)
    assert reason in remark.reason


def test_a_failure_is_a_bug_only_if_a_fresh_process_shows_it():
    device = Device(
        exp=when("is wrong only here", layout="offset"), sin=when("is wrong after others", layout="offset")
    )
    found = swept(device)
    assert [bug.ops for bug in found.bugs] == [("sin",)]
    reason = "mismatch (values), but not in a fresh process"
    assert remarks(found) == [("unconfirmed", "exp", reason, device.did("is wrong only here"))]


@pytest.mark.parametrize("axes", [{}, {"dtype": "int32"}], ids=["every case", "one dtype"])
@pytest.mark.parametrize(
    ("words", "kind", "reason"),
    [
        ("raises for its inputs", "untested", "the device raised before the op could be judged .*no buffer"),
        ("trips mpsrepro", "untested", "mpsrepro could not make the case .*NotImplementedError"),
        ("refuses its inputs", "unsupported", "does not support"),
        ("refuses", "unsupported", "does not support"),
    ],
)
def test_a_case_without_a_verdict_is_listed_with_its_reason(words, kind, reason, axes):
    device = Device(exp=when(words, **axes))
    found = swept(device)
    (remark,) = found.remarks
    assert (remark.kind, remark.op, remark.cases) == (kind, "exp", device.did(words))
    assert re.search(reason, remark.reason)
    assert remark.dtypes == (("int32",) if axes else DTYPES)
    assert (found.bugs, found.passed) == ([], device.did("passes"))


def test_a_convolution_of_integers_that_cudnn_cannot_do_is_unsupported():
    found = swept(Device(convolution=when("has no engine", dtype="int32")))
    assert ([remark.kind for remark in found.remarks], found.bugs) == (["unsupported"], [])


def test_a_sweep_resumes_from_the_journal_and_runs_no_case_again(home):
    ops = {"cos": when("is wrong", layout="offset"), "exp": when("aborts", form="function", layout="stepped")}
    whole, device = Device(**ops), Device(**ops)

    def resumed(function, jobs):
        session = replace(session_of(function, recorded=True, jobs=jobs, device="mps"), reuse=True)
        return sweep(session, release("2.4.0"), SweepRequest())

    def until_a_death(trial):
        if device.did("aborts"):
            raise KeyboardInterrupt
        return device(trial)

    expected = swept(whole)
    with pytest.raises(KeyboardInterrupt):
        resumed(until_a_death, jobs=1)
    assert 0 < len(device.ran) < len(whole.ran)
    assert resumed(device, jobs=3) == expected
    assert Counter(device.ran) == Counter(whole.ran)


def test_a_bug_that_needs_two_changes_at_once_is_found():
    device = Device([KEEPDIM, LAST_DIM, NAN, PRIME], sum=given("is wrong", KEEPDIM, LAST_DIM))
    (bug,) = swept(device).bugs
    assert {column for row in bug.grid for column in row.fails} == {"combined"}


def test_a_change_that_fails_alone_is_combined_with_no_other():
    device = Device([KEEPDIM, LAST_DIM, NAN, PRIME], sum=given("is wrong", NAN))
    (bug,) = swept(device).bugs
    assert bug.summary == "is wrong; fails only with values"
    assert {case.changes for _, case, _ in device.ran if NAN in case.changes} == {(NAN,)}


def test_every_op_gets_its_likeliest_cases_before_any_gets_others():
    device = Device([NAN], cos=when("passes"), exp=when("passes"))
    swept(device)
    first_change = next(at for at, (_, case, _) in enumerate(device.ran) if case.changes)
    assert {op for op, case, _ in device.ran[:first_change] if case.layout == "transposed"} == {"cos", "exp"}


def test_a_named_op_meets_a_large_size_with_gaps():
    large = Change(LARGE_SIZE, "", "[66003]")
    device = Device([large], exp=when("is wrong", layout="stepped", changes=(large,)))
    assert [bug.ops for bug in swept(device, names=["exp"]).bugs] == [("exp",)]


def test_a_budget_ends_the_sweep_and_what_was_left_is_named(monkeypatch):
    device = Device([NAN], exp=when("is wrong", layout="offset"))
    monkeypatch.setattr("time.monotonic", lambda: len(device.ran))
    found = swept(device, budget=1)
    assert [bug.ops for bug in found.bugs] == [("exp",)]
    assert not any(case.changes for _, case, _ in device.ran)
    assert re.fullmatch(
        "arguments, values and sizes, .* and repeated calls, for 1 op: exp", found.not_covered[0]
    )


def test_a_budget_also_ends_the_listing_of_changes(monkeypatch):
    device, listed = Device([NAN], **{f"op{n}": when("passes") for n in range(200)}), []

    def noting(trial):
        listed.extend(trial.task.samples if isinstance(trial.task, ListChanges) else [])
        return device(trial)

    monkeypatch.setattr("time.monotonic", lambda: len(listed))
    found = swept(noting, budget=1)
    assert 0 < len(listed) < 200
    assert "for 200 ops" in found.not_covered[0] and "likeliest" not in found.not_covered[0]


def test_ctrl_c_keeps_what_was_seen_and_calls_none_of_it_a_bug():
    device = Device(exp=when("is wrong", layout="offset"))

    def until_changes(trial):
        if isinstance(trial.task, ListChanges):
            raise KeyboardInterrupt
        return device(trial)

    with pytest.raises(Interrupted) as stop:
        swept(until_changes)
    found = stop.value.result
    assert (found.bugs, found.passed) == ([], device.did("passes"))
    assert [(remark.kind, remark.op) for remark in found.remarks] == [("unconfirmed", "exp")]


@pytest.mark.parametrize(("memory", "is_tried"), [(None, False), (64 << 30, True)])
def test_giant_sizes_need_the_memory_or_are_said_to_be_left_out(memory, is_tried):
    found = swept(Device([GIANT], exp=given("is wrong", GIANT)), memory=memory)
    assert bool(found.bugs) == is_tried
    assert ("sizes past 2**31, which need --memory 64G" in found.not_covered) != is_tried


def test_a_kernel_that_no_sample_reaches_is_listed():
    found = swept(Device(kernels=["_lstm_mps", "_weight_int4pack_mm"], lstm=when("passes")))
    assert [(remark.kind, remark.op) for remark in found.remarks] == [("untested", "_weight_int4pack_mm")]


def test_against_shows_only_what_differs():
    shared, sound = when("is wrong", layout="stepped"), when("passes")
    new = Device([NAN], cos=shared, exp=given("is wrong", NAN), sin=sound)
    old = Device([NAN], cos=shared, exp=sound, sin=when("aborts", dtype="int32", layout="offset"))
    found = compared(new, old)
    assert [(bug.change, bug.ops) for bug in found.bugs] == [("new", ("exp",)), ("fixed", ("sin",))]
    comment = review_comment(found, [None, None])
    assert comment.startswith("**mpsrepro sweep: 1 new bug and 1 fixed.**")
    assert "#### New mismatch: `exp`" in comment and "cos" not in comment


def test_a_new_bug_shows_beside_an_old_one_in_the_same_op():
    def both(case):
        return "is wrong" if case.layout in ("stepped", "offset") else "passes"

    (bug,) = compared(Device(exp=both), Device(exp=when("is wrong", layout="stepped"))).bugs
    assert {column for row in bug.grid for column in row.fails} == {"offset"}


@pytest.mark.parametrize(
    ("now", "before", "changes"),
    [
        ("is wrong", "refuses", ["new"]),
        ("refuses", "is wrong", []),
        ("refuses", "passes", ["new"]),
        ("refuses", "refuses", []),
        ("passes", "refuses", []),
    ],
)
def test_a_refusal_is_new_only_where_the_call_worked_and_is_never_a_fix(now, before, changes):
    found = compared(Device(exp=when(now, dtype="int32")), Device(exp=when(before, dtype="int32")))
    assert [bug.change for bug in found.bugs] == changes


def test_ctrl_c_while_scripts_are_made_keeps_the_confirmed_bugs(monkeypatch):
    def interrupted(*_, quick):
        raise KeyboardInterrupt

    monkeypatch.setattr("mpsrepro.sweep.causes.reduce_op", interrupted)
    with pytest.raises(Interrupted) as stop:
        swept(Device(exp=when("is wrong", layout="offset")))
    assert [(bug.ops, bug.reduction) for bug in stop.value.result.bugs] == [(("exp",), None)]


def test_a_comment_has_the_script_that_needs_no_file(monkeypatch):
    def reduced(_, failure, quick):
        return Reduction(script="load()", with_data_inside="unpack()", outcome=failure.outcome, method="op")

    monkeypatch.setattr("mpsrepro.sweep.causes.reduce_op", reduced)
    comment = review_comment(swept(Device(exp=when("is wrong", layout="offset"))), [None])
    assert "unpack()" in comment and "load()" not in comment
