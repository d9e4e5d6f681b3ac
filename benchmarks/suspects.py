"""Ranking a release's worth of commits, and ten times that. From a URL, the fetch is included."""

import random

from benchmarks.harness import Row, scaling
from tests.support.commands import ROOT
from tests.support.pytorch_repo import BUG, MPS, TREE, UNARY, History, function

FOLDERS = (f"{MPS}/operations", "aten/src/ATen/native", "aten/src/ATen/native/cuda", "torch/csrc", "test/cpp")
FILES, FUNCTIONS_IN_A_FILE = 1000, 20
USUAL, MOST_SECONDS = 5_000, 10
RANK = """
import sys
from tests.support.commit_stage import follow, suspects
print(suspects(follow(*sys.argv[1:]))[0])
"""


def ten_times(bench):
    histories = [_generate(bench.folder / str(size), size) for size in (USUAL, 10 * USUAL)]
    from_clones = [_rank(bench, history.path, history, guilty) for history, guilty in histories]
    from_url = _rank(bench, histories[0][0].url, *histories[0])
    for source, cost in (("a clone", from_clones[0]), ("a URL", from_url)):
        work, taken = f"ranking {USUAL:,} commits from {source}", f"{cost.seconds:.2g} s"
        yield Row(work, taken, "", "", f"{MOST_SECONDS} s", cost.seconds <= MOST_SECONDS)
    yield from scaling("commits", *from_clones)


def _rank(bench, repo, history, guilty):
    ends = history.first, history.tips["main"]
    cost = bench.python("-c", RANK, repo, *ends, variables={"PYTHONPATH": ROOT}, poll="own")
    assert cost.stdout.split()[-1] == guilty
    return cost


def _generate(path, size):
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
