"""Run OpInfo's samples on the CPU, and send the aten calls that they reach, as samples for a sweep.

The payload has `names` (none for all of OpInfo), `share` (this trial's number, and how many there are),
`after` (the entry that killed the last process), `read` (of each entry's samples) and `kept` (for each op).
"""

from __future__ import annotations

import contextlib
import difflib
import functools
import warnings
from typing import Any, Hashable

import torch

from ..calls import Description
from ..compare.call import Call
from ..context import Context
from ..protocol.axes import DTYPES
from ..watch.install import can_watch


def main(context: Context) -> None:
    from ..sweep import opinfo

    if not can_watch():
        context.channel.give_up("too-old", f"torch {torch.__version__} is too old to be swept; 2.0 is not")
    entries, payload = opinfo.load_entries(), context.payload
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    context.channel.send("dtypes", names=[name for name in DTYPES if _has_dtype(context.device, name)])
    work = [item for name in payload["names"] for item in _entries_for(context, entries, name)]
    if not payload["names"]:
        work = [(entry, None) for entry in entries]
    share, shares = payload["share"]
    for index in range(share, len(work), shares):
        if index > payload["after"]:
            entry, asked = work[index]
            context.channel.hold("sampling", "sampling", index=index, entry=entry.name)
            _send_samples(context, entry, asked)
    context.channel.release("sampling")


def _has_dtype(device: str, name: str) -> bool:
    try:
        torch.ones(1, dtype=getattr(torch, name)).to(device).cpu()
    except (RuntimeError, TypeError):
        return False
    return True


def _entries_for(context: Context, entries: list[Any], name: str) -> list[tuple[Any, str | None]]:
    from ..sweep.opinfo import bare_name, names_of

    named = [entry for entry in entries if bare_name(name) in names_of(entry)]
    if not named and not hasattr(torch.ops.aten, name):
        known = sorted({entry.name.replace("nn.functional.", "") for entry in entries})
        context.channel.send("no-such-op", name=name, close=difflib.get_close_matches(name, known))
    elif not named:
        context.channel.send("no-entry", name=name)
    return [(entry, name) for entry in named]


def _send_samples(context: Context, entry: Any, asked: str | None) -> None:
    from ..sweep import opinfo, samples

    found: dict[str, dict[Hashable, tuple[Any, Description]]] = {}

    def take(call: Call) -> None:
        kinds, kind = found.setdefault(call.schema.name, {}), samples.kind_of_sample(call)
        if kind not in kinds or samples.richness(call) > kinds[kind][0]:
            kinds[kind] = samples.richness(call), samples.pack(call)

    recorder = samples.Recorder(context, take)
    # An entry may need SciPy or CUDA. The controller lists those that gave nothing.
    with contextlib.suppress(Exception):
        for sample in opinfo.samples_of(entry, context.payload["read"]):
            with contextlib.suppress(Exception):
                recorder.record_calls(
                    functools.partial(entry.op, sample.input, *sample.args, **sample.kwargs)
                )
    own = [op for op in found if opinfo.bare_name(op) in opinfo.names_of(entry)]
    for op in own if asked and own else found:
        best = sorted(found[op].values(), key=lambda ranked: ranked[0], reverse=True)
        chosen = _spread([sample for _, sample in best], context.payload["kept"])
        context.channel.send("samples", op=op, is_own=op in own, asked=asked, samples=chosen)
    context.channel.send("sampled", entry=entry.name, gave_any=bool(found))


def _spread(ranked: list[Description], most: int) -> list[Description]:
    """The best, and the rest from all over: neighbours are alike."""
    return ranked if len(ranked) <= most else [ranked[len(ranked) * n // most] for n in range(most)]
