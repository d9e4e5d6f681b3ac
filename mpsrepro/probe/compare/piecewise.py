"""Read a call's pieces to the host, and make one judgement of their comparisons."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable, Iterator

import torch

from ..calls import storage_key
from ..protocol.events import FindingData
from .call import Call
from .dropout import Dropped
from .finding import SAMPLES, summarise_values
from .memory import Inputs, gathered, on_host, read_window, span
from .pieces import Piece
from .reference import host_call
from .results import Comparison, Judgement, NotCompared
from .tolerance import Override, all_finite

_MOST_BYTES = 2 << 30


def refuse_beyond_limit(size: int) -> None:
    if size > _MOST_BYTES:
        raise NotCompared(f"works on more than {_MOST_BYTES >> 30} GiB at once")


class PieceReader:
    """Reads pieces flat, with whatever lies between their elements.

    Where all pieces are compared, a tensor whose pieces are scattered is therefore read only once, and kept.
    """

    def __init__(self, call: Call, inputs: Inputs) -> None:
        self._call, self._inputs = call, inputs
        self._whole: dict[int, torch.Tensor] = {}
        self._early: list[Call] = []
        self._is_sample = False

    def read_before_it_runs(self, pieces: list[Piece]) -> None:
        """For a sample, whose inputs hold none of the call's tensors."""
        self._is_sample = True
        self._early = list(map(self._host_call, pieces))

    def comparisons(
        self, pieces: list[Piece], results: list[Any], override: Override
    ) -> Iterator[tuple[Piece, Comparison]]:
        state = self._inputs.random_state
        dropped = None if state is None else Dropped(self._call, state)
        for piece, host in zip(pieces, self._early or map(self._host_call, pieces)):
            got = [self._read_result(piece, result) for result in piece.own(results)]
            if dropped is not None:
                again = None if dropped.again is None else self._read_result(piece, dropped.again)
                if again is not None and not torch.equal(again.nan_to_num(), got[0].nan_to_num()):
                    raise NotCompared("has dropout built in, whose draws could not be repeated")
                host = dropped.told_to(host, [self._read_result(piece, each) for each in dropped.probes])
            yield piece, Comparison(piece.call, host, got, override)

    def _host_call(self, piece: Piece) -> Call:
        written = set(map(storage_key, piece.call.written))
        if piece.entries > 1:
            self._whole = {}

        def twin(name: str, tensor: Any) -> Any:
            if not isinstance(tensor, torch.Tensor):
                return tensor
            held = self._inputs.twins.get(id(tensor))
            if held is not None:
                return piece.of_input(name, held)
            if storage_key(tensor) in written or not tensor.dim():  # `on_host` would not copy a CPU tensor
                part = piece.of_input(name, tensor)
                return read_window([part], margin=0).view(part)
            return self._read(tensor, functools.partial(piece.of_input, name))

        return host_call(piece.call.map(twin), lambda tensor: tensor)

    def _read_result(self, piece: Piece, result: Any) -> Any:
        if not isinstance(result, torch.Tensor):
            return result
        return self._read(result, piece.of_result) if piece.ranges else on_host(result)

    def _read(self, tensor: torch.Tensor, cut: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """What `cut` takes of a tensor, on the host."""
        if id(tensor) not in self._whole:
            part = cut(tensor)
            (start, end), (first, last) = span(tensor), span(part)
            if 2 * (last - first) <= end - start:
                return on_host(part)
            refuse_beyond_limit(end - start)
            if self._is_sample:
                return gathered(part)
            self._whole[id(tensor)] = on_host(tensor)
        return cut(self._whole[id(tensor)])


def judge_together(comparisons: Iterable[tuple[Piece, Comparison]], *, is_sample: bool) -> Judgement:
    """The first result that is wrong, with its wrong elements in all pieces."""
    merged: FindingData | None = None
    together = Judgement(is_finite=True)
    totals: dict[int, int] = {}
    for piece, comparison in comparisons:
        if merged is not None and (merged["result"] or 0) % piece.entries != piece.entry:
            together = together._replace(is_finite=False)  # the other entries are not read
            break
        # Once an element is sure to be wrong, the others need only be counted.
        judged = comparison.judge(merged and (merged["result"] or 0) // piece.entries)
        # Counting does not tell, and the watcher would then read the whole result again to find out.
        is_finite = together.is_finite and (
            judged.is_finite or all(all_finite(got) for got in comparison.got if got is not None)
        )
        first_non_finite = together if together.makes_non_finite else judged
        together = first_non_finite._replace(excuse=together.excuse or judged.excuse, is_finite=is_finite)
        for index, got in enumerate(comparison.got):
            number = index * piece.entries + piece.entry
            totals[number] = totals.get(number, 0) + (0 if got is None else got.numel())
        if judged.finding is None:
            continue
        found = _in_whole_call(judged.finding, piece)
        if found["kind"] != "values":
            return judged._replace(finding=found)
        merged = found if merged is None else _merge(merged, found)
    if merged is not None:
        merged["total"] = totals[merged["result"] or 0]
        merged["summary"] = summarise_values(merged) + (
            ", in the part that was compared" if is_sample else ""
        )
    return together._replace(finding=merged)


def _in_whole_call(found: FindingData, piece: Piece) -> FindingData:
    if piece.entries > 1:
        found["result"] = (found["result"] or 0) * piece.entries + piece.entry
    if "region" in found:
        corner = piece.corner(len(found["region"]))
        found["region"] = [(low + at, high + at) for (low, high), at in zip(found["region"], corner)]
        for sample in found["samples"]:
            sample["index"] = [index + at for index, at in zip(sample["index"], corner)]
    return found


def _merge(merged: FindingData, found: FindingData) -> FindingData:
    return {
        **merged,
        "count": merged["count"] + found["count"],
        "non_finite": merged["non_finite"] + found["non_finite"],
        "samples": (merged["samples"] + found["samples"])[:SAMPLES],
        "region": [(min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(merged["region"], found["region"])],
        "misplaced": merged["misplaced"] and found["misplaced"],
    }
