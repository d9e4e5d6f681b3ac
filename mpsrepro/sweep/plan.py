"""Which cases are made of an op's samples. The probe drops those that the CPU does not accept."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from mpsrepro.probe.protocol.axes import (
    BACKWARD,
    EXTREME,
    FLOATS,
    FORMS,
    FUNCTION,
    LARGE,
    MIXED_DTYPES,
    OUT,
    RANKS,
    STRIDES,
    Case,
)
from mpsrepro.probe.protocol.calls import CallSample

_USUAL_DTYPES = ("float32", "int32")
_LARGE_DTYPES = ("float32", "float16", "int32")


class OpCases(NamedTuple):
    op: str
    samples: Sequence[CallSample]
    cases: list[Case]


def plan_in_full(op: str, samples: Sequence[CallSample], dtypes: Sequence[str], crossed: int) -> OpCases:
    """The first `crossed` samples get each layout in each dtype, and the others only in the usual dtypes."""
    cases = [
        case
        for index, sample in enumerate(samples)
        for case in _cases(index, _has_several_tensors(sample), dtypes, is_crossed=index < crossed)
        if _makes_sense(case)
    ]
    return OpCases(op, samples, cases)


def plan_scouting(op: str, samples: Sequence[CallSample], failing: Sequence[Case]) -> OpCases:
    """What made one op fail, tried on another."""
    return OpCases(op, samples, [case._replace(sample=n) for n in range(len(samples)) for case in failing])


def _cases(sample: int, several: bool, dtypes: Sequence[str], is_crossed: bool) -> Iterator[Case]:
    """Layout by layout, since the probe has to find a shape for each."""
    for layout in STRIDES + RANKS:
        varied = dtypes if is_crossed or layout == "contiguous" else _USUAL_DTYPES
        yield from (Case(sample, form, dtype, layout) for dtype, form in product(varied, FORMS))
        if several and layout == "contiguous":
            yield from (Case(sample, form, dtype, layout) for dtype, form in product(MIXED_DTYPES, FORMS))
        elif several and layout in STRIDES:
            for dtype, form, part in product(_USUAL_DTYPES, FORMS, ("first", "others")):
                yield Case(sample, form, dtype, layout, part)
    if is_crossed:
        yield from (Case(sample, FUNCTION, dtype, EXTREME) for dtype in dtypes)
        for layout in LARGE:
            varied = _LARGE_DTYPES[: 1 if layout == "huge" else None]
            yield from (
                Case(sample, form, dtype, layout) for dtype, form in product(varied, _large_forms(layout))
            )


def _large_forms(layout: str) -> Sequence[str]:
    return FORMS if layout == "wide" else [FUNCTION]


def _makes_sense(case: Case) -> bool:
    if case.form == OUT:
        return case.layout != "expanded" and case.part == "all"
    return case.form != BACKWARD or case.dtype in FLOATS


def _has_several_tensors(sample: CallSample) -> bool:
    return len(sample["call"]["storages"]) > 1
