"""Reducing a 150-line training script, beside C-Vise with twenty times as long (`apt install cvise`).

C-Vise's test is the same abort under plain `python`, and a pass on the healthy stand-in.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys

from benchmarks.harness import STARTS, Row
from tests.support.commands import ROOT

SCRIPT = ROOT / "tests" / "reduce" / "training.py"
ALLOWANCE = 20
TEST = """#!/bin/sh
{faulty} training.py 2>&1 | grep -q 'Incompatible element type for parameter' && {healthy} training.py
"""


def beside_cvise(bench):
    if not shutil.which("cvise"):
        sys.exit("cvise is not installed")
    faulty, healthy = bench.standin("unary_abort"), bench.standin()
    ours = {
        start: bench.mpsrepro("reduce", SCRIPT, "--torch", faulty, start=start, store=start)
        for start in STARTS
    }
    allowed = ALLOWANCE * ours["fork"].seconds
    theirs = _cvise(bench, faulty, healthy, allowed)
    for start, cost in ours.items():
        sizes = _size(cost.stdout, cost.seconds), _size(theirs, allowed)
        ratio = len(cost.stdout) / len(theirs)
        yield Row(f"reducing 150 lines, {start}", *sizes, f"{ratio:.2f}x the bytes", "shorter", ratio < 1)


def _cvise(bench, faulty, healthy, seconds):
    script = bench.write(SCRIPT.name, SCRIPT.read_text())
    test = bench.write(
        "test.sh", TEST.format(faulty=shlex.quote(str(faulty)), healthy=shlex.quote(str(healthy)))
    )
    test.chmod(0o755)
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = ["cvise", "--not-c", test, script.name]
    with subprocess.Popen(command, cwd=bench.folder, start_new_session=True, **quiet) as cvise:
        try:
            if cvise.wait(seconds):
                sys.exit(f"cvise ended with status {cvise.returncode}")
        except subprocess.TimeoutExpired:
            os.killpg(cvise.pid, signal.SIGKILL)
    return script.read_text()


def _size(script, seconds):
    return f"{len(script.splitlines())} lines in {seconds:.0f} s"
