"""Reduce a 150-line training script with mpsrepro, and with C-Vise given twenty times as long.

    python benchmarks/reduce_beside_cvise.py

It needs `cvise` on the PATH (Debian: `apt install cvise`). The device is the test suite's stand-in, with the
fault `unary_abort`. C-Vise's test is the same abort under plain `python`, and a pass on the healthy stand-in.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SCRIPT = ROOT / "tests" / "reduce" / "training.py"
ALLOWANCE = 20
TEST = """#!/bin/sh
{faulty} training.py 2>&1 | grep -q 'Incompatible element type for parameter' && {healthy} training.py
"""


def standin(folder, *faults):
    command = [sys.executable, ROOT / "tests" / "standin_mps" / "standin.py", "env", folder, *faults]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def with_mpsrepro(folder, faulty, start):
    command = [sys.executable, "-m", "mpsrepro", "reduce", SCRIPT, "--torch", faulty, "--fresh"]
    variables = os.environ | {"MPSREPRO_HOME": str(folder / "store"), "MPSREPRO_START": start}
    began = time.monotonic()
    script = subprocess.run(command, env=variables, check=True, capture_output=True, text=True).stdout
    return script, time.monotonic() - began


def with_cvise(folder, faulty, healthy, seconds):
    script, test = Path(shutil.copy(SCRIPT, folder)), folder / "test.sh"
    test.write_text(TEST.format(faulty=shlex.quote(faulty), healthy=shlex.quote(healthy)))
    test.chmod(0o755)
    command = ["cvise", "--not-c", test, script.name]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    began = time.monotonic()
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **quiet) as cvise:
        try:
            if cvise.wait(seconds):
                sys.exit(f"cvise ended with status {cvise.returncode}")
        except subprocess.TimeoutExpired:
            os.killpg(cvise.pid, signal.SIGKILL)
    return script.read_text(), time.monotonic() - began


def show(name, script, seconds):
    print(f"{name:16} {seconds:6.0f} s {len(script.splitlines()):5} lines {len(script):6} bytes", flush=True)


def main():
    if not shutil.which("cvise"):
        sys.exit("cvise is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        faulty, healthy = standin(folder / "faulty", "unary_abort"), standin(folder / "healthy")
        ours = {start: with_mpsrepro(folder, faulty, start) for start in ("fork", "spawn")}
        for start, result in ours.items():
            show(f"mpsrepro, {start}", *result)
        show("cvise", *with_cvise(folder, faulty, healthy, ALLOWANCE * ours["fork"][1]))


if __name__ == "__main__":
    main()
