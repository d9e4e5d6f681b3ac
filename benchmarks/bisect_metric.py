"""How often `bisect --metric time` finds a 60% slowdown on this machine, and blames one of equal wheels.

python -m benchmarks.bisect_metric [SEARCHES]
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.standin_mps.standin import make_wheel
from tests.support.commands import CommandLine

WORK = """
import torch
x = torch.ones(64, 64)
for _ in range(8000 if torch.__version__ >= {slow_from!r} else 5000):
    x @ x
"""


def search(cli: CommandLine, wheels: Path, slow_from: str) -> str | None:
    """The wheel that is blamed."""
    flags = ["--wheels", wheels, "--metric=time", "--stop-at=release", "--env=OMP_NUM_THREADS=1", "--fresh"]
    answer = cli("bisect", "-c", WORK.format(slow_from=slow_from), *flags, "--json").json
    blamed = answer["after"] and answer["after"]["version"]
    runs = sum(trial["runs"] for trial in answer["trials"])
    print(f"{answer['status']} {blamed}, {runs} runs, load {os.getloadavg()[0]:.0f}", flush=True)
    return blamed if answer["status"] == "found" else None


def main(searches: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wheels = folder / "wheels"
        wheels.mkdir()
        for patch in range(3):
            make_wheel(wheels, f"2.9.{patch}", str(patch) * 40, [])
        cli = CommandLine(folder, folder / "home")
        found = sum(search(cli, wheels, slow_from="2.9.2") == "2.9.2" for _ in range(searches))
        blamed = sum(search(cli, wheels, slow_from="3") is not None for _ in range(searches))
    print(f"slowdown found: {found} of {searches}; equal wheels blamed: {blamed} of {searches}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
