"""Judge what the device gave against the reference."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import torch

from ..calls import constant_name
from ..protocol.events import FindingData
from . import reference, traits
from .accumulation import gathered_error, has_partial_results, is_product_of_elements, largest_on_the_way
from .call import Call
from .dropout import wrong_share
from .finding import finding, wrong_values
from .random_ops import judge_random
from .small_values import wrong_small_elements
from .subnormals import flushed, is_subnormal
from .tolerance import Override, Precision, all_finite, beyond_float64, beyond_rounding, is_inexact
from .unspecified import OPEN_FORMULA, excuses, groups_nan, left_to_the_formula, what_is_undefined

_FLUSHES = "the device takes subnormal inputs for zero"


class NotCompared(Exception):
    """The message is the reason, in words that follow an op's name."""


class CpuRefuses(NotCompared):
    def __init__(self, *errors: Exception) -> None:
        """What it raised for the call as it is, and then in float64."""
        super().__init__(_reason_for(errors[0]))
        self.errors = [error.with_traceback(None) for error in errors]


class Judgement(NamedTuple):
    finding: FindingData | None = None
    not_compared: str | None = None
    """The reason, if the call could not be judged."""
    makes_non_finite: bool = False
    """The call made NaN or infinity from finite inputs."""
    cpu_does_too: bool = True
    excuse: str | None = None
    """Why a result that is not the CPU's is no fault."""
    is_finite: bool = False
    """All of its results are known to be."""


def as_tensor(result: Any) -> torch.Tensor | None:
    """Some ops give Python numbers."""
    if isinstance(result, (float, complex)):
        return torch.tensor(
            result, dtype=torch.complex128 if isinstance(result, complex) else torch.float64, device="cpu"
        )
    if isinstance(result, int):
        return torch.tensor(result if abs(result) < 1 << 63 else result - (1 << 64), device="cpu")
    return result if isinstance(result, torch.Tensor) else None


