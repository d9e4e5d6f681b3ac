"""Find out which weights a fused attention dropped, so that the CPU can drop the same ones.

The op is run again with the same draws, and with blocks of an identity matrix for its values. Its result is
then the weights themselves, with zeros for the dropped ones. The backward op gives them as the gradient of
the values, for such an upstream gradient.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from ..calls import leaves
from ..devices import keeping_generators, module_of, synchronize
from ..protocol.events import FindingData
from .call import Call
from .finding import finding
from .public import KEPT, attention_weights, has_dropout, is_attention
from .tolerance import all_finite

_MOST_RUNS = 128
_MOST_WEIGHTS = 1 << 30
_LEAST_WEIGHT = 1e-4
"""A smaller weight may vanish in half precision, and then looks dropped."""
_SURPRISE, _SLACK = 30, 0.01


def can_tell_dropped(call: Call) -> bool:
    if not has_dropout(call) or not is_attention(call) or call.backend == "cpu":
        return False
    query, key, value = (call.named[name] for name in ("query", "key", "value"))
    if call.named.get("dropout_mask") is not None or call.named["dropout_p"] >= 1 or not value.numel():
        return False
    # The heads of a group add to one gradient, which then tells nothing of each.
    if _is_backward(call) and query.shape[:-2] != key.shape[:-2]:
        return False
    runs = max(query.shape[-2], key.shape[-2]) / value.shape[-1]
    return bool(runs <= _MOST_RUNS and query.shape[:-1].numel() * key.shape[-2] <= _MOST_WEIGHTS)


def random_state(call: Call) -> torch.Tensor:
    """What the call is about to draw from."""
    return module_of(call.backend).get_rng_state(call.device)


class Dropped:
    def __init__(self, call: Call, state: torch.Tensor) -> None:
        self._call, self._state = call, state
        name = next(name for name in ("grad_out", "grad_out_", "value") if name in call.named)
        replaced = call.named[name]
        self._length, width = replaced.shape[-2:]
        self.again = None if _is_backward(call) else self._run(call)
        """The call's own result, if the draws are the same indeed. A backward op is told its draws."""
        self.probes = []
        """Results on the device. Side by side, they hold the weights."""
        for start in range(0, self._length, width):
            block = torch.zeros(self._length, width, dtype=replaced.dtype, device="cpu")
            block[start : start + width].fill_diagonal_(1)
            identity = torch.empty_like(replaced).copy_(block.to(replaced.device))
            self.probes.append(self._run(_with_argument(call, name, identity)))

    def told_to(self, host: Call, probes: list[torch.Tensor]) -> Call:
        """A piece's call on the host, with the mask that the same piece of the probes shows."""
        kept = torch.cat([probe != 0 for probe in probes], -1)[..., : self._length]
        return Call(host.op, host.args, {**host.kwargs, KEPT: kept.mT if _is_backward(host) else kept})

    def _run(self, call: Call) -> Any:
        with keeping_generators(call.backend):
            module_of(call.backend).set_rng_state(self._state, call.device)
            results = leaves(call.run())
        synchronize(call.device_name)
        return results[2 if _is_backward(call) else 0]


def wrong_share(host: Call) -> FindingData | None:
    """With the device's own choice as the reference, dropping nothing at all would pass."""
    named = host.named
    if KEPT not in named or not (all_finite(named["query"]) and all_finite(named["key"])):
        return None  # a weight of NaN does not show whether it was dropped
    kept = named[KEPT][attention_weights(named, named["query"].float(), named["key"].float()) > _LEAST_WEIGHT]
    if not kept.numel():
        return None
    share, rate = 1 - int(kept.count_nonzero()) / kept.numel(), named["dropout_p"]
    if abs(share - rate) <= math.sqrt(_SURPRISE / 2 / kept.numel()) + _SLACK:
        return None
    return finding("distribution", f"drops {share:.0%} of its weights, where it should drop {rate:.0%}")


def _with_argument(call: Call, name: str, new: torch.Tensor) -> Call:
    return call.map(lambda parameter, value: new if parameter == name else value)


def _is_backward(call: Call) -> bool:
    return "backward" in call.schema.name
