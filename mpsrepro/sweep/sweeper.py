"""A sweep under way. It keeps counts, and the cases of only those ops that fail."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from mpsrepro.probe.protocol.axes import DTYPES, MIXED_DTYPES, Case
from mpsrepro.probe.protocol.calls import CallSample
from mpsrepro.session.session import Tester
from mpsrepro.sweep.causes import bug_of, grouped
from mpsrepro.sweep.confirming import confirm, failing_ops_in
from mpsrepro.sweep.plan import plan_in_full
from mpsrepro.sweep.result import Remark, Sweep
from mpsrepro.sweep.running import run_cases
from mpsrepro.sweep.tally import Tally


class Sweeper:
    def __init__(self, tester: Tester, dtypes: Sequence[str], sweep: Sweep) -> None:
        self._tester, self._dtypes = tester, dtypes
        self.sweep = sweep
        self.failing: list[Tally] = []

    def cover(self, samples: Mapping[str, Sequence[CallSample]], crossed: int) -> None:
        plans = (plan_in_full(op, its_samples, self._dtypes, crossed) for op, its_samples in samples.items())
        for tally in run_cases(self._tester, plans, len(samples), "sweeping"):
            self.count(tally)
            self._remark(tally)
            if tally.failed:
                self.failing.append(tally)

    def count(self, tally: Tally) -> None:
        self.sweep.ops += bool(tally.ran)
        self.sweep.cases += tally.ran
        self.sweep.passed += tally.passed.total()
        self.sweep.not_compared += tally.not_compared

    def conclude(self, first_op: str | None = None) -> Sweep:
        """`first_op` leads its group, and so is the one in the script."""
        failing_ops = sorted(failing_ops_in(self.failing), key=lambda each: (each.op != first_op, each.op))
        confirm(self._tester, failing_ops)
        for failing in failing_ops:
            if failing.outcome is None:
                reason = (
                    f"{failing.symptom.verdict} ({failing.symptom.signature}), but not in a fresh process"
                )
                cases = [case for _, case in failing.failures]
                self.sweep.remarks.append(_remark("unconfirmed", failing.op, reason, cases))
        groups = grouped((failing, failing.outcome) for failing in failing_ops if failing.outcome)
        bugs = [bug_of(self._tester, group) for group in groups]
        self.sweep.bugs = sorted(bugs, key=lambda bug: (first_op not in bug.ops, -bug.cases))
        return self.sweep

    def _remark(self, tally: Tally) -> None:
        op, remarks = tally.planned.op, self.sweep.remarks
        remarks += _by_reason("unsupported", op, tally.unsupported)
        remarks += _by_reason("untested", op, tally.untested)
        if not (tally.passed or tally.failed or tally.unsupported or tally.untested):
            reason = "its results cannot be compared" if tally.not_compared else "the CPU accepts no case"
            remarks.append(Remark(kind="untested", op=op, reason=reason, cases=tally.not_compared))


def _by_reason(
    kind: Literal["unsupported", "untested"], op: str, reasons: Mapping[Case, str]
) -> list[Remark]:
    cases: defaultdict[str, list[Case]] = defaultdict(list)
    for case, reason in reasons.items():
        cases[reason].append(case)
    return [_remark(kind, op, reason, its_cases) for reason, its_cases in cases.items()]


def _remark(
    kind: Literal["unsupported", "unconfirmed", "untested"], op: str, reason: str, cases: Iterable[Case]
) -> Remark:
    dtypes = [case.dtype for case in cases]
    in_order = tuple(dtype for dtype in DTYPES + MIXED_DTYPES if dtype in dtypes)
    return Remark(kind=kind, op=op, reason=reason, dtypes=in_order, cases=len(dtypes))
