"""PyTorch's own database of ops and their sample inputs."""

from __future__ import annotations

import gc
import importlib.util
import itertools
import re
import sys
import types
import unittest
from typing import Any, Iterator

import torch

# An op that takes no floats is sampled in int32 if it can be, so that its indices keep their own dtype.
_SAMPLED_DTYPES = (torch.float32, torch.int32, torch.int64, torch.complex64, torch.bool)
_PRIVATE = re.compile(r"^(_(?!_)|native_|torch\.ops\.)|_backward")


def load_entries() -> list[Any]:
    """Those of public functions. The others call an internal op in ways in which no program does."""
    if importlib.util.find_spec("expecttest") is None:
        # Only the base class of PyTorch's own tests comes from it.
        stand_in = sys.modules["expecttest"] = types.ModuleType("expecttest")
        vars(stand_in).update(TestCase=unittest.TestCase, ACCEPT=False)
    gc.disable()  # it would spend a third of the import on objects that live for good
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    finally:
        gc.freeze()
        gc.enable()
    return [entry for entry in op_db if not _PRIVATE.search(entry.name)]


def bare_name(name: str) -> str:
    """What `nn.functional.log_softmax`, `_log_softmax` and `_log_softmax_backward_data` have in common."""
    name = re.sub(r"^(nn\.functional|F|Tensor)\.", "", name).replace(".", "_")
    return re.sub(r"_backward(_data)?$", "", name).strip("_")


def names_of(entry: Any) -> set[str]:
    return {bare_name(name) for name in [entry.name, *(alias.name for alias in entry.aliases)]}


def samples_of(entry: Any, most: int) -> Iterator[Any]:
    supported = entry.supported_dtypes("cpu")
    for dtype in [dtype for dtype in _SAMPLED_DTYPES if dtype in supported][:1]:
        torch.default_generator.manual_seed(0)
        yield from itertools.islice(entry.sample_inputs("cpu", dtype), most)
