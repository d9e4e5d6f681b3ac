"""What goes wrong even in a plain call is shown as known, and masks nothing."""

import json

from torch.utils._python_dispatch import TorchDispatchMode

from mpsrepro.probe.protocol.op_names import parse_op
from mpsrepro.trial.calibration import CALIBRATION, PLAIN_CALLS

BOTH = """
    import torch
    x = torch.arange(12.0, device="mps").view(3, 4)
    torch.nn.functional.silu(x)
    x.t().clamp(2, 9)
"""


def test_a_known_fault_gives_way_to_the_repros_own_and_is_found_once(cli, write, standin):
    write("both.py", BOTH)
    write("known.py", BOTH.replace("x.t().clamp(2, 9)", ""))
    build = standin("plain_silu", "clamp_strided")
    first = cli("run", "both.py", "known.py", "--torch", build, "--json", "--verbose")
    both, known = first.outcomes["both"], first.outcomes["known"]
    assert [(each["op"]["name"], each["known"]) for each in both["findings"]] == [
        ("aten.clamp.default", False),
        ("aten.silu.default", True),
    ]
    assert (both["op"]["name"], both["line"]) == ("aten.clamp.default", 4)
    assert (known["verdict"], known["op"]["name"]) == ("mismatch", "aten.silu.default")
    assert "aten.silu.default goes wrong on this machine even in a plain call" in known["notes"][0]
    assert first.stderr.count("calibrating") == 1
    (kept,) = (cli.home / "calibration").iterdir()
    assert [fault[0] for fault in json.loads(kept.read_text())] == ["aten.silu"]

    second = cli("run", "both.py", "known.py", "--torch", build, "--json", "--verbose")
    assert second.outcomes["both"]["findings"] == both["findings"]
    assert "calibrating" not in second.stderr


class Listing(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        self.reached.add(parse_op(str(op)).base)
        return result


def test_each_plain_call_reaches_its_op():
    listing = Listing()
    listing.reached = set()
    with listing:
        exec(CALIBRATION.source.replace('"mps"', '"cpu"'), {})
    assert set(PLAIN_CALLS) - listing.reached == {"linear"}  # only real MPS has a kernel of its own for it
