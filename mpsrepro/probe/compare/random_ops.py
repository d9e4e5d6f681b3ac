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

_SAMPLE = 1 << 18
_QUICK_SAMPLE = 1 << 14
_SURPRISE = 30
"""Two samples of one distribution are called different with a chance of about exp(-30)."""
_SLACK, _WIDE_SLACK = 0.01, 0.05
"""The wider is for half precision, and for distributions that a device may approximate."""
_APPROXIMATED = ("poisson", "binomial", "_standard_gamma", "_sample_dirichlet")
_EVENLY_SPREAD = ("uniform", "normal", "exponential", "rand", "rand_like", "randn", "randn_like")
_LEAST_DISTINCT = 0.6
_CONTINUOUS = ("uniform", "normal", "exponential", "cauchy", "log_normal")
_UNUSUAL_SEED = 0x9E3779B9


def judge_random(call: Call, host: Call, got: torch.Tensor, expected: torch.Tensor) -> FindingData | None:
    """`got` and `expected` are first results, of one shape and dtype."""
    if not got.numel() or got.is_complex():
        return None
    bad = _impossible(host, got if got.dtype == torch.float32 else got.double())
    if bad is not None and call.backend != "cpu":
        bad |= _at_open_end(host, got)
    if bad is not None and bad.any():
        detail = differing(bad, expected, got)
        return finding(
            "random", f"draws {detail['count']:,} of {got.numel():,} values that it never should", **detail
        )
    if _left_unchanged(host, got, expected) and torch.equal(_drawn_again(call), got):
        return finding("random", "leaves its tensor unchanged")
    if has_other_distribution(host, got, expected):
        return wrong_distribution(got, expected)
    if _repeats_itself(host, got, expected):
        return finding("repeats", "draws the same values again within one tensor")
    return None


def has_other_distribution(host: Call, got: torch.Tensor, expected: torch.Tensor) -> bool:
    return distance_beyond_chance(host, got, expected, _SURPRISE, _QUICK_SAMPLE) > 0


def wrong_distribution(got: torch.Tensor, expected: torch.Tensor) -> FindingData:
    ours, theirs = (
        f"mean {side.double().mean():.4g} and deviation {side.double().std():.4g}" for side in (got, expected)
    )
    return finding("distribution", f"draws from another distribution than the CPU ({ours}, against {theirs})")


def distance_beyond_chance(
    host: Call, got: torch.Tensor, expected: torch.Tensor, surprise: float, most: int = _SAMPLE
) -> float:
    """Positive if the Kolmogorov-Smirnov statistic is larger than it is with a chance of exp(-surprise)."""
    is_rough = host.schema.name in _APPROXIMATED or (got.is_floating_point() and got.element_size() < 4)
    chance = math.sqrt(surprise / min(got.numel(), most))
    if chance >= 1:
        return 0
    step = max(1, got.numel() // most)
    first, second = (
        _standardised(host, side).reshape(-1)[::step].double().nan_to_num().sort().values
        for side in (got, expected)
    )
    distance = max(_lead(first, second, got.dtype), _lead(second, first, got.dtype)) / len(first)
    return distance - chance - (_WIDE_SLACK if is_rough else _SLACK)


def _standardised(host: Call, values: torch.Tensor) -> torch.Tensor:
    """Where each element has a probability of its own, a draw counts only together with that."""
    if host.schema.name != "bernoulli":
        return values
    return values.double() - _chance_of_one(host)


def _chance_of_one(host: Call) -> torch.Tensor:
    named = host.named
    return torch.as_tensor(named["self"] if named.get("p") is None else named["p"], device="cpu").double()


def _lead(one: torch.Tensor, other: torch.Tensor, dtype: torch.dtype) -> int:
    """By how many values `one` gets ahead of `other`. Both are sorted, and may have rounded differently."""
    if dtype.is_floating_point:
        one = one + 4 * torch.finfo(dtype).eps * one.abs() + torch.finfo(dtype).tiny
    behind = torch.searchsorted(other, one, right=True)
    return int((torch.arange(1, len(one) + 1, device="cpu") - behind).max())


def _repeats_itself(host: Call, got: torch.Tensor, expected: torch.Tensor) -> bool:
    """Only where there are so many possible values that four repeats among a few cannot be chance."""
    if host.schema.name not in _EVENLY_SPREAD or got.dtype != torch.float32 or got.numel() < 8:
        return False
    ours, theirs = (side.reshape(-1)[:_QUICK_SAMPLE] for side in (got, expected))
    is_fine = theirs.std() > 2.0**-8 * theirs.abs().max() > 2.0**-100
    distinct, usual = len(ours.unique()), len(theirs.unique())
    return bool(is_fine and distinct <= min(_LEAST_DISTINCT * usual, usual - 4))


def _at_open_end(host: Call, got: torch.Tensor) -> torch.Tensor | bool:
    """Programs take the logarithm of an exponential draw, and of one minus a uniform one."""
    name, named = host.schema.name, host.named
    if name in ("rand", "rand_like", "uniform") and (named.get("from", 0), named.get("to", 1)) == (0, 1):
        return (got >= 1) | (got < 0)
    if name == "exponential":
        return got <= 0 if got.element_size() >= 4 and named["lambd"] < 1e20 else got < 0
    if name in ("randn", "randn_like", "normal") and not any(map(torch.is_tensor, _parameters(host))):
        return got.isinf() & (abs(named.get("mean", 0)) + named.get("std", 1) < 1000)
    if name in ("randint", "randint_like") and not got.is_floating_point():
        return got.double() == named["high"] if abs(named["high"]) < 1 << 53 else False
    return False


def _parameters(host: Call) -> list[Any]:
    return [host.named.get("mean"), host.named.get("std")]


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
        chance = _chance_of_one(host)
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
