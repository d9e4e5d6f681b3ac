"""Run one call on its device and judge it. Nothing here depends on a dispatch mode.

`check_call` does it all. Its steps are public for the watcher, which records the inputs between them.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Callable

import torch

from ..calls import is_plain, tensors_in
from ..devices import synchronize
from ..protocol.errors import ErrorKind, classify_error
from ..protocol.tasks import Phase
from . import reference, traits
from .call import Call, has_kernel
from .finding import describe_error, raised
from .memory import HELD_BYTES, Inputs, ReadError, on_host, weight
from .public import DROPOUT_RATES, public_reference
from .results import Comparison, Judgement, NotCompared
from .slices import compare_in_slices, is_sliced
from .stray_writes import overlap, stray_write
from .tolerance import Override

WHOLE_CALL_LIMIT = 2 << 30
"""The most bytes of inputs and results for a call that cannot be compared in slices."""

_NO_OVERRIDE = Override()
_INDEXING = ("index", "index_put", "_index_put_impl")


@dataclass
class Ran:
    returned: Any = None
    error: Exception | None = None
    late: bool = False
    """The op itself returned, and the error came when the device was waited for."""


def check_call(
    call: Call,
    override: Override = _NO_OVERRIDE,
    *,
    unless: str | None = None,
    doing: Callable[[Phase], None] = lambda phase: None,
) -> tuple[Ran, Judgement]:
    """Read the inputs, run the call and judge it. An exception of the op's is returned, not raised.

    `unless` is a reason not to compare it. `doing` is told of each step, since any may kill the process.
    """
    doing("comparing")
    inputs = unless or read_inputs(call)
    doing("op")
    ran = run_on_device(call)
    doing("comparing")
    return ran, judge(call, inputs, ran, override)


def has_values(call: Call) -> bool:
    return call.schema.name not in traits.NO_VALUES and "inplace_view" not in call.schema.tags


def has_reference(call: Call) -> bool:
    """A library's op may have any side effect, so it is run again only if it has a CPU kernel."""
    if call.schema.namespace == "aten":
        return True
    own_kernels = has_kernel(call.op, "CPU") and has_kernel(call.op, call.device.type.upper())
    return own_kernels and not any(isinstance(leaf, torch.ScriptObject) for leaf in call.leaves)


def read_inputs(call: Call) -> Inputs | str:
    """The inputs as they are now, or the reason why the call cannot be compared."""
    if not has_reference(call):
        return "is a library's own op, with no CPU kernel to compare with"
    if not all(map(is_plain, call.tensors)):
        return "works on sparse, nested or quantised tensors"
    if call.schema.name in traits.DEVICE_FORMATS:
        return "works in a format that is the device's own"
    try:
        return Inputs(call)
    except Exception as error:
        return f"has inputs that could not be read ({_brief(error.__cause__ or error)})"


def run_on_device(call: Call) -> Ran:
    try:
        returned = call.run()
    except Exception as error:
        return Ran(error=error)
    try:
        if call.device.type not in ("cpu", "meta"):
            synchronize(str(call.device))
    except Exception as error:
        return Ran(returned, error, late=True)
    return Ran(returned)


def judge(call: Call, inputs: Inputs | str, ran: Ran, override: Override) -> Judgement:
    if ran.error is not None and ran.late:
        return Judgement(raised(ran.error, late=True))
    if isinstance(inputs, str):
        return Judgement(not_compared=inputs)
    try:
        if ran.error is not None:
            return _judge_error(call, inputs, ran.error)
        return _judge_results(call, inputs, ran.returned, override)
    except NotCompared as reason:
        return Judgement(not_compared=str(reason))
    except ReadError as error:  # the device was waited for, so this is our copy's failure and not the op's
        return Judgement(
            not_compared=f"has results that could not be read ({_brief(error.__cause__ or error)})"
        )
    except Exception as error:  # whatever goes wrong on our side, the program must go on as if unwatched
        return Judgement(not_compared=f"could not be compared ({_brief(error)})")


def _judge_error(call: Call, inputs: Inputs, error: Exception) -> Judgement:
    if call.device.type == "cpu":
        return Judgement()
    kind = classify_error(*describe_error(error))
    if kind == "out-of-memory":
        return Judgement({**raised(error, late=False), "summary": "runs out of device memory"})
    if _mixes_devices(call, kind):
        return Judgement()
    # With the strides kept: a view or an overlap that is refused everywhere is no fault of the device's.
    host = reference.host_call(call, lambda t: inputs.twin(t).detach().requires_grad_(t.requires_grad))
    public = public_reference(host)
    with contextlib.suppress(Exception), reference.keeping_random_state(), torch.no_grad():
        public(host.named) if public else host.run()
        return Judgement(raised(error, late=False))
    return Judgement()


def _mixes_devices(call: Call, kind: ErrorKind) -> bool:
    """Whether the error may come from inputs on two devices, which a run on the CPU alone cannot show."""
    others = [
        leaf
        for leaf in (*call.tensors, *call.read)
        if isinstance(leaf, (torch.Tensor, torch.Generator)) and leaf.device.type != call.device.type
    ]
    if not others or call.schema.name in ("copy", "_to_copy"):
        return False
    # Indices may lie on the CPU, and most ops take a CPU tensor of no dimensions as a number.
    is_odd = call.schema.name not in _INDEXING and any(
        isinstance(leaf, torch.Generator) or leaf.dim() for leaf in others
    )
    return kind == "mixed-devices" or (is_odd and kind not in ("float64", "not-implemented"))


def _judge_results(call: Call, inputs: Inputs, returned: Any, override: Override) -> Judgement:
    if not has_values(call):
        raise NotCompared("gives no values")
    results = reference.results_of(call, returned)
    _refuse_unknowable(call, inputs, tensors_in(results))
    if is_sliced(call, results):
        judged = compare_in_slices(call, inputs, results[0], override)
    elif weight([*call.tensors, *tensors_in(results)]) > WHOLE_CALL_LIMIT:
        raise NotCompared(f"works on more than {WHOLE_CALL_LIMIT >> 30} GiB at once")
    else:
        got = [on_host(result) if isinstance(result, torch.Tensor) else result for result in results]
        judged = Comparison(call, reference.host_call(call, inputs.twin), got, override).judge()
    if judged.finding is not None and overlap(call):
        raise NotCompared("writes memory that it also reads, which leaves its result undefined")
    stray = stray_write(call, inputs)
    if stray is not None and judged.finding is not None:
        return judged._replace(finding={**judged.finding, "also": stray["summary"]})
    return judged._replace(finding=judged.finding or stray)


def _refuse_unknowable(call: Call, inputs: Inputs, results: list[torch.Tensor]) -> None:
    if not all(map(is_plain, results)):
        raise NotCompared("works on sparse, nested or quantised tensors")
    if reference.is_random(call) and any(call.named.get(rate) for rate in DROPOUT_RATES):
        raise NotCompared("has dropout built in")
    if call.schema.name in traits.WRONG_WHEN_EMPTY and not call.tensors[0].numel():
        raise NotCompared("has an empty input, which the CPU gets wrong")
    if traits.overflows_coordinates(call):
        raise NotCompared("samples at positions beyond the range of its dtype")
    if call.schema.is_view or call.schema.name in traits.STRIDES_MATTER:
        sizes = [tensor.untyped_storage().nbytes() for tensor in call.tensors]
        held = [window.flat.numel() for window in inputs.windows.values()]
        if "as_strided" in call.schema.name and (sum(held) < sum(sizes) or sum(sizes) > HELD_BYTES):
            raise NotCompared("addresses a storage that is too large to copy")


def _brief(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]
