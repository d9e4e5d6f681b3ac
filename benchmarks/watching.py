"""What watching costs."""

import json
import statistics

from benchmarks.harness import at_most, scaling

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


def ten_times(bench):
    costs = [bench.mpsrepro("run", "-c", MANY_OPS.format(steps=n), poll="own") for n in (10_000, 100_000)]
    yield from scaling("ops", *costs)
