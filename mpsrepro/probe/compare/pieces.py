"""Cut a large call into pieces: smaller calls of the same op, each of which gives a part of its results.

Comparing all pieces needs no whole copy of the call. Comparing a few is a cheap sample of it.
"""

from __future__ import annotations

import itertools
import math
import random
import re
from typing import Any, NamedTuple, Sequence

import torch

from ..calls import is_plain, leaves, tensors_in
from .call import Call

ELEMENTS = 1 << 20
SAMPLE_ELEMENTS = 1 << 17
"""About so many are in a piece's largest tensor."""
LEAST_ELEMENTS = 1 << 22
"""A call with fewer is compared in one piece."""

_MOST_LAYOUTS = 4
_ON_LISTS = re.compile(r"_foreach_|_fused_(adam|sgd|adagrad)")
_REDUCES_EACH = ("_foreach_norm", "_foreach_max", "_foreach_powsum")
_DRAWS_EACH = re.compile(r"uniform|normal|bernoulli|exponential|randn?_like|native_dropout")
_ALONG_DIMENSIONS = re.compile(
    r"_(log_|safe_)?softmax(_backward_data)?|cumsum|cumprod|sort|sum|mean|amax|amin|var|std|linalg_vector_norm"
)
_ATTENTION = re.compile(r"_scaled_dot_product_(flash|efficient|cudnn)_attention.*|.*attention_math_for_mps")
# The names of the left factor, the right one and the addend, and the right one's dimension of columns.
_PRODUCTS = {
    "mm": ("self", "mat2", None, -1),
    "addmm": ("mat1", "mat2", "self", -1),
    "bmm": ("self", "mat2", None, -1),
    "baddbmm": ("batch1", "batch2", "self", -1),
    "linear": ("input", "weight", "bias", -2),
}


class _Cut(NamedTuple):
    """A direction in which a call's work is independent. Dimensions count from the end, to broadcast."""

    length: int
    inputs: dict[str, int]
    result: int


class _Range(NamedTuple):
    cut: _Cut
    start: int
    size: int

    def of(self, tensor: torch.Tensor, dim: int | None) -> torch.Tensor:
        is_cut = self.size < self.cut.length and _spans(tensor, dim, self.cut.length)
        return tensor.narrow(dim, self.start, self.size) if is_cut else tensor


