"""The probe tells of every exception that keeps a valid case from running. Real trials, without OpInfo."""

import base64
import struct

from mpsrepro.builds.spec import resolve_build
from mpsrepro.data.build import Sources
from mpsrepro.data.trial import Options
from mpsrepro.probe.protocol.axes import Case
from mpsrepro.session.session import Session
from mpsrepro.sweep.running import run_cases
from mpsrepro.sweep.tally import Tally
from mpsrepro.trial.runner import LocalRunner
from tests.support.op_calls import described_call, described_tensor

FAULT = """
def sinh(x):
    if x.requires_grad:
        raise RuntimeError("no graph for training")
    return x.cpu().sinh().to("mps")


def to_copy(x, dtype=None, device=None, memory_format=None, **_):
    if x.device.type == "cpu" and x.dtype == torch.int16:
        raise RuntimeError("no buffer")
    if x.device.type == "cpu" and x.dtype == torch.int8:
        raise TypeError("int8 is not supported")
    return torch.empty_like(x, dtype=dtype, device=device, memory_format=memory_format).copy_(x)


kernel("sinh", sinh)
kernel("_to_copy", to_copy)
"""


# As CUDA does after a misaligned access, the device fails late and then refuses all work.
BREAKS_THE_DEVICE = """
broken = []


def refuse_if_broken():
    if broken:
        raise RuntimeError("misaligned address")


def sinh(x):
    broken.extend([x] * x.requires_grad)
    return x.cpu().sinh().to("mps")


def add(x, y, alpha=1):
    refuse_if_broken()
    return (x.cpu() + y.cpu()).to("mps")


kernel("sinh", sinh)
kernel("add.Tensor", add)
torch.mps.synchronize = refuse_if_broken
"""


def swept(python, samples, cases):
    tally = Tally("sinh", [sample(op) for op in samples])
    with LocalRunner(1) as runner:
        tester = Session(runner, Options(device="mps")).tester(resolve_build(str(python), Sources()))
        run_cases(tester, [(tally, cases)], 1, "sweeping")
    return tally


def sample(op):
    return {
        "call": described_call(op, described_tensor([3], [1], device="cpu")),
        "saved": [{"at": 0, "start": 0, "bytes": 12}],
        "data": base64.b64encode(struct.pack("3f", 0.5, 1, 2)).decode(),
    }


def test_each_exception_is_a_finding_or_is_listed(standin, write, home):
    cases = sound, training, unmoved, refused, _invalid, unmade = [
        Case(0, "function", "float32", "contiguous"),
        Case(0, "backward", "float32", "contiguous"),
        Case(0, "function", "int16", "contiguous"),
        Case(0, "function", "int8", "contiguous"),
        Case(1, "function", "float32", "contiguous"),
        Case(2, "function", "float32", "contiguous"),
    ]
    tally = swept(standin(write("fault.py", FAULT)), ["sinh", "bitwise_not", "no_such_op"], cases)
    assert tally.passed == {sound}
    assert {case: (each.op, each.signature) for case, each in tally.failed.items()} == {
        training: ("aten.sinh.default", "RuntimeError: no graph for training")
    }
    assert list(tally.unsupported) == [refused]
    assert list(tally.untested) == [unmoved, unmade]
    assert "the device raised" in tally.untested[unmoved] and "no buffer" in tally.untested[unmoved]
    assert tally.untested[unmade].startswith("mpsrepro could not make the case")


def test_the_cases_after_one_that_breaks_the_device_are_not_blamed(standin, write, home):
    cases = [Case(0, "backward", "float32", "contiguous"), Case(1, "function", "float32", "contiguous")]
    tally = swept(standin(write("fault.py", BREAKS_THE_DEVICE)), ["sinh", "cos"], cases)
    assert tally.passed == {cases[1]}
    assert {each.op for each in tally.failed.values()} <= {"aten.sinh.default"}
