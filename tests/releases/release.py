"""Release 0.1.0: its code out of git's history, its snapshots, and the work that they were taken from."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import click

from tests.releases.fake_torch import claim_numpy, fake_wheel
from tests.standin_mps.standin import make_wheel
from tests.support.commands import ROOT, CommandLine, Finished
from tests.support.index_server import IndexServer
from tests.support.wheels import environment_with

COMMIT = "f596665"
SNAPSHOTS = Path(__file__).with_name("0.1.0")

BUG = """\
import torch
import torch.nn.functional as F

x = torch.tensor([1.0, 2.0], device="mps")
F.softplus(x, beta=2)
"""
WRONG_VALUES = "import torch; torch.arange(12., device='mps').reshape(3, 4).t().clamp(2, 7)"
_FAULT = """\
import os

def softplus(x, beta=1, threshold=20):
    if beta != 1:
        os.abort()
    return torch.nn.functional.softplus(x.cpu(), beta, threshold).to("mps")

kernel("softplus", softplus)
"""
# The keys of these are the machine's.
_MAPPINGS = {"settings", "devices"}


def has_history():
    asked = subprocess.run(["git", "cat-file", "-e", f"{COMMIT}^{{commit}}"], cwd=ROOT, capture_output=True)
    return asked.returncode == 0


class Project:
    """A user's folder, store and environment, on which both the release and this checkout can be run.

    `bug.py` passes on the wheel `good`, and aborts on the wheel `bad`.
    """

    def __init__(self, root):
        self.root, self.folder, self.home = root, root / "work", root / "home"
        for folder in (self.folder, self.home, root / "release"):
            folder.mkdir()
        (self.folder / "bug.py").write_text(BUG)
        (self.folder / "fine.py").write_text("import torch\n")
        (self.folder / "asserts.py").write_text("import torch\nassert False\n")
        (self.folder / "issue.md").write_text(f"It aborts:\n\n```python\n{BUG}```\n")
        (root / "fault.py").write_text(_FAULT)
        self.good = fake_wheel(root / "wheels", "2.9.0")
        self.bad = make_wheel(root / "wheels", "2.9.1", "1" * 40, [str(root / "fault.py")])
        # The user's packages are part of a key. Ours hold this checkout, which the release would count.
        environment_with(root / "venv")
        claim_numpy(root / "venv")
        self._variables = {"VIRTUAL_ENV": root / "venv"}
        self._cli = CommandLine(self.folder, self.home)

        self.run = ["run", "fine.py", "asserts.py", "--torch", self.good, "--offline", "--json"]
        self.bisect = [
            "bisect",
            "bug.py",
            "--wheels",
            root / "wheels",
            "--stop-at=release",
            "--offline",
            "--json",
        ]
        self.reduce, self.report, self.sweep = (
            [command, "bug.py", "--torch", self.bad, "--offline", "--json"]
            for command in ("reduce", "report", "sweep")
        )

    def now(self, *args):
        return self._cli(*args, env=self._variables)

    def then(self, *args):
        return self.python_then("from mpsrepro.cli.main import main; main()", *args)

    def python_then(self, code, *args):
        """Run Python with the release's package. PYTHONPATH would reach its trials, and change their keys."""
        release = self.root / "release"
        if not any(release.iterdir()):
            archive = subprocess.check_output(["git", "archive", COMMIT, "mpsrepro", "repros"], cwd=ROOT)
            subprocess.run(["tar", "x"], input=archive, cwd=release, check=True)
        start = f"import sys; sys.dont_write_bytecode = False; sys.path.insert(0, {str(release)!r})\n"
        done = subprocess.run(
            [sys.executable, "-c", start + code, *map(str, args)],
            cwd=self.folder,
            env=self._cli.environment(self._variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1) and done.stdout, done.stderr
        return Finished(done.returncode, done.stdout, done.stderr)

    def quick_commands(self, mpsrepro):
        """The JSON of the commands that need no real torch. `baseline.json` must have been saved."""
        with IndexServer(self.root / "index") as index:
            index.add_release("2.1.0")
            index.add_nightly("2.2.0", date(2023, 10, 15))
            builds = mpsrepro("builds", *index.flags, "--json")
        return {
            "builds": builds.json,
            "cache": mpsrepro("cache", "--json").json,
            "compare": mpsrepro("compare", "baseline.json", "baseline.json", "--json").json,
            "extract": mpsrepro("extract", "issue.md", "-o", self.root / "extracted", "--json").json,
            "list": mpsrepro("list", "--json").json,
        }


def flags_of(command, name="mpsrepro"):
    """For a command and each under it, every spelling of a flag, and what follows that flag."""
    context = click.Context(command)
    flags = {
        spelling: "nothing" if option.is_flag else "a value, repeatedly" if option.multiple else "a value"
        for option in command.params
        if isinstance(option, click.Option)
        for spelling in (*option.opts, *option.secondary_opts)
    }
    found = {name: flags}
    for child in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= flags_of(command.get_command(context, child), f"{name} {child}")
    return found


def key_paths(value, path=""):
    """Such as `results[].build.version`."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if not isinstance(value, dict) or path in _MAPPINGS:
        return set()
    inner = {f"{path}.{key}".removeprefix("."): item for key, item in value.items()}
    return set(inner).union(*(key_paths(item, name) for name, item in inner.items()))


def snapshot(name):
    return json.loads((SNAPSHOTS / name).read_text())


def lost_keys(command, document):
    return sorted(set(snapshot("json_keys.json")[command]) - key_paths(document))