class Comparison:
    """`call` is the device's, `host` its twin from before it ran, and `got` its results, read to the host.

    Unless the op is random, judging needs neither the device nor its present settings.
    """

    def __init__(self, call: Call, host: Call, got: list[Any], override: Override) -> None:
        self.call = call if reference.is_random(host) else host.as_if_on(call.device)
        self.host, self.override = host, override
        self.got: list[Any] = [as_tensor(result) for result in got]
        self.knows_dtypes = True
        self.excuse: str | None = None
        self._uses_tf32 = traits.uses_tf32(call)

    @functools.cached_property
    def expected(self) -> list[Any]:
        return self._lined_up(self._run_reference())

    def judge(self, known_wrong: int | None = None) -> Judgement:
        """If another piece has shown a result to be `known_wrong`, its wrong elements are only counted."""
        if known_wrong is not None:
            return Judgement(self._count(known_wrong))
        pairs = [
            (index, got, expected)
            for index, (got, expected) in enumerate(zip(self.got, self.expected))
            if got is not None and expected is not None
        ]
        if not pairs:
            raise NotCompared("gives nothing to compare")
        if groups_nan(self.host):
            raise NotCompared("was given NaN, which may count as one value or as many")
        if share := wrong_share(self.host):
            return self._judgement(self._labelled(share, 0))
        for check in (self._check_form, self._check_values):
            for index, got, expected in pairs:
                found = check(index, got, expected)
                if found is not None:
                    return self._judgement(self._labelled(found, index))
        return self._judgement(None)

    def _count(self, index: int) -> FindingData | None:
        got = self.got[index]
        expected = self.expected[index].to(got.dtype)
        if is_equal(got, expected):
            return None
        bad = self._plainly_wrong(index, got, expected)
        return self._labelled(wrong_values(bad, expected, got), index) if bad.any() else None

    def _precision(self, got: torch.Tensor) -> Precision:
        return traits.precision_of(self.call, got, self._uses_tf32)

    def _judgement(self, found: FindingData | None) -> Judgement:
        is_finite = all(all_finite(got) for got in self.got if got is not None)
        if is_finite or not self._inputs_are_finite():
            return Judgement(found, excuse=self.excuse, is_finite=is_finite)
        on_cpu = not all(all_finite(expected) for expected in self.expected if expected is not None)
        return Judgement(found, None, True, on_cpu and not (found and found.get("non_finite")), self.excuse)

    def _run_reference(self) -> list[Any]:
        try:
            run = reference.through_float32 if traits.is_slow_on_cpu(self.call) else reference.on_cpu
            return run(self.host)
        except Exception as error:
            refusal = error.with_traceback(None)
        # The CPU lacks many half-precision kernels, and mixes dtypes less freely than a GPU.
        self.knows_dtypes = False
        try:
            return reference.in_float64(self.host)
        except Exception as error:
            raise CpuRefuses(refusal, error) from None

    def _lined_up(self, results: list[Any]) -> list[Any]:
        return [as_tensor(result) for result in reference.lined_up(self.host, results, len(self.got))]

    def _labelled(self, found: FindingData, index: int) -> FindingData:
        return {**found, "result": index if len(self.got) > 1 else None}

    def _check_form(self, index: int, got: torch.Tensor, expected: torch.Tensor) -> FindingData | None:
        if len(self.got) != len(self.expected):
            return finding("shape", f"gives {len(self.got)} results where the CPU gives {len(self.expected)}")
        if got.shape != expected.shape:
            if (
                self.call.backend != "cpu"
                and self._flushed
                and self._flushed.expected[index].shape == got.shape
            ):
                raise NotCompared("has subnormal inputs, and its shape depends on whether they count as zero")
            return finding(
                "shape", f"gives shape {list(got.shape)} where the CPU gives {list(expected.shape)}"
            )
        if (
            got.dtype != expected.dtype
            and self.knows_dtypes
            and not traits.dtype_may_differ(self.call, index)
        ):
            ours, theirs = constant_name(got.dtype), constant_name(expected.dtype)
            return finding("dtype", f"gives {ours} where the CPU gives {theirs}")
        return None

    def _check_values(self, index: int, got: torch.Tensor, expected: torch.Tensor) -> FindingData | None:
        expected = expected.to(got.dtype)
        if reference.is_random(self.call):
            return judge_random(self.call, self.host, got, expected) if index == 0 else None
        if not got.numel() or is_equal(got, expected):
            return None
        bad = self.wrong_elements(index, got)
        if bad.any() and self.call.backend != "cpu" and self._flushed is not None:
            still = self._flushed.wrong_elements(index, got)
            if is_inexact(got) and not self._precision(got).roundings:
                still |= is_subnormal(expected)  # moving a number is no arithmetic
            bad = self._except(bad, still, _FLUSHES)
        if bad.any() and self.call.backend != "cpu" and not self._inputs_are_finite():
            excused = left_to_the_formula(self.host, got, expected)
            bad = bad if excused is None else self._except(bad, ~excused, OPEN_FORMULA)
        if not bad.any():
            return self._check_small_values(got, expected) if index == 0 else None
        if traits.spreads_non_finite(self.call) and not self._inputs_are_finite(masks=False):
            raise NotCompared("was given NaN or infinity, which each algorithm spreads in its own way")
        if traits.is_solver(self.call) and not (expected.isfinite().all() or got.isfinite().all()):
            raise NotCompared("overflows on the CPU too, and each algorithm spreads that in its own way")
        if not (bad & ~self._overflows_midway(index, got, expected)).any():
            raise NotCompared("overflows midway, so that the order of its terms decides")
        return wrong_values(bad, expected, got)

    def _check_small_values(self, got: torch.Tensor, expected: torch.Tensor) -> FindingData | None:
        if self.call.backend == "cpu" or self.override.given or self.excuse:
            return None
        try:
            bad = wrong_small_elements(self.host, got, expected, self._precision(got))
        except (RuntimeError, TypeError):  # the op has no float64 kernel, and the usual test has passed
            return None
        if bad is None or self._flushed is not None:
            return None
        return wrong_values(bad, expected, got)

    def wrong_elements(self, index: int, got: torch.Tensor) -> torch.Tensor:
        """A mask over one result."""
        expected, precision = self.expected[index].to(got.dtype), self._precision(got)
        if expected.shape != got.shape:
            return torch.ones_like(got, dtype=torch.bool)
        bad = self._plainly_wrong(index, got, expected)
        if bad.any() and precision.roundings and precision.eps and not self.override.given:
            bad = self._after_second_look(bad, index, expected, precision)
        return bad

    def _plainly_wrong(self, index: int, got: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        bad = beyond_rounding(got, expected, self._precision(got), self.override)
        if bad.any():
            undefined = torch.as_tensor(self._excuses[index], device="cpu")
            if undefined.any():
                return self._except(bad, ~undefined, what_is_undefined(self.call))
        return bad

    def _after_second_look(
        self, bad: torch.Tensor, index: int, expected: torch.Tensor, precision: Precision
    ) -> torch.Tensor:
        got, exact = self.got[index], self._exact[index]
        if got is None or exact is None or exact.shape != got.shape:
            return bad
        runs = self._nudged(precision.eps) if is_inexact(got) else []
        nudged = [run[index] for run in runs if run[index].shape == got.shape]
        bad = bad & beyond_float64(got, expected, exact, nudged, precision)
        if not bad.any() or not is_inexact(got) or self.call.backend == "cpu":
            return bad
        gathered = gathered_error(self.host, exact, torch.finfo(got.dtype).eps, index)
        if gathered is None:
            return bad
        still, dtype = (
            beyond_float64(got, expected, exact, nudged, precision, gathered),
            constant_name(got.dtype),
        )
        if not (bad & still).any() and gathered[bad].max() > exact.abs().max():
            raise NotCompared(f"adds up too many terms for {dtype} to be sure of any digit")
        return self._except(bad, still, f"it rounds to {dtype} after each term, in an order of its own")

    def _except(self, bad: torch.Tensor, still: torch.Tensor, excuse: str) -> torch.Tensor:
        """The elements that stay wrong. The excuse is kept if it clears any."""
        if (bad & ~still).any():
            self.excuse = excuse
        return bad & still

    def _overflows_midway(self, index: int, got: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        """Where a sound kernel may overflow. For a sum in float16, only the CPU's own overflow shows that."""
        precision = self._precision(got)
        is_half = got.dtype == torch.float16 and not is_product_of_elements(self.host)
        is_bounded = has_partial_results(self.host) and self._inputs_are_finite()
        may = not precision.elementwise if is_half else is_bounded
        exact = self._exact[index] if may and is_inexact(got) and precision.roundings else None
        if exact is None or exact.shape != got.shape:
            return torch.zeros_like(got, dtype=torch.bool)
        if not is_half:
            is_vast = largest_on_the_way(self.host) > torch.finfo(got.dtype).max
            return is_vast & ~(got.isfinite() & expected.isfinite())
        fits = exact.to(got.dtype).isfinite()
        return ~expected.isfinite() & exact.isfinite() & (fits | got.isnan())

    @functools.cached_property
    def _flushed(self) -> Comparison | None:
        host = flushed(self.host)
        if host is None:
            return None
        other = Comparison(self.call, host, self.got, self.override)
        other._uses_tf32 = self._uses_tf32
        try:
            return other if other.expected else None
        except NotCompared:
            return None

    @functools.cached_property
    def _excuses(self) -> list[Any]:
        return excuses(self.host, self.got, self.expected)

    @functools.cached_property
    def _exact(self) -> list[Any]:
        try:
            return self._lined_up(reference.in_float64(self.host))
        except (RuntimeError, TypeError, ValueError):
            return [None] * len(self.got)

    def _nudged(self, eps: float) -> list[list[Any]]:
        if eps not in self._nudged_runs:
            self._nudged_runs[eps] = [
                self._lined_up(run) for run in reference.nudged_in_float64(self.host, eps)
            ]
        return self._nudged_runs[eps]

    @functools.cached_property
    def _nudged_runs(self) -> dict[float, list[list[Any]]]:
        return {}

    def _inputs_are_finite(self, masks: bool = True) -> bool:
        ignored = [] if masks else [self.host.named.get(name) for name in ("attn_mask", "attn_bias")]
        if not masks and self.host.named.get("beta") == 0:  # PyTorch promises that NaN there does not spread
            ignored.append(self.host.named.get("self"))
        values = [as_tensor(value) for value in self.host.read if not any(value is mask for mask in ignored)]
        return all(all_finite(value) for value in values if value is not None)


def is_equal(got: torch.Tensor, expected: torch.Tensor) -> bool:
    try:
        return bool(torch.equal(got, expected))
    except RuntimeError:  # the narrowest dtypes have no such kernel
        return False


def _reason_for(error: Exception) -> str:
    if isinstance(error, NotImplementedError):
        return "has no CPU kernel"
    first_line = str(error).partition("\n")[0][:200]
    return f"ran on the device, but the CPU refuses it ({first_line})"
