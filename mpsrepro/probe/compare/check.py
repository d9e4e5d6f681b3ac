"""Run one call on its device and judge it. Nothing here depends on a dispatch mode.

`check_call` does it all. Its steps are public for the watcher, which records the inputs between them.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Iterator, NamedTuple, TypeVar

import torch

from ..calls import is_plain, tensors_in
from ..devices import synchronize
from ..protocol.errors import ErrorKind, classify_error
from ..protocol.tasks import Phase
from . import reference, traits
from .call import Call, has_kernel
from .draws import examine_draws, is_wrong_again
from .dropout import can_tell_dropped, random_state
from .finding import describe_error, finding, raised, wrong_values
from .memory import HELD_BYTES, SMALL_BYTES, Inputs, ReadError, on_host, weight
from .pieces import Piece, all_pieces
from .piecewise import PieceReader, judge_together, refuse_beyond_limit
from .public import has_dropout
from .refusals import accepted, error_on_cpu, is_misuse
from .results import Comparison, CpuRefuses, Judgement, NotCompared
from .stray_writes import may_overlap, overlap, stray_write
from .tolerance import Override, all_finite, is_inexact

_MOST_BYTES_READ = 256 << 20
_HAS_DROPOUT = "has dropout built in"
_Made = TypeVar("_Made")

_NO_OVERRIDE = Override()


@dataclass
class Ran:
    returned: Any = None
    error: Exception | None = None
    late: bool = False
    """The op itself returned, and the error came when the device was waited for."""

    def outcome(self) -> Any:
        """Return or raise, as the op did."""
        if self.error is None:
            return self.returned
        try:
            raise self.error
        finally:
            self.error = None  # its traceback leads back here, and the cycle would keep tensors alive


def check_call(
    call: Call,
    override: Override = _NO_OVERRIDE,
    *,
    unless: str | None = None,
    thorough: bool = True,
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
    return ran, judge(call, inputs, ran, override, thorough)


def has_values(call: Call) -> bool:
    return call.schema.name not in traits.NO_VALUES and "inplace_view" not in call.schema.tags


def has_reference(call: Call) -> bool:
    """A library's op may have any side effect, so it is run again only if it has a CPU kernel."""
    if call.schema.namespace == "aten":
        return True
    own_kernels = has_kernel(call.op, "CPU") and has_kernel(call.op, call.backend.upper())
    return own_kernels and not any(isinstance(leaf, torch.ScriptObject) for leaf in call.leaves)


def read_inputs(call: Call, *, holds: bool = True) -> Inputs | str:
    """The inputs as they are now, or the reason why the call cannot be compared."""
    if not has_reference(call):
        return "is a library's own op, with no CPU kernel to compare with"
    if not all(map(is_plain, call.tensors)):
        return "works on sparse, nested or quantised tensors"
    if call.schema.name in traits.DEVICE_FORMATS:
        return "works in a format that is the device's own"
    try:
        inputs = Inputs(call, holds=holds)
        inputs.random_state = random_state(call) if can_tell_dropped(call) else None
    except Exception as error:
        return _unreadable(error)
    return inputs


def _unreadable(error: Exception) -> str:
    return f"has inputs that could not be read ({_brief(error.__cause__ or error)})"


class Sample(NamedTuple):
    """Some pieces of a large call, with their inputs as they were before it ran."""

    pieces: list[Piece]
    reader: PieceReader


def read_sample(call: Call, pieces: list[Piece]) -> Sample | str:
    inputs = read_inputs(call, holds=False)
    if isinstance(inputs, str):
        return inputs
    if has_dropout(call) and inputs.random_state is None:
        return _HAS_DROPOUT
    reader = PieceReader(call, inputs)
    try:
        reader.read_before_it_runs(pieces)
    except Exception as error:
        return _unreadable(error)
    return Sample(pieces, reader)


def run_on_device(call: Call, meanwhile: Callable[[Any], None] = lambda returned: None) -> Ran:
    """`meanwhile` is given what the op returned, before the device is waited for."""
    try:
        returned = call.run()
    except Exception as error:
        return Ran(error=error)
    try:
        if call.backend not in ("cpu", "meta"):
            meanwhile(returned)
            synchronize(call.device_name)
    except Exception as error:
        return Ran(returned, error, late=True)
    return Ran(returned)


