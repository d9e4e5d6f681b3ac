"""Which calls to compare, so that a snippet is checked in full and a long program stays usable.

A call's *kind* is its op, dtypes, layouts and arguments, with each size rounded to a class. A new kind is
compared at once, and a known one less and less often. No clock is involved, so the same program is sampled
in the same way each time. docs/watching.md has the rules in full.
"""

from __future__ import annotations

import math
import random
from typing import Any, Hashable, Literal, NamedTuple

import torch

from ..calls import describe_call, is_plain, with_constants_of
from ..compare.call import Call
from ..compare.memory import HELD_BYTES, MARGIN
from .finiteness import may_make_non_finite
from .record import Described
from .saving import INDEX_DTYPES
from .slowness import makes_host_wait

FIRST_CALLS = 1000
"""So many are all compared. In a snippet, it is `SNIPPET_CALLS` of each op: a fault may be intermittent."""
SNIPPET_CALLS, SNIPPET_KINDS, SNIPPET_OPS = 2000, 50, 12
ALLOWANCE_BYTES = 256 << 20
"""Of inputs, for all repeats that are compared because they come early or in a snippet."""
WHOLE_CALLS = 200
"""Among so many first calls, each of a new shape is compared as a whole, however large."""
ROUTINE_CALLS = 500
LARGE_BYTES = 2 << 20
THOROUGH_KINDS = 8
"""The first call of so many shapes of each op gets the checks that take many further calls.

In a long program a large one is the last, since further draws of that size take seconds.
"""

_GAP_OF_A_KIND, _GAP_OF_AN_OP, _LARGEST_GAP = 16, 8, 5000
_SMALL_INTEGER = 16
_MOST_KINDS, _MOST_LEAVES = 20_000, 100_000

Extent = Literal["nothing", "piece", "pieces", "whole"]


