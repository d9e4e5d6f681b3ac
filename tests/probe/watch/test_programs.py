"""Long, large and many-process programs."""

import json
import signal
import struct

import pytest

from mpsrepro.builds.spec import resolve_build
from mpsrepro.data.build import Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Trial
from mpsrepro.trial.runner import LocalRunner
from tests.support.watching import PREAMBLE

RESNET = """\
from torch import nn
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
    def forward(self, x):
        return torch.cat([x, self.body(x)], 1)[:, 2:6] + x
net = nn.Sequential(nn.Conv2d(3, 4, 3), Block(), Block()).to("mps", memory_format=torch.channels_last)
print(net(torch.randn(2, 3, 8, 8, device="mps")).sum())
"""
CHILD = """\
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=lambda: x.t().clamp(0, 9))
child.start()
child.join()
"""
SOURCES = {
    "abort": "print(x.mul(8).int()[:, ::2].cumsum(0))",
    "stale": "x.roll(1, 0)\nfor _ in range(100):\n    x + 1\nx.roll(2, 0)",
    "overwritten": "x.t().clamp_(1, 2)\nx + 1",
    "resnet": RESNET,
    "child": CHILD,
    "hang": "x + 1\nx.digamma()",
    "slow": "while True:\n    x + 1",
    "copy": "print(x[:, 1].cpu())",
    "tolerated": "x.erfc()",
    "strict": "x.erfc()",
}
OPTIONS = {
    "hang": Options(timeout=5, watch="only"),
    "slow": Options(timeout=2, watch="only"),
    "tolerated": Options(rtol=0.02),
    "strict": Options(rtol=0.005, atol=0),
}


@pytest.fixture(scope="module")
def interpreter(standin):
    faults = ("unary_abort", "stale_graph", "clamp_strided", "cat_channels_last", "digamma_hang")
    return standin(*faults, "slightly_off", "copy_strided")


@pytest.fixture(scope="module")
def outcomes(interpreter, tmp_path_factory):
    """Through the runner, since events and files are not in the command's JSON."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSREPRO_HOME", str(tmp_path_factory.mktemp("store")))
        build = resolve_build(str(interpreter), Sources())
        trials = [
            Trial(
                repro=Repro(name=name, source=PREAMBLE + body),
                build=build,
                options=OPTIONS.get(name, Options()),
            )
            for name, body in SOURCES.items()
        ]
        with LocalRunner(2) as runner:
            return {reply.outcome.repro: reply.outcome for reply in runner(trials)}


def test_the_inputs_of_an_aborting_op_are_saved(outcomes):
    saved = outcomes["abort"].saved_call
    assert saved.call["op"] == "aten.cumsum.default"
    assert saved.saved == [{"at": 0, "start": 0, "bytes": 96}]
    assert struct.unpack("24i", saved.data) == tuple(range(24))


def test_saved_inputs_are_those_from_before_the_op(outcomes):
    assert struct.unpack("24f", outcomes["overwritten"].saved_call.data) == tuple(n / 8 for n in range(24))


def test_an_earlier_call_of_the_same_op_is_remembered(outcomes):
    earlier = outcomes["stale"].saved_call.earlier
    assert [call["args"][1] for call in earlier if call["op"] == "aten.roll.default"] == [[1]]


def test_a_pass_carries_no_call(outcomes):
    assert outcomes["tolerated"].saved_call is None


@pytest.mark.parametrize(
    ("name", "verdict", "op", "line"),
    [
        ("resnet", "mismatch", "aten.cat.default", 10),
        ("child", "mismatch", "aten.clamp.default", 5),
        ("hang", "timeout", "aten.digamma.default", 5),
        ("copy", "mismatch", "aten._to_copy.default", 4),
        ("strict", "mismatch", "aten.erfc.default", 4),
    ],
)
def test_the_op_is_named(outcomes, name, verdict, op, line):
    outcome = outcomes[name]
    assert (outcome.verdict, outcome.op.name, outcome.line) == (verdict, op, line)


def test_no_op_is_blamed_for_an_endless_loop(outcomes):
    assert (outcomes["slow"].verdict, outcomes["slow"].op) == ("timeout", None)


def test_a_given_tolerance_replaces_ours(outcomes):
    assert outcomes["tolerated"].verdict == "pass"


def test_a_server_has_its_findings_at_ctrl_c(cli, write, interpreter):
    write(
        "server.py",
        PREAMBLE + "import time\nx.t().clamp(0, 9)\nprint('serving', flush=True)\ntime.sleep(900)",
    )
    with cli.start("run", "server.py", "--watch-once", "--torch", interpreter, "--json") as process:
        next(line for line in process.stderr if "serving" in line)
        process.send_signal(signal.SIGINT)
        (outcome,) = json.loads(process.communicate()[0])["results"]
    assert (outcome["verdict"], outcome["op"]["name"]) == ("mismatch", "aten.clamp.default")


def test_memory_does_not_grow_with_the_number_of_ops(cli, write):
    write(
        "many.py",
        """
        import gc, sys, torch
        def blocks_after(steps):
            for step in steps:
                torch.ones(3).mul(step + 0.5)
            gc.collect()
            return sys.getallocatedblocks()
        print(blocks_after(range(1000)), blocks_after(range(1000, 6000)))
        """,
    )
    before, after = map(int, cli("run", "many.py", "--watch-once", "--json").outcome["stdout"].split())
    assert after - before < 1000
