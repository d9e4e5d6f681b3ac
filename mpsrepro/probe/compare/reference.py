"""The reference: the same op on the CPU, on dense row-major copies of the same inputs."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Callable, Iterator

import torch

from ..calls import leaves
from .call import CPU, Call
from .memory import SMALL_BYTES, dense, weight
from .public import DROPOUT_RATES, KEPT, public_reference
from .scratch import compared_results
from .tolerance import HALF_EPS, is_inexact, widen
from .traits import STRIDES_MATTER

_UNUSUAL_SEEDS = itertools.count(0x6A09E667)


def host_call(call: Call, twin: Callable[[torch.Tensor], torch.Tensor]) -> Call:
    """The call with nothing of the device left in it, and with its strides unchanged."""

    def move(name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return twin(value)
        if isinstance(value, torch.device):
            return CPU
        return None if name in ("generator", "pin_memory") else value

    return call.map(move)


def is_random(call: Call) -> bool:
    """Attention and recurrent layers are tagged as random, but are so only with dropout."""
    rates = [call.named[name] for name in DROPOUT_RATES if name in call.named]
    if call.named.get("train") is False or call.named.get("training") is False or KEPT in call.named:
        return False
    return any(rates) if rates else call.schema.is_seeded


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    """The program must draw the numbers that it would have drawn unwatched."""
    state = torch.get_rng_state()
    try:
        yield
    finally:
        torch.set_rng_state(state)


@contextlib.contextmanager
def _other_draws() -> Iterator[None]:
    """With a seed of the program's, the draws could be the very numbers that its inputs were made from."""
    with keeping_random_state():
        torch.default_generator.manual_seed(next(_UNUSUAL_SEEDS))
        yield


def on_cpu(host: Call) -> list[Any]:
    return _results(host, _dense_copy)


def with_strides_kept(host: Call) -> list[Any]:
    """Spares a copy of each input that is only read, at the price of trusting the CPU with its strides."""
    return _results(host, lambda tensor, written: dense(tensor) if written else tensor)


def through_float32(host: Call) -> list[Any]:
    """For large half-precision products, where the CPU's own kernels can take a thousand times as long."""
    (dtype,) = {tensor.dtype for tensor in host.tensors}
    results = _results(host, lambda tensor, written: dense(tensor).float())
    return [None if result is None else result.to(dtype) for result in results]


def in_float64(host: Call) -> list[Any]:
    return _results(host, _wide_copy, wide=True)


def nudged_in_float64(host: Call, eps: float) -> Iterator[list[Any]]:
    """The float64 results for inputs that are each a rounding off: at random, and then the other way."""
    # A quotient stays as it is where both operands move alike, so the first is also moved against the others.
    is_binary = host.schema.is_pointwise and sum(map(torch.is_tensor, host.read)) > 1
    further = [(0, 1, -1), (0, -1, 1)] if is_binary else [(1, 1, 1)]
    for seed, first, others in [(0, 1, 1), (0, -1, -1), *further]:
        # A nudge can take an input out of the op's domain.
        with contextlib.suppress(RuntimeError, ValueError):
            yield _nudged(host, first * eps, others * eps, torch.Generator().manual_seed(seed))
    # The usual values of the argument `eps` are subnormal in float16, so rounding moves them far.
    if isinstance(host.named.get("eps"), float) and eps >= HALF_EPS:
        rounded = float(torch.tensor(host.named["eps"], dtype=host.tensors[0].dtype, device="cpu"))
        if rounded:
            yield in_float64(host.map(lambda name, value: rounded if name == "eps" else value))


def _nudged(host: Call, first: float, others: float, generator: torch.Generator) -> list[Any]:
    def copy(tensor: torch.Tensor, written: bool) -> torch.Tensor:
        wide, step = _wide_copy(tensor, written), first if tensor is host.tensors[0] else others
        if tensor is host.named.get("grid"):  # kernels add 1 to a coordinate, and round that
            return wide + nudge(wide.abs() + 1, step, generator) - (wide.abs() + 1)
        return nudge(wide, step, generator)

    return _results(host, copy, wide=True)


def nudge(tensor: torch.Tensor, step: float, generator: torch.Generator) -> torch.Tensor:
    if not is_inexact(tensor):
        return tensor
    signs = torch.randint(2, tensor.shape, generator=generator, device="cpu", dtype=torch.int8) * 2 - 1
    return tensor * (1 + step * signs.double())


def _dense_copy(tensor: torch.Tensor, written: bool) -> torch.Tensor:
    is_dense = tensor.is_contiguous() and 1 not in tensor.shape[1:] and not tensor.storage_offset()
    if is_dense and not written and not tensor.is_conj() and weight([tensor]) > SMALL_BYTES:
        return tensor
    return dense(tensor)


def _wide_copy(tensor: torch.Tensor, written: bool) -> torch.Tensor:
    return widen(dense(tensor)) if is_inexact(tensor) else _dense_copy(tensor, written)


def _results(host: Call, copy: Callable[[torch.Tensor, bool], torch.Tensor], wide: bool = False) -> list[Any]:
    schema = host.schema

    def prepare(name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if schema.is_view or schema.name in STRIDES_MATTER:
                return value
            copied = copy(value, name in schema.written)
            # What `out=` held must not matter, so the reference is not shown it.
            return copied.zero_() if name in schema.outs else copied
        if wide and isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
            return torch.complex128 if value.is_complex else torch.float64
        return False if wide and name == "half_to_float" else value

    call = host.map(prepare)
    public = public_reference(call)
    with _other_draws() if schema.is_seeded and is_random(call) else contextlib.nullcontext():
        return results_of(call, public(call.named) if public else call.run())


def lined_up(host: Call, results: list[Any], count: int) -> list[Any]:
    """As many as the op's own `count`: a public function gives only the leading results of the op."""
    if not public_reference(host):
        return results
    kept = len(results) - (0 if host.schema.outs else len(host.written))
    return results[:kept] + [None] * (count - len(results)) + results[kept:]


def results_of(call: Call, returned: Any) -> list[Any]:
    """The results that are to be compared, with None in the place of the others."""
    count = 0 if returned is None else len(leaves(returned))
    return compared_results(call, call.results(returned), count)
