"""What no Linux machine can check. Run with `pytest -m real_mps`; see docs/real-mac.md."""

import subprocess
import sys

import pytest

from mpsrepro.targets.catalogue import catalogue_paths

pytestmark = [pytest.mark.real_mps, pytest.mark.skipif(sys.platform != "darwin", reason="needs a Mac")]

ADD = "import torch; assert (torch.ones(1, device='mps') + 1).item() == 2"
# A shader that no cache can hold, so that Metal's compiler service must be reached.
NEW_SHADER = """
import uuid, torch
name = f"fill_{uuid.uuid4().hex}"
library = torch.mps.compile_shader(f"kernel void {name}(device float* x) {{ x[0] = 7; }}")
x = torch.zeros(1, device="mps")
getattr(library, name)(x)
assert x.item() == 7
"""
TRAINING = """
import torch
from torch import nn
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2)).to("mps")
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(3):
    model(torch.randn(2, 3, 8, 8).to("mps")).square().mean().backward()
    optimiser.step()
"""
WORKER = f"""
import multiprocessing
if __name__ == "__main__":
    worker = multiprocessing.Process(target=exec, args=({ADD!r}, {{}}))
    worker.start()
    worker.join()
    assert worker.exitcode == 0
"""


@pytest.fixture(scope="module")
def gpu():
    """Asks plain Python, so that a fault of ours cannot pass for a missing device."""
    plain = subprocess.run([sys.executable, "-c", ADD], capture_output=True, text=True)
    if plain.returncode:
        pytest.skip(f"MPS does not work here under plain Python: {plain.stderr[-300:]}")


@pytest.fixture(scope="module")
def checkup(module_cli):
    return module_cli("doctor", "--json").json


@pytest.fixture(scope="module")
def catalogue_outcomes(gpu, module_cli):
    return module_cli("run", "--no-watch", "--json").outcomes


def run(cli, code, *flags):
    return cli("run", "-c", code, "--json", *flags).outcome


def test_seatbelt_blocks_all_that_the_doctor_tries(checkup):
    assert checkup["sandbox_problem"] is None
    assert set(checkup["blocked"].values()) == {True}, checkup["blocked"]


def test_the_mac_is_described_and_never_forked(checkup):
    assert checkup["machine"]["chip"] and checkup["machine"]["os_build"]
    assert checkup["start"] == "spawn"


def test_a_denied_write_names_the_flag_that_allows_it(cli, tmp_path_factory):
    target = tmp_path_factory.mktemp("outside") / "note"
    code = f"open({str(target)!r}, 'w').close()"
    denied = run(cli, code)
    assert (denied["verdict"], target.exists()) == ("skip", False)
    assert "--allow-write" in denied["message"]
    assert (run(cli, code, "--allow-write", target.parent)["verdict"], target.exists()) == ("pass", True)


@pytest.mark.parametrize(
    ("code", "limit", "verdict"),
    [
        ("import time; time.sleep(600)", ("--timeout", "3"), "timeout"),
        ("import os, time; held = os.urandom(1 << 30); time.sleep(60)", ("--memory", "700M"), "memory"),
    ],
)
def test_limits_hold(cli, code, limit, verdict):
    assert run(cli, code, *limit)["verdict"] == verdict


def test_mps_works_inside_the_sandbox(gpu, checkup):
    assert checkup["devices"] == {"mps": None}


@pytest.mark.parametrize("source", [NEW_SHADER, TRAINING, WORKER], ids=["shader", "training", "worker"])
def test_healthy_programs_pass_sandboxed_and_watched(gpu, cli, write, source):
    outcome = cli("run", write("healthy.py", source), "--json").outcome
    assert outcome["verdict"] == "pass", outcome["message"]


def test_trials_share_the_gpu(gpu, cli):
    outcome = run(cli, ADD, "--repeat", "6", "--jobs", "3")
    assert (outcome["verdict"], outcome["runs"]) == ("pass", 6)


def test_an_abort_has_its_line(gpu, cli):
    outcome = run(cli, f"{ADD}\nimport os\nos.abort()")
    assert (outcome["verdict"], outcome["signal"], outcome["line"]) == ("crash", "SIGABRT", 3)


def test_float64_is_recognised(gpu, cli):
    assert run(cli, "import torch; torch.ones(1, dtype=torch.float64).to('mps')")["family"] == "float64"


def test_a_full_device_is_recognised(gpu, cli):
    code = "import torch; torch.mps.set_per_process_memory_fraction(0.001); torch.ones(1 << 28, device='mps')"
    assert run(cli, code)["verdict"] == "memory"


@pytest.mark.parametrize("name", catalogue_paths())
def test_catalogue_agrees_with_plain_python(catalogue_outcomes, name):
    plain = subprocess.run([sys.executable, catalogue_paths()[name]], capture_output=True, text=True)
    expected = (
        ["pass"] if plain.returncode == 0 else ["crash"] if plain.returncode < 0 else ["mismatch", "error"]
    )
    assert catalogue_outcomes[name]["verdict"] in expected, plain.stderr