class Piece(NamedTuple):
    call: Call
    """The whole call. For an op on lists, the call on one entry of each."""
    ranges: Sequence[_Range] = ()
    entry: int = 0
    entries: int = 1

    def of_input(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        for each in self.ranges:
            tensor = each.of(tensor, each.cut.inputs.get(name))
        return tensor

    def of_result(self, result: Any) -> Any:
        for each in self.ranges if isinstance(result, torch.Tensor) else ():
            result = each.of(result, each.cut.result)
        return result

    def own(self, results: list[Any]) -> list[Any]:
        """Those of the whole call's results that this piece has a part of."""
        return results[self.entry :: self.entries]

    def fits(self, results: list[Any]) -> bool:
        """Whether the results can be cut as the inputs were. If not, they have a wrong shape."""
        first = next(iter(tensors_in(self.own(results))), None)
        is_cut = (first is not None and _spans(first, r.cut.result, r.cut.length) for r in self.ranges)
        return not len(results) % self.entries and all(is_cut)

    def corner(self, dims: int) -> list[int]:
        """Where the piece begins in a result of so many dimensions."""
        starts = {each.cut.result: each.start for each in self.ranges}
        return [starts.get(dim, 0) for dim in range(-dims, 0)]


def all_pieces(call: Call, results: list[Any]) -> list[Piece]:
    """Just one, unless the call is large and can be cut. Draws are judged best all together."""
    whole = [Piece(call)]
    size = sum(tensor.numel() for tensor in (*call.tensors, *tensors_in(results)))
    if size <= LEAST_ELEMENTS or call.schema.outs or _DRAWS_EACH.fullmatch(call.schema.name):
        return whole
    entries = [_entry(call, index) for index in range(_count_entries(call))] or whole
    pieces = [
        entry._replace(ranges=ranges)
        for entry in entries
        for ranges in itertools.product(*_ranges(entry.call, ELEMENTS, is_sample=False))
    ]
    return pieces if len(pieces) > 1 and all(piece.fits(results) for piece in pieces) else whole


def some_pieces(call: Call, lot: random.Random, *, with_ends: bool) -> list[Piece]:
    """A piece by lot, and `with_ends` also the first and the last. None if the call cannot be cut."""
    if not _can_be_sampled(call):
        return []
    picks = [lot.random(), *([0.0, 1.0] if with_ends else [])]
    count = _count_entries(call)
    chosen = [(_at(range(count), pick) if count else 0, pick) for pick in picks]
    chosen += [(index, lot.random()) for index in _of_other_layouts(call)] if count else []
    pieces = {}
    for index, pick in chosen:
        entry = _entry(call, index) if count else Piece(call)
        choices = _ranges(entry.call, SAMPLE_ELEMENTS, is_sample=True)
        ranges = [_at(each, pick if pick in (0, 1) else lot.random()) for each in choices]
        if count or any(len(each) > 1 for each in choices):
            pieces[(index, *(each.start for each in ranges))] = entry._replace(ranges=ranges)
    return [pieces[place] for place in sorted(pieces)]


def piece_with(call: Call, result: int, index: Sequence[int]) -> Piece | None:
    """The piece of a sample that has this element of a result. None if the call cannot be cut."""
    if not _can_be_sampled(call):
        return None
    count = _count_entries(call)
    entry = _entry(call, result % count) if count else Piece(call)
    choices = _ranges(entry.call, SAMPLE_ELEMENTS, is_sample=True)
    at = dict(enumerate(index, -len(index)))
    ranges = [
        next(each for each in reversed(along) if each.start <= at.get(each.cut.result, 0))
        for along in choices
    ]
    return entry._replace(ranges=ranges) if count or any(len(along) > 1 for along in choices) else None


def _can_be_sampled(call: Call) -> bool:
    return not call.schema.outs and all(map(is_plain, call.tensors))


def _at(items: Sequence[Any], share: float) -> Any:
    return items[min(int(share * len(items)), len(items) - 1)]


def _spans(tensor: torch.Tensor, dim: int | None, length: int) -> bool:
    return dim is not None and tensor.dim() >= -dim and tensor.shape[dim] == length


def _count_entries(call: Call) -> int:
    """Of each list, for an op that treats the entries of its lists one by one. Else 0."""
    return len(call.args[0]) if _ON_LISTS.match(call.schema.name) else 0


def _entry(call: Call, index: int) -> Piece:
    def pick(name: str, value: Any) -> Any:
        return value[index : index + 1] if isinstance(value, (list, tuple)) or name == "scalars" else value

    args = list(map(pick, call.schema.parameters, call.args))
    one = Call(call.op, args, {name: pick(name, value) for name, value in call.kwargs.items()})
    return Piece(one, (), index, _count_entries(call))


def _of_other_layouts(call: Call) -> list[int]:
    """An entry for each of a few ways of not being contiguous. One such parameter among hundreds is usual."""
    lists = [tensors_in(value) for value in call.args if isinstance(value, (list, tuple))]
    found = {
        (number, tensor.dim()): index
        for number, tensors in enumerate(lists)
        for index, tensor in enumerate(tensors)
        if not tensor.is_contiguous()
    }
    return sorted(set(found.values()))[:_MOST_LAYOUTS]


def _ranges(call: Call, elements: int, *, is_sample: bool) -> list[list[_Range]]:
    """For each cut, the ranges that give pieces of so many elements."""
    cuts, result = _cuts(call, is_sample)
    sizes = {name: value[0].numel() for name in call.named if (value := tensors_in(call.named[name]))}
    found = []
    for cut in cuts:
        names = [
            name
            for name in sizes.keys() & cut.inputs.keys()
            if _spans(leaves(call.named[name])[0], cut.inputs[name], cut.length)
        ]
        length = max(cut.length, 1)
        step = max(1, min(length, length * elements // max(1, result, *map(sizes.__getitem__, names))))
        found.append([_Range(cut, start, min(step, cut.length - start)) for start in range(0, length, step)])
        sizes.update({name: sizes[name] * step // length for name in names})
        result = result * step // length
    return found


def _cuts(call: Call, is_sample: bool) -> tuple[list[_Cut], int]:
    """The most compact first. And the elements of what the call makes, where that may exceed its inputs."""
    name, named = call.schema.name, call.named
    if name in _PRODUCTS:
        return _cuts_of_product(call, is_sample)
    if _ATTENTION.fullmatch(name) and named["query"].dim() == named["key"].dim() == 4:
        query, key = named["query"], named["key"]
        dims = [dim for dim in (-4, -3) if query.shape[dim] == key.shape[dim]]
        return _across(call, query.shape, dims), query.shape[:-1].numel() * key.shape[-2]
    if name == "convolution":
        source = named["input"]
        return [_Cut(len(source), {"input": -source.dim()}, -source.dim())], 0
    if name == "nll_loss_backward" and named["self"].dim() == 2:
        return [_Cut(len(named["self"]), {"self": -2, "target": -1, "grad_output": -1}, -2)], 0
    if name == "embedding" and is_sample and named["weight"].dim() == 2:  # any row may be looked up
        width = named["weight"].shape[-1]
        return [_Cut(width, {"weight": -1}, -1)], named["indices"].numel() * width
    if name == "embedding_dense_backward" and is_sample and named["grad_output"].dim():
        width = named["grad_output"].shape[-1]
        return [_Cut(width, {"grad_output": -1}, -1)], named["num_weights"] * width
    tensors = [value for value in call.tensors if value is not named.get("scalars")]
    if not tensors:
        return [], 0
    largest = max(tensors, key=torch.Tensor.numel)
    # Ranges of the dimension with the largest stride are compact stretches of storage.
    dims = sorted(range(-largest.dim(), 0), key=lambda dim: -largest.stride(dim))
    if _ON_LISTS.match(name):
        return _across(call, largest.shape, [] if name in _REDUCES_EACH else dims), 0
    if call.schema.is_pointwise or _DRAWS_EACH.fullmatch(name) or name == "native_dropout_backward":
        shape = _broadcast(tensors)
        return _across(call, shape, [*range(-len(shape), -largest.dim()), *dims]), math.prod(shape)
    if name == "native_layer_norm":
        return _across(call, largest.shape, [d for d in dims if -d > len(named["normalized_shape"])]), 0
    if dims and _ALONG_DIMENSIONS.fullmatch(name) and named.get("dim") not in (None, []):
        worked = [dim % largest.dim() - largest.dim() for dim in leaves(named["dim"])]
        dropped = worked if named.get("keepdim") is False else []
        cuts = _across(call, largest.shape, [dim for dim in dims if dim not in worked])
        return [cut._replace(result=cut.result + sum(d > cut.result for d in dropped)) for cut in cuts], 0
    return [], 0


def _broadcast(tensors: list[torch.Tensor]) -> list[int]:
    """`torch.broadcast_shapes` imports SymPy, which takes a second."""
    lengths = itertools.zip_longest(*(tensor.shape[::-1] for tensor in tensors), fillvalue=1)
    return [max(each) if all(each) else 0 for each in lengths][::-1]


def _across(call: Call, shape: Sequence[int], dims: list[int]) -> list[_Cut]:
    """Cuts through all of the call's tensors alike."""
    return [_Cut(shape[dim], dict.fromkeys(call.named, dim), dim) for dim in dims]


def _cuts_of_product(call: Call, is_sample: bool) -> tuple[list[_Cut], int]:
    left, right, addend, across = _PRODUCTS[call.schema.name]
    a, b = call.named[left], call.named[right]
    if b.dim() < 2 or not a.dim():
        return [], 0

    def cut(length: int, dim: int, **inputs: int) -> _Cut:
        return _Cut(length, {**inputs, addend or "": dim}, dim)

    batches = [cut(len(b), -3, **{left: -3, right: -3})] if b.dim() == 3 else []
    rows = [cut(a.shape[dim], dim, **{left: dim}) for dim in range(-a.dim() + len(batches), -1)]
    # Else each piece would read all of the right factor's storage again.
    is_compact = b.stride(across) >= b.stride(-3 - across)
    columns = [cut(b.shape[across], -1, **{right: across})] if is_compact or is_sample else []
    size = a.shape[:-1].numel() * b.shape[across]
    return [*batches, *(columns + rows if is_compact and b.numel() > size else rows + columns)], size
