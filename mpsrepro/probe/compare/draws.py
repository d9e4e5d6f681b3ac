"""Draw again with a random op, to see what one result cannot show: repeats, the seed, the distribution.

The draws go into spare tensors, and the generators are put back, so the program sees nothing of them.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
from typing import Any, Callable, Iterator

import torch

from ..devices import keeping_generators, synchronize
from ..protocol.events import FindingData
from . import reference
from .call import Call
from .finding import finding
from .memory import bytes_of, dense, on_host, weight, with_spare_targets
from .public import has_dropout
from .random_ops import distance_beyond_chance, has_other_distribution, wrong_distribution

LARGEST_BYTES = 16 << 20
_SAME_DRAWS = 100
_MOST_USUAL = 0.6
"""The device repeats if that many draws are all the same, while the CPU's commonest has at most this share.

Whatever the distribution, the chance of that is below 1e-13.
"""
_SEEDS = (0x9E3779B9, 0x7F4A7C15, 0x2545F491)
_LOOKS = ((1 << 14, 32, 5), (1 << 18, 1000, 30))
"""Values, most draws and surprise of each look at the distribution. The first only spares the second."""


def examine_draws(call: Call, first: torch.Tensor) -> FindingData | None:
    """`call` has run, and `first` was its first result."""
    sizes = [weight([first]), *(tensor.untyped_storage().nbytes() for tensor in call.tensors)]
    if not first.numel() or max(sizes) > LARGEST_BYTES or not _draws_afresh(call):
        return None
    drawer = _Drawer(call)
    with _keeping_generators(call):
        if drawer.repeats(drawer.on_device):
            return finding("repeats", "draws the same values on every call")
        if has_dropout(call):
            return None
        return _misuses_seed(drawer) or _misuses_state(drawer, call) or _has_wrong_distribution(drawer, first)


def is_wrong_again(call: Call) -> bool:
    """Its first draw may have had the seed that its parameters were drawn with, and so depend on them."""
    drawer = _Drawer(call)
    with _keeping_generators(call):
        return has_other_distribution(drawer.host, drawer.on_device(), drawer.on_cpu())


def _draws_afresh(call: Call) -> bool:
    """A backward op replays its forward's draws, and cuDNN's RNNs keep a generator of their own."""
    is_own = call.schema.namespace == "aten" and call.backend != "cpu"
    return is_own and "backward" not in call.schema.name and "dropout_state" not in call.named


class _Drawer:
    def __init__(self, call: Call) -> None:
        self._call = call
        self.host = reference.host_call(call, on_host)

    def on_device(self) -> torch.Tensor:
        spare = with_spare_targets(self._call)
        result = spare.results(spare.run())[0]
        synchronize(spare.device_name)
        return dense(on_host(result))

    def after_seeding(self, seed: int) -> torch.Tensor:
        generator = self._call.named.get("generator")
        (torch if generator is None else generator).manual_seed(seed)
        return self.on_device()

    def on_cpu(self) -> torch.Tensor:
        return reference.on_cpu(self.host)[0]

    def repeats(self, draw: Callable[[], torch.Tensor]) -> bool:
        first = _digest(draw())
        if _digest(draw()) != first or not self._varies_on_cpu():
            return False
        return all(_digest(draw()) == first for _ in range(_SAME_DRAWS))

    def _varies_on_cpu(self) -> bool:
        seen: collections.Counter[int] = collections.Counter()
        for count in range(1, _SAME_DRAWS + 1):
            seen[_digest(self.on_cpu())] += 1
            is_certain = count == _SAME_DRAWS // 10 and len(seen) == 1  # the usual case, so it must be quick
            if is_certain or max(seen.values()) > _MOST_USUAL * _SAME_DRAWS:
                return False
        return True


def _digest(values: torch.Tensor) -> int:
    return hash(bytes_of(values))


def _misuses_seed(drawer: _Drawer) -> FindingData | None:
    def is_ignored(seed: int) -> bool:
        return _is_new_draw(drawer.after_seeding(seed), drawer.after_seeding(seed), drawer.on_device())

    if all(map(is_ignored, _SEEDS)):
        return finding("seed", "draws other values after the same seed")
    seeds = itertools.count(1)
    if drawer.repeats(lambda: drawer.after_seeding(next(seeds))):
        return finding("seed", "draws the same values whatever the seed")
    return None


def _misuses_state(drawer: _Drawer, call: Call) -> FindingData | None:
    """Only for a generator of the program's own, since few other programs restore a state."""
    generator: Any = call.named.get("generator")

    def is_ignored(seed: int) -> bool:
        drawer.after_seeding(seed)  # so that the state is more than the seed
        state, first = generator.get_state(), drawer.on_device()
        generator.set_state(state)
        return _is_new_draw(first, drawer.on_device(), drawer.after_seeding(seed + 1))

    if generator is not None and all(map(is_ignored, _SEEDS)):
        return finding("state", "draws other values after its generator's state is restored")
    return None


def _is_new_draw(first: torch.Tensor, again: torch.Tensor, unrelated: torch.Tensor) -> bool:
    """Sums in any order may tip a few of multinomial's draws, but not as many as a new draw changes."""
    changed = _count_changed(first, again)
    return changed > 0 and 2 * changed >= _count_changed(first, unrelated)


def _count_changed(one: torch.Tensor, other: torch.Tensor) -> int:
    return int(((one != other) & (one == one)).count_nonzero())


def _has_wrong_distribution(drawer: _Drawer, first: torch.Tensor) -> FindingData | None:
    if first.is_complex():
        return None
    for values, most_draws, surprise in _LOOKS:
        draws = range(min(most_draws, math.ceil(values / first.numel())))
        got, expected = (torch.stack([draw() for _ in draws]) for draw in (drawer.on_device, drawer.on_cpu))
        if distance_beyond_chance(drawer.host, got, expected, surprise) <= 0:
            return None
    return wrong_distribution(got, expected)


@contextlib.contextmanager
def _keeping_generators(call: Call) -> Iterator[None]:
    generator = call.named.get("generator")
    with contextlib.ExitStack() as undo:
        undo.enter_context(reference.keeping_random_state())
        if generator is not None:
            undo.callback(generator.set_state, generator.get_state())
        elif call.backend != "cpu":
            undo.enter_context(keeping_generators(call.backend))
        yield