def judge(
    call: Call, inputs: Inputs | str, ran: Ran, override: Override, thorough: bool = False
) -> Judgement:
    """With `thorough`, a random op is drawn from many more times."""
    if ran.error is not None and ran.late:
        return _judge_late_error(call, inputs, ran.error)
    if isinstance(inputs, str):
        return Judgement(not_compared=inputs)
    if ran.error is not None:
        return _guarded(_judge_error, call, inputs, ran.error)
    return _guarded(_judge_results, call, inputs, ran.returned, override, thorough)


def can_be_judged_later(call: Call) -> bool:
    """Whether its judgement depends only on what can be copied now, and not on the program's state."""
    if call.backend == "cpu" or call.schema.namespace != "aten" or call.schema.is_view:
        return False
    # The dtype of any other call's result may be the default one, which the program can change.
    is_typed = any(map(is_inexact, call.tensors))
    is_copied = all(not tensor.is_cpu or not tensor.dim() for tensor in call.tensors)
    stays = call.named.get("device") is None or call.named["device"].type != "cpu"
    is_certain = not reference.is_random(call) or can_tell_dropped(call)
    return is_typed and is_copied and stays and is_certain and not may_overlap(call)


def read_results(
    call: Call, inputs: Inputs | Sample, returned: Any, override: Override
) -> Callable[[], Judgement] | Judgement:
    """Copy all that is needed of the device, and return the judging itself, unless that is done already.

    For a sample, or a call that `can_be_judged_later`.
    """

    def read() -> Callable[[], Judgement] | Judgement:
        results = reference.results_of(call, returned)
        if isinstance(inputs, Sample):
            if not all(piece.fits(results) for piece in inputs.pieces):
                return Judgement(finding("shape", "gives a result of another shape than its inputs call for"))
            comparisons = list(inputs.reader.comparisons(inputs.pieces, results, override))
        elif weight(tensors_in(results)) > _MOST_BYTES_READ or stray_write(call, inputs, in_inputs=True):
            return _judge_results(call, inputs, returned, override, thorough=False)
        else:
            _refuse_unknowable(call, inputs, tensors_in(results))
            comparisons = list(_comparisons(call, inputs, results, override))
        # Only the host's call is kept, since the program may free the device's memory.
        kept = [(piece._replace(call=each.call), each) for piece, each in comparisons]
        is_sample = isinstance(inputs, Sample)
        return functools.partial(_guarded, _compare, kept[0][0].call, kept, is_sample)

    return _guarded(read)


def _guarded(step: Callable[..., _Made], *arguments: Any) -> _Made | Judgement:
    try:
        return step(*arguments)
    except NotCompared as reason:
        return Judgement(not_compared=str(reason))
    except ReadError as error:  # the device was waited for, so this is our copy's failure and not the op's
        return Judgement(
            not_compared=f"has results that could not be read ({_brief(error.__cause__ or error)})"
        )
    except Exception as error:  # whatever goes wrong on our side, the program must go on as if unwatched
        return Judgement(not_compared=f"could not be compared ({_brief(error)})")


def _judge_error(call: Call, inputs: Inputs, error: Exception) -> Judgement:
    if call.backend == "cpu":
        return Judgement()
    kind = classify_error(*describe_error(error))
    if kind == "out-of-memory":
        return Judgement({**raised(error, late=False), "summary": "runs out of device memory"})
    if _mixes_devices(call, kind):
        return Judgement()
    return Judgement(None if error_on_cpu(call, inputs) else raised(error, late=False))


def _judge_late_error(call: Call, inputs: Inputs | str, error: Exception) -> Judgement:
    """This is how a sound GPU refuses a bad index, so the finding says if the CPU refuses the call too."""
    found = raised(error, late=True)
    with contextlib.suppress(Exception):  # after an error of its own, a device may refuse to be read
        refusal = error_on_cpu(call, inputs) if isinstance(inputs, Inputs) else None
        if refusal is not None and is_misuse(call, refusal):
            found["cpu_exception"], found["cpu_error"] = describe_error(refusal)
    return Judgement(found)


def _mixes_devices(call: Call, kind: ErrorKind) -> bool:
    """Whether the error may come from inputs on two devices, which a run on the CPU alone cannot show."""
    others = [
        leaf
        for leaf in (*call.tensors, *call.read)
        if isinstance(leaf, (torch.Tensor, torch.Generator)) and leaf.device.type != call.backend
    ]
    if not others or call.schema.name in ("copy", "_to_copy"):
        return False
    # Indices may lie on the CPU, and most ops take a CPU tensor of no dimensions as a number.
    is_odd = call.schema.name not in traits.INDEXING and any(
        isinstance(leaf, torch.Generator) or leaf.dim() for leaf in others
    )
    return kind == "mixed-devices" or (is_odd and kind not in ("float64", "not-implemented"))