class Schedule:
    """Due at first, and then after a quarter as many calls again. So it meets any fault of the last fifth."""

    __slots__ = ("_due", "_least_gap", "calls")

    def __init__(self, least_gap: int) -> None:
        self._least_gap = least_gap
        self.calls = self._due = 0

    def is_due(self) -> bool:
        """Counts a call."""
        self.calls += 1
        return self.calls >= self._due

    def postpone(self) -> None:
        self._due = self.calls + min(max(self._least_gap, self.calls // 4), _LARGEST_GAP)


class Choice(NamedTuple):
    described: Described
    has_indices: bool
    makes_wait: bool
    may_make_nan: bool
    extent: Extent = "nothing"
    """A call that cannot be cut into pieces is compared as a whole."""
    is_new: bool = False
    """No earlier call had exactly these shapes and arguments."""
    is_new_kind: bool = False
    is_thorough: bool = False
    can_wait: bool = False
    """It is large and the program is long, so its judgement may come later."""


class _Op(Schedule):
    __slots__ = ("forms", "shapes")

    def __init__(self) -> None:
        super().__init__(_GAP_OF_AN_OP)
        self.shapes = 0
        self.forms: set[int] = set()
        """Kinds, whatever their sizes."""


class _Known:
    """Calls that differ at most in their values and fractions. A learning rate is new at every step."""

    __slots__ = ("form", "fractions", "kind", "left_out", "op", "size")

    def __init__(self, op: _Op, kind: Schedule, form: int, size: int) -> None:
        self.op, self.kind, self.form, self.size = op, kind, form, size
        self.fractions: list[float] = []
        self.left_out: Choice


class Sampler:
    def __init__(self, *, compares_all: bool = False) -> None:
        self._compares_all = compares_all
        self.lot = random.Random(0)
        self._known: dict[Hashable, _Known] = {}
        self._kinds: dict[int, Schedule] = {}
        self._ops: dict[Any, _Op] = {}
        self._working_ops: set[Any] = set()
        self._calls = self._working_kinds = self._leaves = self._spent = 0

    def choose(self, call: Call, *, is_work: bool = True) -> Choice:
        """Counts the call. Only the program's own work on the device under test makes it long or varied."""
        fractions: list[float] = []
        key = (call.schema, _exactly(call.args, fractions, {}), *call.kwargs)
        if call.kwargs:
            key = (key, _exactly(call.kwargs.values(), fractions, {}))
        known = self._known.get(key)
        is_new = known is None
        if known is None:
            known = self._known[key] = self._learn(call, is_work)
            described = Described(describe_call(call.op, call.args, call.kwargs))
            has_indices = any(tensor.dtype in INDEX_DTYPES for tensor in call.tensors)
            known.left_out = Choice(described, has_indices, makes_host_wait(call), may_make_non_finite(call))
        elif known.fractions != fractions:
            described = Described(with_constants_of(known.left_out.described.call, call.args, call.kwargs))
            known.left_out = known.left_out._replace(described=described)
        known.fractions = fractions
        self._calls += is_work
        is_due = known.kind.is_due() | known.op.is_due()
        extent = self._extent(call, known, is_new, is_due)
        if extent == "nothing":
            return known.left_out
        known.kind.postpone()
        known.op.postpone()
        known.op.forms.add(known.form)
        can_wait = known.size > LARGE_BYTES and self._calls > WHOLE_CALLS and not self._compares_all
        is_thorough = is_new and known.op.shapes < THOROUGH_KINDS and call.backend != "cpu"
        known.op.shapes += is_new * (THOROUGH_KINDS if can_wait else 1)
        return Choice(*known.left_out[:4], extent, is_new, known.kind.calls == 1, is_thorough, can_wait)

    def is_routine(self, op: Any) -> bool:
        """Whether a long and varied program has called this op many times."""
        return not self._compares_all and not self._is_snippet() and self._ops[op].calls > ROUTINE_CALLS

    def _is_snippet(self) -> bool:
        return self._working_kinds <= SNIPPET_KINDS or len(self._working_ops) <= SNIPPET_OPS

    def _extent(self, call: Call, known: _Known, is_new: bool, is_due: bool) -> Extent:
        if self._compares_all:
            return "whole"
        is_snippet = self._is_snippet()
        is_early = known.op.calls <= SNIPPET_CALLS and (is_snippet or self._calls <= FIRST_CALLS)
        if not (is_due or is_early or is_new):
            return "nothing"
        if call.schema.is_view and not is_new and known.kind.calls > 1:  # it computes nothing that could vary
            return "nothing"
        is_large = known.size > LARGE_BYTES
        if call.backend == "cpu" and _is_dense(call):  # its reference is the very same computation
            if not is_due and not (is_new and is_snippet):
                return "nothing"
            return "piece" if is_large else "whole"
        if is_new and self._calls <= WHOLE_CALLS:
            return "whole"
        if is_early and self._spent + known.size <= ALLOWANCE_BYTES:
            self._spent += known.size
            return "whole"
        if not is_due and not (is_new and is_snippet):
            return "nothing"
        if not is_large or (known.form not in known.op.forms and known.size <= HELD_BYTES):
            return "whole"
        return "pieces" if known.kind.calls == 1 or (is_new and is_snippet) else "piece"

    def _learn(self, call: Call, is_work: bool) -> _Known:
        self._leaves += len(call.leaves) + 4
        if self._leaves > _MOST_LEAVES:
            self._known, self._leaves = {}, 0
        if len(self._kinds) >= _MOST_KINDS:
            self._kinds = {}
        op = self._ops.get(call.op) or self._ops.setdefault(call.op, _Op())
        if len(op.forms) >= _MOST_KINDS:
            op.forms.clear()
        form = hash((call.op, *map(_form_of, call.leaves)))
        kind = hash((form, *map(_sizes_of, call.leaves)))
        if kind not in self._kinds:
            self._kinds[kind] = Schedule(_GAP_OF_A_KIND)
            if is_work:
                self._working_kinds += 1
                self._working_ops.add(call.op)
        return _Known(op, self._kinds[kind], form, sum(map(_bytes_read, call.tensors)))


def _exactly(values: Any, fractions: list[float], storages: dict[int, int]) -> Hashable:
    """All that the description of these arguments depends on, but for what is added to `fractions`."""
    parts: list[Hashable] = []
    for value in values:
        kind = type(value)
        if kind is int or value is None:
            parts.append(value)
        elif isinstance(value, torch.Tensor):
            try:
                storage = value.untyped_storage()
                memory = storage.nbytes(), storages.setdefault(storage._cdata, len(storages))
                layout = value.shape, value.stride(), value.storage_offset(), value.is_conj(), value.is_neg()
                parts.append((value.dtype, value.get_device(), layout, memory))
            except RuntimeError:  # it is sparse or nested, which is slow to ask
                parts.append((value.dtype, value.device, None if value.is_nested else value.shape))
        elif kind is list or kind is tuple:
            parts.append(_exactly(value, fractions, storages))
        elif kind is float and _is_fraction(value):
            fractions.append(value)
            parts.append("+" if value > 0 else "-")
        else:
            parts.append(_constant(value))
    return tuple(parts)


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value) and not value.is_integer()


def _constant(value: Any) -> Hashable:
    """Text, since 1, 1.0 and True are equal, and NaN is not."""
    if isinstance(value, (int, float, complex, str)):
        return repr(value)
    is_named = isinstance(value, (torch.dtype, torch.device, torch.layout, torch.memory_format))
    return value if is_named else type(value).__name__


def _form_of(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        if not is_plain(value):
            return str(value.dtype)
        bits = value.is_cpu, value.is_conj(), value.is_neg(), value.storage_offset() > 0
        return value.dtype, bits, _layout(value)
    if _is_fraction(value):
        return "fraction", value > 0
    return "large" if _is_large_number(value) else _constant(value)


def _layout(tensor: torch.Tensor) -> Hashable:
    """The order of its dimensions in memory, and for each whether it is expanded, dense or has gaps."""
    shape, strides = tensor.shape, tensor.stride()
    layout, extent = [], 1
    for dim in sorted(range(len(shape)), key=lambda dim: (strides[dim], -dim)):
        layout.append((dim, strides[dim] and (1 if strides[dim] == extent else 2)))
        extent = strides[dim] * shape[dim] or extent
    return tuple(layout)


def _is_large_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and _SMALL_INTEGER < abs(value) < math.inf


def _sizes_of(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        return tuple(map(_class_of, value.shape)) if is_plain(value) else None
    return (value > 0, _class_of(int(abs(value)))) if _is_large_number(value) else None


def _class_of(size: int) -> int:
    """Kernels are chosen by powers of two, and have another path for a size that leaves a remainder."""
    return size if size < 2 else 2 * (size - 1).bit_length() + (size % 8 == 0)


def _is_dense(call: Call) -> bool:
    return not call.schema.outs and all(is_plain(t) and t.is_contiguous() for t in call.tensors)


def _bytes_read(tensor: torch.Tensor) -> int:
    if not is_plain(tensor):
        return 0
    return int(max(tensor.numel() * tensor.element_size(), min(tensor.untyped_storage().nbytes(), MARGIN)))
