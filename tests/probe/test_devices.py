import pytest

from mpsrepro.probe.devices import synchronize
from tests.support.batches import fields, run_batch

SPELLINGS = {
    "string": 'x = torch.ones(2, device="mps")',
    "indexed": 'x = torch.ones(2).to("mps:0")',
    "device_object": 'x = torch.ones(2).to(torch.device("mps", 0))',
    "module": 'x = torch.nn.Linear(2, 2).to("mps").weight',
    "computed": 'x = torch.ones(2, device="MPS".lower())',
    "formatted": 'x = torch.ones(2).to(f"mps:{0}")',
    "guarded": 'x = torch.ones(2, device="mps" if torch.backends.mps.is_available() else "cpu")',
    "asserted": "assert torch.backends.mps.is_built()\nx = torch.ones(2)",
    "returns_early": "x = torch.ones(2)\nif not torch.backends.mps.is_available():\n    raise SystemExit",
    "swallowed": 'try:\n    x = torch.ones(2, device="mps")\nexcept Exception:\n    x = torch.ones(2)',
    "functions": "torch.mps.manual_seed(1)\nx = torch.ones(2)\ntorch.mps.synchronize()",
    "memory": "x = torch.ones(2)\ntorch.mps.empty_cache()\ntorch.mps.current_allocated_memory()",
    "accelerator": "x = torch.ones(2, device=torch.accelerator.current_accelerator() or 'cpu')",
    "timed": (
        "start, end = torch.mps.Event(enable_timing=True), torch.mps.Event(enable_timing=True)\n"
        "start.record()\nx = torch.ones(2)\nend.record()\nassert start.elapsed_time(end) > 0"
    ),
    "generator": 'x = torch.rand(2, device="mps", generator=torch.Generator("mps"))',
    "compared": 'x = torch.ones(2, device="mps")\nassert x.device.type == "mps" and x.is_mps',
    "in_helper": "import picks_device\nx = torch.ones(2, device=picks_device.DEVICE)",
    "in_thread": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        'x = ThreadPoolExecutor().submit(lambda: torch.ones(2, device="MPS".lower())).result()'
    ),
}
SOURCES = {name: f"import torch\n{code}\nprint('mps', x.device.type)" for name, code in SPELLINGS.items()}
HELPER = 'import torch\nDEVICE = "mps" if torch.backends.mps.is_available() else "cpu"'


def run_spellings(cli, *flags):
    (cli.folder / "batch").mkdir()
    (cli.folder / "batch/picks_device.py").write_text(HELPER)
    return run_batch(cli, SOURCES, *flags)


@pytest.mark.thorough
def test_every_spelling_moves_off_a_device_that_is_there(cli, standin):
    outcomes = run_spellings(cli, "--device", "cpu", "--torch", standin())
    seen = {name: fields(outcome, "verdict", "device", "stdout") for name, outcome in outcomes.items()}
    assert seen == dict.fromkeys(SOURCES, ("pass", "cpu", "mps cpu\n"))


def test_every_spelling_moves_off_a_device_that_is_absent(cli):
    outcomes = run_spellings(cli, "--device", "cpu")
    assert {name: o["stdout"] for name, o in outcomes.items()} == dict.fromkeys(SOURCES, "mps cpu\n")


def test_without_the_device_every_spelling_is_skipped(cli):
    outcomes = run_spellings(cli)
    assert {name: o["verdict"] for name, o in outcomes.items()} == dict.fromkeys(SOURCES, "skip")
    assert all("--device cpu" in outcome["message"] for outcome in outcomes.values())


def test_a_device_to_move_to_must_be_there(cli):
    done = cli("run", "-c", SOURCES["string"], "--device", "cuda", "--json")
    assert (done.status, done.outcome["verdict"], done.outcome["device"]) == (125, "skip", "cuda")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (
            "raise RuntimeError('MPS backend out of memory (MPS allocated: 0 bytes)')",
            "cannot add two numbers",
        ),
        ("open({outside!r}, 'w').close()", "MPS works outside the sandbox and not inside it"),
    ],
)
def test_a_device_that_cannot_add_is_no_verdict_on_the_repro(cli, write, standin, tmp_path, fault, reason):
    body = fault.format(outside=str(tmp_path / "shader-cache"))
    broken = write(
        "broken.py",
        f"""
        def add(a, b, alpha=1):
            {body}
            return (a.cpu() + b.cpu()).to("mps")
        kernel("add.Tensor", add)
        """,
    )
    sources = {"adds": SOURCES["string"] + "\nx + x", "only_allocates": SOURCES["string"]}
    for outcome in run_batch(cli, sources, "--torch", standin(broken)).values():
        assert outcome["verdict"] == "skip"
        assert reason in outcome["message"]


def test_an_error_that_arrives_after_the_last_line_is_seen(cli, write, standin):
    late = write(
        "late.py",
        """
        pending = []
        def synchronize():
            if pending:
                raise RuntimeError(pending.pop())
        torch.mps.synchronize = synchronize
        kernel("neg", lambda x: (pending.append("kernel failed"), x)[1])
        """,
    )
    code = "import torch; -torch.ones(2, device='mps')"
    outcome = cli("run", "-c", code, "--torch", standin(late), "--no-watch", "--json").outcome
    assert fields(outcome, "verdict", "message") == ("error", "RuntimeError: kernel failed")


def test_the_gpu_that_ran_the_op_is_waited_for(monkeypatch):
    waited = []
    monkeypatch.setattr("torch.cuda.synchronize", lambda device=None: waited.append(device))
    for device in ("cuda:1", "cuda", "cpu"):
        synchronize(device)
    assert waited == [1, None]
