"""Random ops cannot be compared value by value: their range and their distribution are checked."""

from __future__ import annotations

import math
from typing import Any

import torch

from .call import Call
from .finding import Finding, differing, finding
from .tolerance import all_finite

_SAMPLE = 1 << 16
_SURPRISE = 30
"""Two samples of one distribution are called different with a chance of about exp(-30)."""
_SLACK = 0.05
"""For devices that round to half precision at another step."""


def judge_random(host: Call, got: torch.Tensor, expected: torch.Tensor) -> Finding | None:
    """`got` and `expected` are first results, of one shape and dtype."""
    if not got.numel() or got.is_complex():
        return None
    bad = _impossible(host, got if got.dtype == torch.float32 else got.double())
    if bad is not None and bad.any():
        detail = differing(bad, expected, got)
        return finding(
            "random", f"draws {detail['count']:,} of {got.numel():,} values that it never should", **detail
        )
    if got.numel() > 3 and host.schema.name in ("uniform", "normal") and _left_unchanged(host, got, expected):
        return finding("random", "leaves its tensor unchanged")
    if _distance(got, expected) > _SLACK + math.sqrt(_SURPRISE / min(got.numel(), _SAMPLE)):
        ours, theirs = (f"{side.double().mean():.4g}" for side in (got, expected))
        return finding(
            "random", f"draws from another distribution than the CPU (mean {ours}, against {theirs})"
        )
    return None


def _left_unchanged(host: Call, got: torch.Tensor, expected: torch.Tensor) -> bool:
    """A constant that is still there. The same seed would rightly bring back a tensor's varied values."""
    before = host.written[0] if host.written else None
    if before is None or not torch.equal(before, got):
        return False
    return bool(len(got.double().unique()) == 1 and len(expected.double().unique()) > 3)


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
    if name == "randperm":
        in_order = got.sort()
        misfits = in_order.values != torch.arange(len(got), device="cpu")
        return torch.zeros_like(misfits).scatter(0, in_order.indices, misfits)
    if name == "multinomial":
        inside = got.long().clamp(0, named["self"].shape[-1] - 1)
        enough = (named["self"] > 0).sum(-1, keepdim=True) >= (1 if named["replacement"] else got.shape[-1])
        return (inside != got) | (enough & (named["self"].gather(-1, inside) == 0))
    if name == "native_dropout" and named["p"] < 1:
        kept = named["input"].to(got.dtype) / (1 - named["p"])
        return (got != 0) & got.isfinite() & ~torch.isclose(got, kept, rtol=2.0**-5, atol=1e-6)
    if name in ("randn", "randn_like", "normal", "exponential") and _is_finite(host.read, host.written):
        return got.isnan()
    return None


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
