"""The probe on the oldest Python from 3.8 up that is installed. A real torch for it would be gigabytes."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.releases.fake_torch import fake_wheel
from tests.support.commands import ROOT
from tests.support.wheels import site_of

pytestmark = pytest.mark.slow

PROBE = ROOT / "mpsrepro/probe"
# One is the loader itself, and the other joins a trial as it is imported.
NOT_MODULES = {"boot", "process.children.sitecustomize"}
IMPORT_EACH = """
import importlib.machinery, runpy, sys
from unittest import mock

class Stub:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] == "torch":
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return mock.MagicMock(name=spec.name, __spec__=spec, __path__=[], __file__="torch/__init__.py")

    def exec_module(self, module):
        pass

sys.meta_path.insert(0, Stub())
load = runpy.run_path(sys.argv[1])["load"]
for name in sys.argv[2:]:
    load(name)
    print(name)
"""
REPROS = {
    "passes": "import sys, torch\nprint(sys.version_info[:2])\n",
    "asserts": "import torch\nassert torch.tensor([1]).item() == 2\n",
    "aborts": "import os, torch\nos.abort()\n",
    "has_a_child": (
        "import subprocess, sys\n"
        "child = 'import sys, torch; print(\"_mpsrepro_probe\" in sys.modules)'\n"
        "subprocess.run([sys.executable, '-c', child], check=True)\n"
    ),
}


@pytest.fixture(scope="module")
def oldest():
    """Its minor version, and its path."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for minor in range(8, sys.version_info.minor):
        found = [*pyenv.glob(f"versions/3.{minor}.*/bin/python"), shutil.which(f"python3.{minor}")]
        for python in filter(None, found):
            if subprocess.run([python, "-c", "import venv"], capture_output=True).returncode == 0:
                return minor, python
    pytest.skip("no Python from 3.8 up that is older than this one is on PATH or among pyenv's versions")


@pytest.fixture(scope="module")
def build(oldest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oldest")
    subprocess.run([oldest[1], "-m", "venv", "--without-pip", folder / "venv"], check=True)
    with zipfile.ZipFile(fake_wheel(folder, "2.0.0")) as wheel:
        wheel.extractall(site_of(folder / "venv"))
    return folder / "venv"


def python_says(oldest, code, *args):
    done = subprocess.run([oldest[1], "-I", "-S", "-B", "-c", code, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_every_file_compiles(oldest):
    files = list(map(str, PROBE.rglob("*.py")))
    code = "import sys\nfor f in sys.argv[1:]: print(compile(open(f, 'rb').read(), f, 'exec').co_filename)"
    assert python_says(oldest, code, *files) == files != []


def test_every_module_imports_with_the_standard_library_and_a_stub_of_torch(oldest):
    names = {".".join(path.relative_to(PROBE).with_suffix("").parts) for path in PROBE.rglob("[!_]*.py")}
    modules = sorted(names - NOT_MODULES)
    assert python_says(oldest, IMPORT_EACH, PROBE / "boot.py", *modules) == modules != []


@pytest.mark.parametrize(("start", "logged"), [("fork", "forked"), ("spawn", "spawned")])
def test_sandboxed_trials_get_their_verdicts(cli, write, oldest, build, start, logged):
    for name, source in REPROS.items():
        write(f"repros/{name}.py", source)
    done = cli("run", "repros", "--torch", build, "--offline", "--json", "-v", env={"MPSREPRO_START": start})
    outcomes = done.outcomes
    assert {name: outcome["verdict"] for name, outcome in outcomes.items()} == {
        "passes": "pass",
        "asserts": "mismatch",
        "aborts": "crash",
        "has_a_child": "pass",
    }
    assert outcomes["passes"]["stdout"] == f"(3, {oldest[0]})\n"
    assert outcomes["asserts"]["line"] == 2
    assert (outcomes["aborts"]["signal"], outcomes["aborts"]["line"]) == ("SIGABRT", 2)
    assert outcomes["has_a_child"]["stdout"] == "True\n"
    assert f"({logged}, sandboxed)" in done.stderr
