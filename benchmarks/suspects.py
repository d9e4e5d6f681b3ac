"""How long ranking takes, for a release's worth of commits and for ten times that.

python -m benchmarks.suspects
"""

import os
import random
import tempfile
import time
from pathlib import Path
from unittest import mock

from tests.support.commit_stage import follow, suspects
from tests.support.pytorch_repo import BUG, MPS, TREE, UNARY, History, function

FOLDERS = (f"{MPS}/operations", "aten/src/ATen/native", "aten/src/ATen/native/cuda", "torch/csrc", "test/cpp")
FILES, FUNCTIONS_IN_A_FILE = 1000, 20


def timings(sizes: tuple[int, ...] = (5_000, 50_000)) -> dict[str, float]:
    """Seconds by case. From a URL, they include the fetch."""
    seconds = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, MPSREPRO_HOME=folder):
            history, guilty = _generate(Path(folder) / "repo", size)
            for kind, repo in (("a clone", history.path), ("a URL", history.url)):
                start = time.perf_counter()
                answer = follow(repo, history.first, history.tips["main"])
                seconds[f"rank {size:,} commits from {kind}"] = time.perf_counter() - start
                assert suspects(answer)[:1] == [guilty], answer.notes
    return seconds


def _generate(path: Path, size: int) -> tuple[History, str]:
    chance = random.Random(0)
    files = {
        f"{FOLDERS[number % len(FOLDERS)]}/Part{number}.cpp": "".join(
            function(f"void part{number}_step{step}(Tensor& self)", "check(self);", "compute(self);")
            for step in range(FUNCTIONS_IN_A_FILE)
        )
        for number in range(FILES)
    }
    paths = list(files)
    with History(path, TREE | files) as history:
        for number in range(size - 1):
            if number == size // 2:
                guilty = history.edit("[MPS] Skip a copy", UNARY, "unary_op", BUG)
            step = f"_step{chance.randrange(FUNCTIONS_IN_A_FILE)}("
            history.edit(f"Tune part {number}", chance.choice(paths), step, f"tune({number});")
    return history, guilty


if __name__ == "__main__":
    for case, taken in timings().items():
        print(f"{case}: {taken:.1f} s")
