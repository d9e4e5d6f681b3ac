"""Run OpInfo's samples on the CPU, and send the aten calls that they reach, as samples for a sweep."""

from __future__ import annotations

import contextlib
import difflib
import functools
import warnings
from typing import Any, Hashable

import torch

from ..context import Context
from ..protocol.axes import DTYPES
from ..protocol.calls import CallSample
from ..protocol.tasks import CollectSamples, EntrySampled, OpSamples, SamplingBegan
from ..sweep import opinfo
from ..watch.install import can_watch
from .batch import Worklist


def collect_samples(context: Context, task: CollectSamples) -> None:
    if not can_watch():
        context.channel.give_up("too-old", f"torch {torch.__version__} is too old to be swept; 2.0 is not")
    entries = opinfo.load_entries()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    named = {
        name: [entry for entry in entries if opinfo.bare_name(name) in opinfo.names_of(entry)]
        for name in task.names
    }
    context.channel.send(_beginning(context.device, entries, [name for name in named if not named[name]]))
    work = [entry for found in named.values() for entry in found] if task.names else entries
    worklist = Worklist(context.channel)
    for entry in worklist.each(work[task.start :: task.step]):
        worklist.doing("reference", entry.name)
        context.channel.send(EntrySampled(worklist.index, entry.name, _samples_of(context, task, entry)))


def _beginning(device: str, entries: list[Any], without_entry: list[str]) -> SamplingBegan:
    known = sorted({entry.name.replace("nn.functional.", "") for entry in entries})
    unknown = [name for name in without_entry if not hasattr(torch.ops.aten, name)]
    return SamplingBegan(
        dtypes=[name for name in DTYPES if _has_dtype(device, name)],
        without_entry=[name for name in without_entry if name not in unknown],
        unknown={name: difflib.get_close_matches(name, known) for name in unknown},
    )


def _has_dtype(device: str, name: str) -> bool:
    try:
        torch.ones(1, dtype=getattr(torch, name)).to(device).cpu()
    except (RuntimeError, TypeError):
        return False
    return True


def _samples_of(context: Context, task: CollectSamples, entry: Any) -> list[OpSamples]:
    from ..sweep import samples  # needs a torch that can be watched

    found: dict[str, dict[Hashable, tuple[Any, CallSample]]] = {}

    def take(op: str, call: Any) -> None:
        kinds, kind = found.setdefault(op, {}), samples.kind_of_sample(call)
        if kind not in kinds or samples.richness(call) > kinds[kind][0]:
            kinds[kind] = samples.richness(call), samples.pack(call)

    recorder = samples.Recorder(context, take)
    # An entry may need SciPy or CUDA, and a sample may be invalid. Entries that give nothing are listed.
    with contextlib.suppress(Exception):
        for sample in opinfo.samples_of(entry, task.read):
            with contextlib.suppress(Exception):
                recorder.record_calls(
                    functools.partial(entry.op, sample.input, *sample.args, **sample.kwargs)
                )
    own = [op for op in found if opinfo.bare_name(op) in opinfo.names_of(entry)]
    return [
        OpSamples(op=op, is_own=op in own, samples=_spread(list(found[op].values()), task.kept))
        for op in (own if task.names and own else found)
    ]


def _spread(scored: list[tuple[Any, CallSample]], most: int) -> list[CallSample]:
    """The best, and the rest from all over: neighbours are alike."""
    ranked = [sample for _, sample in sorted(scored, key=lambda each: each[0], reverse=True)]
    return ranked if len(ranked) <= most else [ranked[len(ranked) * n // most] for n in range(most)]
