"""What no Linux machine can check. Run with `pytest -m real_mps`; see docs/real-mac.md."""

import subprocess
import sys
from pathlib import Path

import pytest

from mpsrepro.probe.sandbox import metal_folders
from mpsrepro.targets.catalogue import catalogue_paths

pytestmark = [pytest.mark.real_mps, pytest.mark.skipif(sys.platform != "darwin", reason="needs a Mac")]

ADD = "import torch; assert (torch.ones(1, device='mps') + 1).item() == 2"
# Cross-entropy with each reduction and an ignored target, attention, and each kind of norm.
TRAINING = """
import sys, torch
from torch import nn
from torch.nn import functional as F
dtype, is_mixed = getattr(torch, sys.argv[1]), sys.argv[2] == "autocast"
stored = torch.float32 if is_mixed else dtype
torch.manual_seed(0)
eyes = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.GroupNorm(2, 8))
words, norm, head = nn.Embedding(10, 8), nn.LayerNorm(8), nn.Linear(8, 10)
model = nn.ModuleList([eyes, words, norm, head]).to("mps", stored)
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3, eps=1e-3)
for reduction in ("mean", "sum", "none"):
    images, tokens = torch.randn(2, 3, 10, 10).to("mps", stored), torch.randint(10, (2, 16)).to("mps")
    targets = tokens.flatten().clone()
    targets[0] = -100
    with torch.autocast("mps", dtype if is_mixed else None, enabled=is_mixed):
        x = norm(eyes(images).flatten(2).transpose(1, 2) + words(tokens)).view(2, 16, 2, 4).transpose(1, 2)
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True).transpose(1, 2).reshape(32, 8)
        loss = F.cross_entropy(head(F.gelu(x)), targets, reduction=reduction).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    assert loss.isfinite()
"""
FORKS = f"""
import os, torch
if os.fork() == 0:
    {ADD}
    os._exit(0)
raise SystemExit(os.wait()[1] != 0)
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


def test_each_try_of_the_doctor_succeeds_without_the_sandbox(cli):
    blocked = cli("doctor", "--trust", "--json").json["blocked"]
    assert set(blocked.values()) == {False}, blocked


def test_the_system_log_shows_denials(checkup):
    assert checkup["denials"] is not None


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import torch; torch.save(1, '{folder}/saved')", "--allow-write"),
        ("import os; os.kill(os.getppid(), 0)", "a system call"),
        ("import socket; socket.socket().bind(('127.0.0.1', 0))", "--allow-network"),
        ("import subprocess; subprocess.run(['ps'])", "setuid"),
    ],
)
def test_a_denial_gets_the_advice_that_fits(cli, tmp_path_factory, code, advice):
    outcome = run(cli, code.format(folder=tmp_path_factory.mktemp("outside")))
    assert (outcome["verdict"], advice in outcome["message"]) == ("skip", True), outcome["message"]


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


def test_mps_works_inside_the_sandbox_as_it_does_outside(gpu, checkup):
    assert checkup["devices"] == {"mps": None}, checkup["denials"]
    assert {use["use"] for use in checkup["uses"]} >= {"a convolution", "a child process"}
    assert checkup["sandbox_stderr"] == [], checkup["denials"]


def test_a_worker_uses_the_gpu(gpu, cli, write):
    outcome = cli("run", write("worker.py", WORKER), "--json").outcome
    assert outcome["verdict"] == "pass", outcome["message"]


@pytest.mark.parametrize(
    "precision", ["float32 plain", "float16 plain", "bfloat16 plain", "float16 autocast"]
)
def test_training_raises_no_alarm(gpu, cli, write, precision):
    script = write("training.py", TRAINING)
    plain = subprocess.run([sys.executable, script, *precision.split()], capture_output=True, text=True)
    if plain.returncode:
        pytest.skip(f"it fails under plain Python: {plain.stderr[-300:]}")
    outcome = cli("run", script, "--json", "--", *precision.split()).outcome
    assert outcome["verdict"] == "pass", outcome["message"]


def test_a_fork_before_the_first_use_of_mps_ends_as_under_plain_python(gpu, cli, write):
    script = write("forks.py", FORKS)
    plain = subprocess.run([sys.executable, script], capture_output=True, timeout=120)
    assert (cli("run", script, "--json").outcome["verdict"] == "pass") == (plain.returncode == 0)


def test_the_graphs_of_a_trial_go_with_it(gpu, cli):
    convolve = "torch.conv1d(*[torch.ones(1, 1, 2, device='mps')] * 2).cpu()"
    outcome = run(cli, f"import os, torch; {convolve}; print(os.getpid())", "--no-watch")
    assert (outcome["verdict"], outcome["stderr"]) == ("pass", "")
    assert not list(Path(metal_folders.graphs()).glob(f"mpsgraph-{int(outcome['stdout'])}-*"))


def test_trials_share_the_gpu(gpu, cli):
    outcome = run(cli, ADD, "--repeat", "6", "--jobs", "3")
    assert (outcome["verdict"], outcome["runs"]) == ("pass", 6)


def test_an_abort_has_its_line(gpu, cli):
    outcome = run(cli, f"{ADD}\nimport os\nos.abort()")
    assert (outcome["verdict"], outcome["signal"], outcome["line"]) == ("crash", "SIGABRT", 3)


def test_a_trap_has_its_line(cli):
    outcome = run(cli, "import signal\nsignal.raise_signal(signal.SIGTRAP)")
    assert (outcome["verdict"], outcome["signal"], outcome["line"]) == ("crash", "SIGTRAP", 2)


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
