"""Run a real pytest on a suite written by a test, and read its JUnit report."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from tests.support.commands import ROOT

METAL = """
import os

def abort():
    os.write(2, b"/AppleInternal/Library/BuildRoots/1f0e/MPSGraphExecutable.mm:1377: failed assertion "
                b"`Incompatible element type for parameter at index 0'\\n")
    os.abort()

def note(text):
    with open(os.path.join(os.path.dirname(__file__), "notes"), "a") as notes:
        print(text, file=notes)
"""
SIGNATURE = "failed assertion: Incompatible element type"
_OUTCOMES = {"failure": "failed", "error": "error", "pytest.xfail": "xfailed", "pytest.skip": "skipped"}


@dataclass
class PytestRun:
    status: int
    output: str
    cases: dict

    def outcome(self, name):
        tags = [child.get("type") if child.tag == "skipped" else child.tag for child in self.cases[name]]
        return next((_OUTCOMES[tag] for tag in tags if tag in _OUTCOMES), "passed")

    @property
    def outcomes(self):
        return {name: self.outcome(name) for name in self.cases}

    def xml(self, name):
        return ElementTree.tostring(self.cases[name], encoding="unicode")


def start_pytest(cli, *args, python=sys.executable):
    (cli.folder / "metal.py").write_text(METAL)
    plugins = ["-p", "mpsrepro.pytest_plugin"]
    return subprocess.Popen(
        [str(python), "-m", "pytest", *plugins, "--junitxml=junit.xml", "-ojunit_logging=all", *args],
        cwd=cli.folder,
        env=cli.environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": ROOT}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_pytest(cli, *args, python=sys.executable):
    with start_pytest(cli, *args, python=python) as process:
        output, _ = process.communicate(timeout=600)
    assert "INTERNALERROR" not in output, output
    report = cli.folder / "junit.xml"
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
    return PytestRun(process.returncode, output, {case.get("name"): case for case in cases})


def notes(cli):
    path = Path(cli.folder, "notes")
    return path.read_text().splitlines() if path.exists() else []