def _judge_results(
    call: Call, inputs: Inputs, returned: Any, override: Override, thorough: bool
) -> Judgement:
    if not has_values(call):
        raise NotCompared("gives no values")
    try:
        judged = _judge_values(call, inputs, reference.results_of(call, returned), override, thorough)
    except NotCompared as reason:
        judged = Judgement(not_compared=str(reason))
    # An op with no reference may keep state of its own in an input.
    stray = stray_write(call, inputs, in_inputs=judged.not_compared is None)
    if stray is None:
        return judged
    found = stray if judged.finding is None else {**judged.finding, "also": stray["summary"]}
    return judged._replace(finding=found, not_compared=None)


def _judge_values(
    call: Call, inputs: Inputs, results: list[Any], override: Override, thorough: bool
) -> Judgement:
    _refuse_unknowable(call, inputs, tensors_in(results))
    if call.backend != "cpu" and may_overlap(call):
        error = error_on_cpu(call, inputs)
        if error is not None and is_misuse(call, error) and "memory location" in str(error):
            return Judgement(accepted(error))
    if has_dropout(call) and inputs.random_state is None:
        return _judge_dropout(call, inputs, results[0], thorough)
    judged = _compare(call, _comparisons(call, inputs, results, override), is_sample=False)
    is_accepted = judged.finding is not None and judged.finding["kind"] == "accepts"
    if is_accepted and results and all(torch.is_tensor(each) and not each.numel() for each in results):
        raise NotCompared("gives an empty result for a call that the CPU refuses")
    if judged.finding is not None and not is_accepted and overlap(call):
        raise NotCompared("writes memory that it also reads, which leaves its result undefined")
    is_off = judged.finding is not None and judged.finding["kind"] == "distribution"
    if is_off and not has_dropout(call) and not is_wrong_again(call):
        judged = judged._replace(finding=None)
    if judged.finding is None and thorough and reference.is_random(call) and not overlap(call):
        with contextlib.suppress(RuntimeError, AttributeError):  # an old torch cannot save a generator
            return judged._replace(finding=examine_draws(call, results[0]))
    return judged


def _comparisons(
    call: Call, inputs: Inputs, results: list[Any], override: Override
) -> Iterator[tuple[Piece, Comparison]]:
    pieces = all_pieces(call, results)
    if len(pieces) == 1:
        refuse_beyond_limit(weight([*call.tensors, *tensors_in(results)]))
    return PieceReader(call, inputs).comparisons(pieces, results, override)


def _compare(call: Call, comparisons: Iterable[tuple[Piece, Comparison]], is_sample: bool) -> Judgement:
    try:
        judged = judge_together(comparisons, is_sample=is_sample)
    except CpuRefuses as refusal:
        misuses = [error for error in refusal.errors if is_misuse(call, error)]
        if refusal.errors[-1] not in misuses:
            raise
        return Judgement(accepted(misuses[0]))
    found = judged.finding
    if found is not None and found["kind"] == "values" and has_dropout(call):
        summary = f"{found['summary']}, given the weights that it dropped"
        return judged._replace(finding={**found, "kind": "dropout", "summary": summary})
    return judged


def _judge_dropout(call: Call, inputs: Inputs, first: torch.Tensor, thorough: bool) -> Judgement:
    """An LSTM, say. Whatever it drops, it must not make NaN, nor drop the same again."""
    found = None
    if thorough and "backward" not in call.schema.name and weight([first]) <= SMALL_BYTES:
        host, got = reference.host_call(call, inputs.twin), on_host(first)
        with contextlib.suppress(RuntimeError):
            if got.dtype == torch.float32 and got.isnan().any() and all(map(all_finite, host.tensors)):
                expected = reference.on_cpu(host)[0]
                found = wrong_values(got.isnan(), expected, got) if all_finite(expected) else None
            found = found or examine_draws(call, first)
    return Judgement(found, None if found else _HAS_DROPOUT)


def _refuse_unknowable(call: Call, inputs: Inputs, results: list[torch.Tensor]) -> None:
    if not all(map(is_plain, results)):
        raise NotCompared("works on sparse, nested or quantised tensors")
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
