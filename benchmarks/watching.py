"""What watching costs."""

import json
import statistics
import sys
from pathlib import Path

from benchmarks.harness import at_most, medians, scaling

GENERATE = """
import resource, time, torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
prompt = torch.tensor([[464, 2068, 7586, 21831]])
began = time.perf_counter()
model.generate(prompt, min_new_tokens=20, max_new_tokens=20, do_sample=False, pad_token_id=50256)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
MANY_OPS = "import torch\nx = torch.ones(8)\nfor step in range({steps}):\n    x = (x + step).sin()\n"
LARGE_PRODUCT = """
import torch
torch.mm(torch.zeros(2**14, 1, device="mps"), torch.ones(1, 2**13, device="mps"))
"""
TRAINING = Path(__file__).with_name("long_training.py")


def distilgpt2(bench):
    script = bench.write("generate.py", GENERATE)
    bench.python(script)  # fetches the model

    def measure(flag):
        done = bench.mpsrepro("run", script, flag, "--trust", "--env", "HF_HUB_OFFLINE=1", "--json")
        return map(float, json.loads(done.stdout)["results"][0]["stdout"].split())

    rounds = [(*measure("--watch-once"), *measure("--no-watch")) for _ in range(7)]
    seconds, memory, plain_seconds, plain_memory = map(statistics.median, zip(*rounds, strict=True))
    yield at_most("watching distilgpt2: time", seconds, plain_seconds, 4)
    yield at_most("watching distilgpt2: memory", memory / 1024, plain_memory / 1024, 1.5, "MiB")


def small_training(bench):
    yield from _training(bench, "a small transformer", bench.standin(), "mps float32 40 small", 2.5)


def gpu_training(bench):
    """Only where the installed torch has CUDA."""
    if bench.has_cuda():
        yield from _training(
            bench, "a large transformer on CUDA", sys.executable, "cuda bfloat16 100", 5, "--trust"
        )


def _training(bench, name, python, arguments, goal, *options):
    script, words = bench.write("train.py", TRAINING.read_text()), arguments.split()

    def measure():
        watched = bench.mpsrepro(
            "run", script, "--watch-once", *options, "--torch", python, "--json", "--", *words
        )
        plain = bench.run(python, script, *words)
        loops = (json.loads(watched.stdout)["results"][0]["stdout"], plain.stdout)
        return watched.seconds, plain.seconds, *(float(text.split()[1]) for text in loops)

    rounds = [measure() for _ in range(3)]
    watched, plain, watched_loop, plain_loop = map(statistics.median, zip(*rounds, strict=True))
    yield at_most(f"training {name}", watched, plain, goal)
    yield at_most(f"training {name}: the loop alone", watched_loop, plain_loop, goal)


def large_wrong_result(bench):
    script = bench.write("product.py", LARGE_PRODUCT)

    def command(python, status):
        return lambda: bench.mpsrepro("run", script, "--torch", python, status=status)

    wrong, right = medians(command(bench.standin("large_product"), 1), command(bench.standin(), 0), rounds=3)
    yield at_most("2^27 wrong elements, beside right ones", wrong, right, 2)


def ten_times(bench):
    costs = [bench.mpsrepro("run", "-c", MANY_OPS.format(steps=n), poll="own") for n in (10_000, 100_000)]
    yield from scaling("ops", *costs)
