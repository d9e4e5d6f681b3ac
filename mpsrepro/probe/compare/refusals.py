"""Calls that the CPU refuses. A device that carries one out has skipped a check, and its result is junk."""

from __future__ import annotations

import re

import torch

from ..calls import storage_key, tensors_in
from ..protocol.errors import classify_error
from ..protocol.events import FindingData
from . import reference, traits
from .call import Call
from .finding import describe_error, finding
from .memory import Inputs, Window
from .public import public_reference

# These speak of dtypes or of support, and are misuses all the same.
_ALWAYS_MISUSE = re.compile(r"a single memory location|can't be cast to the desired output type")
# Devices differ in the dtypes that they take, and none is obliged to trap a division by zero.
_OPEN_TO_A_DEVICE = re.compile(
    r"dtype|scalar ?type|\btype\b|\b(?:half|bfloat16|float|double|complex\w*)\b|ZeroDivisionError",
    re.IGNORECASE,
)
_ABOUT_THE_NUMBERS = re.compile(r"converge|finite|NaN|singular|definite|rank|illegal value", re.IGNORECASE)


def error_on_cpu(call: Call, inputs: Inputs) -> Exception | None:
    """What the CPU raises for the very same call: with its strides, and with the memory that it shares."""
    written = set(map(storage_key, call.written))
    spares = {key: Window(w.start, w.flat.clone()) for key, w in inputs.windows.items() if key in written}

    def twin(tensor: torch.Tensor) -> torch.Tensor:
        spare = spares.get(storage_key(tensor))
        copy = inputs.twin(tensor) if spare is None else spare.view(tensor)
        return copy.detach().requires_grad_(tensor.requires_grad)

    twins = {id(tensor): twin(tensor) for tensor in call.tensors}
    host = reference.host_call(call, lambda tensor: twins[id(tensor)])
    public = public_reference(host)
    try:
        with reference.keeping_random_state(), torch.no_grad():
            public(host.named) if public else host.run()
    except Exception as error:
        return error.with_traceback(None)
    return None


def is_misuse(call: Call, error: Exception | None) -> bool:
    """Whether the CPU's error is about the call, and not about what the CPU can do."""
    name = call.schema.name
    # A backward op takes the device's own saved state, and an unsafe one is meant to check nothing.
    is_unchecked = "backward" in name or "unsafe" in name or public_reference(call) is not None
    if error is None or is_unchecked or call.backend == "cpu" or call.schema.namespace != "aten":
        return False
    kind, text = describe_error(error)
    if _ALWAYS_MISUSE.search(text):
        # The CPU's short cut for an empty operand may make a cast that its kernel does not.
        return all(map(torch.numel, tensors_in(call.read)))
    if traits.is_solver(call) and _ABOUT_THE_NUMBERS.search(text):
        return False
    is_about_the_call = kind == "IndexError" or not _OPEN_TO_A_DEVICE.search(text)
    is_a_check = classify_error(kind, text) == "exception"
    return kind in ("IndexError", "RuntimeError", "ValueError") and is_a_check and is_about_the_call


def accepted(error: Exception) -> FindingData:
    exception, text = describe_error(error)
    first_line = text.partition("\n")[0][:200]
    summary = f"accepts a call that the CPU refuses ({first_line})"
    return finding("accepts", summary, cpu_exception=exception, cpu_error=text)
