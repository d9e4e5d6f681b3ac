"""What the probe sends is checked against the class that it was built from."""

import json

import pytest

from mpsrepro.common.errors import ProtocolError
from mpsrepro.data.codec import decode, decode_event, encode
from mpsrepro.data.trial import Trial
from mpsrepro.opcall.description import decode_call
from mpsrepro.probe.protocol.axes import Case
from mpsrepro.probe.protocol.channel import EVENTS, Channel
from mpsrepro.probe.protocol.events import TAG, Finished, GaveUp
from mpsrepro.probe.protocol.op_names import parse_op
from mpsrepro.probe.protocol.tasks import InProgress, SweepCases
from mpsrepro.trial.process.remains import Remains
from tests.support.batches import fields, run_batch
from tests.support.sessions import release


def received(folder):
    nothing = Remains(status=0, stopped=None, stdout="", stderr="", peak_memory=None, seconds=0)
    return nothing.with_channel(folder, "/scratch/bug.py", "bug.py").events


def test_events_and_the_last_content_of_slots_arrive_as_they_were_sent(tmp_path):
    channel = Channel(str(tmp_path))
    channel.send(GaveUp("syntax", "in /scratch/bug.py"))
    channel.hold("kept", InProgress(1, "comparing", "a long name"))
    channel.hold("kept", InProgress(2, "op", None))
    channel.hold("released", Finished(1))
    channel.release("released")
    assert received(tmp_path) == (GaveUp("syntax", "in bug.py"), InProgress(2, "op", None))


@pytest.mark.parametrize(
    "fields",
    [
        {TAG: "Finished"},
        {TAG: "Finished", "seconds": "one"},
        {TAG: "Renamed"},
        {TAG: "RunRepro"},
        {TAG: "Event"},
    ],
)
def test_a_malformed_event_is_an_error(fields):
    with pytest.raises(ProtocolError):
        decode_event(json.dumps(fields).encode())


def test_a_write_that_a_kill_cut_short_is_no_error(tmp_path):
    Channel(str(tmp_path)).send(Finished(1.0))
    whole = (tmp_path / EVENTS).read_bytes()
    (tmp_path / EVENTS).write_bytes(whole + whole[:20])
    (tmp_path / "slot-1-watch").write_bytes(whole[:20] + b"older text\n")
    assert received(tmp_path) == (Finished(1.0),)


def test_a_malformed_event_is_never_a_pass_and_costs_only_its_own_repro(cli):
    garbles = """
        import json, os
        channel = json.load(open(os.environ["MPSREPRO_REQUEST"]))["channel"]
        print('{"mpsrepro":"OpFound","site":null}', file=open(channel + "/events.jsonl", "a"))
    """
    outcomes = run_batch(cli, {"garbles": garbles, "passes": "pass"}, "--no-watch")
    assert fields(outcomes["garbles"], "verdict", "family") == ("skip", "internal")
    assert outcomes["passes"]["verdict"] == "pass"


def test_a_trial_travels_with_its_task():
    trial = Trial(task=SweepCases([], [Case(0, "out=", "int8", "stepped")], 1.5), build=release("2.4.0"))
    assert decode(encode(trial), Trial) == trial


def test_a_name_that_would_be_code_in_a_script_is_refused():
    call = {
        "op": "aten.ones.default",
        "args": [{"type": "dtype", "name": "x; import os"}],
        "kwargs": {},
        "storages": [],
    }
    with pytest.raises(ProtocolError):
        decode_call(call)


@pytest.mark.parametrize(
    ("name", "operation", "forward", "plain", "short"),
    [
        ("aten.clamp_.Tensor", "aten.clamp", "clamp", "clamp", "clamp_.Tensor"),
        ("aten::clamp", "aten.clamp", "clamp", "clamp", "clamp"),
        ("aten.__ior__.Tensor", "aten.__ior__", "__ior__", "ior", "__ior__.Tensor"),
        (
            "aten._softmax_backward_data.default",
            "aten._softmax_backward_data",
            "_softmax",
            "softmax_backward_data",
            "_softmax_backward_data",
        ),
        ("torchvision.nms.default", "torchvision.nms", "nms", "nms", "torchvision.nms"),
        ("add_", "aten.add", "add", "add", "add_"),
    ],
)
def test_op_names(name, operation, forward, plain, short):
    op = parse_op(name)
    assert (op.operation, op.forward, op.plain, op.short) == (operation, forward, plain, short)
