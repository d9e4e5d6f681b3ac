"""Random ops cannot be compared value by value: their range and their distribution are checked."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..protocol.events import FindingData
from .call import Call
from .finding import differing, finding
from .memory import on_host, same_layout_copy
from .tolerance import all_finite

_SAMPLE = 1 << 16
_SURPRISE = 30
"""Two samples of one distribution are called different with a chance of about exp(-30)."""
_SLACK = 0.05
"""For devices that round to half precision at another step."""
_CONTINUOUS = ("uniform", "normal", "exponential", "cauchy", "log_normal")
_UNUSUAL_SEED = 0x9E3779B9


def judge_random(call: Call, host: Call, got: torch.Tensor, expected: torch.Tensor) -> FindingData | None:
    """`got` and `expected` are first results, of one shape and dtype."""
    if not got.numel() or got.is_complex():
        return None
    bad = _impossible(host, got if got.dtype == torch.float32 else got.double())
    if bad is not None and bad.any():
        detail = differing(bad, expected, got)
        return finding(
            "random", f"draws {detail['count']:,} of {got.numel():,} values that it never should", **detail
        )
    if _left_unchanged(host, got, expected) and torch.equal(_drawn_again(call), got):
        return finding("random", "leaves its tensor unchanged")
    if _distance(got, expected) > _SLACK + math.sqrt(_SURPRISE / min(got.numel(), _SAMPLE)):
        ours, theirs = (f"{side.double().mean():.4g}" for side in (got, expected))
        return finding(
            "random", f"draws from another distribution than the CPU (mean {ours}, against {theirs})"
        )
    return None


def _left_unchanged(host: Call, got: torch.Tensor, expected: torch.Tensor) -> bool:
    """And the CPU's draw changed too much of it for that to be chance."""
    if host.schema.written != ["self"] or "generator" not in host.named:
        return False
    before = host.written[0]
    if not torch.equal(before, got):
        return False
    changed = expected[expected != before].double()
    is_continuous = host.schema.name in _CONTINUOUS
    return len(changed) > _SURPRISE or (is_continuous and len(changed.unique()) > 3)


def _drawn_again(call: Call) -> torch.Tensor:
    """Into a copy, by a generator of its own: the same seed rightly brings back the same values."""
    copy = same_layout_copy(call.written[0])
    generator = torch.Generator(copy.device).manual_seed(_UNUSUAL_SEED)
    call.op(copy, *call.args[1:], **{**call.kwargs, "generator": generator})
    return on_host(copy)


def _impossible(host: Call, got: torch.Tensor) -> torch.Tensor | None:
    """A mask of the values that the op cannot draw."""
    name, named = host.schema.name, host.named
    if name == "bernoulli":
        chance = torch.as_tensor(named["self"] if named.get("p") is None else named["p"]).double()
        return ~(((got == 1) & (chance > 0)) | ((got == 0) & (chance < 1)))
    if name in ("rand", "rand_like", "uniform"):
        low, high = named.get("from", 0.0), named.get("to", 1.0)
        rounding = max(abs(low), abs(high)) * 2.0**-7
        return ~((got >= low - rounding) & (got <= high + rounding))
    if name in ("randint", "randint_like"):
        return ~((got >= named.get("low", 0)) & (got <= named["high"]))
    if name == "random" and named.get("to") is not None and not host.written[0].is_floating_point():
        return ~((got >= named.get("from", 0)) & (got <= named["to"] - 1))
    if name == "randperm":
        return (got < 0) | (got >= len(got)) | _repeats(got)
    if name == "multinomial":
        inside = got.long().clamp(0, named["self"].shape[-1] - 1)
        enough = (named["self"] > 0).sum(-1, keepdim=True) >= (1 if named["replacement"] else got.shape[-1])
        bad = (inside != got) | (enough & (named["self"].gather(-1, inside) == 0))
        return bad if named["replacement"] else bad | (enough & _repeats(got))
    if name == "native_dropout" and named["p"] < 1:
        kept = named["input"].to(got.dtype) / (1 - named["p"])
        return (got != 0) & got.isfinite() & ~torch.isclose(got, kept, rtol=2.0**-5, atol=1e-6)
    if name in ("randn", "randn_like", "normal", "exponential") and _is_finite(host.read, host.written):
        return got.isnan()
    return None


def _repeats(got: torch.Tensor) -> torch.Tensor:
    """A mask of the values that an earlier one in their row has too."""
    in_order = got.sort(stable=True)
    again = in_order.values.diff(prepend=in_order.values[..., :1] - 1) == 0
    return torch.zeros_like(again).scatter(-1, in_order.indices, again)


def _is_finite(values: list[Any], ignored: list[torch.Tensor]) -> bool:
    numbers = [torch.as_tensor(value) for value in values if isinstance(value, (float, torch.Tensor))]
    return all(all_finite(number) for number in numbers if not any(number is other for other in ignored))


def _distance(one: torch.Tensor, other: torch.Tensor) -> float:
    """The Kolmogorov-Smirnov statistic."""
    step = max(1, one.numel() // _SAMPLE)
    first, second = (side.reshape(-1)[::step].double().nan_to_num().sort().values for side in (one, other))
    points = torch.cat([first, second])
    gaps = torch.searchsorted(first, points, right=True) - torch.searchsorted(second, points, right=True)
    return int(gaps.abs().max()) / len(first)
