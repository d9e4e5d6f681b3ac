"""The failure that a command is about."""

import ast
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from msgspec import structs

from mpsrepro.common.syntax import parse_or_none, statement_at, statements_in
from mpsrepro.data.family import Family
from mpsrepro.data.outcome import Outcome, merge_runs
from mpsrepro.data.repro import Repro
from mpsrepro.failure.rate import FAILURES_TO_KNOW, MOST_RUNS, Rate
from mpsrepro.failure.same import Symptom, same_failure
from mpsrepro.probe.protocol.device_names import kind_of
from mpsrepro.session.session import Tester

Seen = Literal["shown", "absent", "unclear"]
"""What a run says of a failure. It is `unclear` if it failed otherwise, or could not have shown this one."""

_RUNS_IF_STEADY = 9
_RUNS_IF_FLAKY = 30
_PATIENCE = 60.0
"""Seconds for one series of repeated runs."""


@dataclass(frozen=True)
class Failure:
    repro: Repro
    outcome: Outcome
    """How the repro failed, with its runs counted."""
    was_stopped: bool = False
    """It is from a program that had to be ended with Ctrl-C, and that cannot be run again."""
    is_measured: bool = False

    @property
    def rate(self) -> Rate:
        outcome = self.outcome
        if outcome.growth and outcome.failures == outcome.runs:  # a leak is measured over many repetitions
            return Rate(max(outcome.runs, _RUNS_IF_STEADY))
        return Rate(outcome.failures, outcome.runs - outcome.failures)

    @property
    def needs_watching(self) -> bool:
        return self.outcome.found_by_watching

    @cached_property
    def statement(self) -> str | None:
        """The one that fails. A damaged heap has none, since it is noticed at any later allocation."""
        is_placed = self.outcome.family != Family.HEAP_CORRUPTION
        return statement_at(self.repro.source, self.outcome.line) if is_placed else None

    def judge(self, outcome: Outcome) -> Seen:
        """What a run of the repro says, on any build."""
        return self._seen(
            outcome, same_failure(self.outcome, outcome) or self._hangs_in_the_same_loop(outcome)
        )

    def judge_other(self, outcome: Outcome, edited: str | None = None) -> Seen:
        """What a run of another script says, on the same build.

        `edited` is that script's text if it is an edit of the repro, which must fail at the same statement.
        """
        # A flaky op may be right in the watched run, and an added assertion words a wrong result anew.
        is_unnamed = (
            self.outcome.verdict == outcome.verdict == "mismatch" and self.outcome.op and not outcome.op
        )
        is_same = self.is_like(Symptom.of(outcome)) or bool(is_unnamed and self.rate.is_flaky)
        if is_same and edited is not None and self.statement:
            is_same = statement_at(edited, outcome.line) in {self.statement, *statements_in(*self._loops)}
        return self._seen(outcome, is_same)

    def is_like(self, symptom: Symptom) -> bool:
        """Whether a call that was made outside the repro fails in this way."""
        return same_failure(self.outcome, symptom, same_source=False)

    def is_as_clear(self, outcome: Outcome) -> bool:
        """Whether a run that shows it still names the op, and needs no more watching than it did."""
        return bool(outcome.op or not self.outcome.op) and outcome.found_by_watching <= self.needs_watching

    def measured(self, tester: Tester) -> "Failure":
        """The failure with its rate measured, as far as time allows. A hang or a leak is not run again."""
        is_costly = tester.options.watch == "only" or self.outcome.verdict in ("timeout", "memory", "leak")
        if is_costly or self.is_measured or self.rate.is_known:
            return self
        tester.say("counting how often it fails")
        earlier = [self.outcome]
        if not self.rate.is_flaky:
            earlier += self._repeat(self._watching_if_needed(tester), self.repro, range(1, _RUNS_IF_STEADY))
            if all(outcome.failed for outcome in earlier):
                runs = sum(outcome.runs for outcome in earlier)
                return replace(
                    self, outcome=structs.replace(self.outcome, runs=runs, failures=runs), is_measured=True
                )
        # A series of its own, since the earlier runs stopped at a failure and would overstate the rate.
        counted: list[Outcome] = []
        for outcome in self._repeat(tester, self.repro, range(MOST_RUNS), "rate"):
            counted.append(outcome)
            if len(counted) >= _RUNS_IF_FLAKY and sum(each.failed for each in counted) >= FAILURES_TO_KNOW:
                break
        is_mixed = len({outcome.failed for outcome in counted}) > 1
        return replace(self, outcome=_merged(counted if is_mixed else earlier + counted), is_measured=True)

    def is_absent(self, tester: Tester, repro: Repro | None = None) -> bool:
        """Whether the repro, or an edit of it, passes there as often as the rate demands."""
        needed = self.rate.runs_to_rule_out
        if needed > MOST_RUNS or tester.options.watch == "only":
            return False
        tester.say(f"checking that it passes {needed} times on {tester.build.short_name}")
        passes = 0
        for outcome in self._repeat(
            self._watching_if_needed(tester), repro or self.repro, range(needed), "check"
        ):
            if not self.would_have_shown(outcome):
                return False
            passes += 1
        return passes == needed

    def would_have_shown(self, outcome: Outcome) -> bool:
        """Whether the run passed, and was of a kind in which this failure can show."""
        if outcome.verdict != "pass":
            return False
        if self.outcome.verdict == "leak":
            return outcome.growth is not None
        return outcome.was_watched or not self.needs_watching

    def _seen(self, outcome: Outcome, is_same: bool) -> Seen:
        if kind_of(outcome.device or "") != kind_of(self.outcome.device or ""):
            return "unclear"
        if is_same:
            return "shown"
        # Where only watching found another failure, the untouched run passed.
        is_hidden = outcome.failed and outcome.found_by_watching and not self.needs_watching
        return "absent" if is_hidden or self.would_have_shown(outcome) else "unclear"

    @cached_property
    def _loops(self) -> list[ast.While | ast.For]:
        """For a hang, the loops around its line: the limit stops an endless loop at any of its lines."""
        tree = parse_or_none(self.repro.source) if self.outcome.verdict == "timeout" else None
        loops = [node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.While | ast.For)]
        return [loop for loop in loops if _holds(loop, self.outcome.line)]

    def _hangs_in_the_same_loop(self, outcome: Outcome) -> bool:
        return outcome.verdict == "timeout" and any(_holds(loop, outcome.line) for loop in self._loops)

    def _watching_if_needed(self, tester: Tester) -> Tester:
        return tester.with_options(watch="second" if self.needs_watching else "off")

    def _repeat(self, tester: Tester, repro: Repro, runs: range, series: str = "") -> Iterator[Outcome]:
        """A few runs at a time, without their output shown, until the time is up or one is skipped."""
        deadline, at_once = time.monotonic() + _PATIENCE, 2 * tester.session.runner.jobs
        if self.outcome.verdict != "timeout" and (self.outcome.seconds or 0) > _PATIENCE:
            return
        while runs and time.monotonic() < deadline:
            now, runs = runs[:at_once], runs[at_once:]
            for outcome in tester.repeat(structs.replace(repro, is_program=False), now, series):
                if outcome.verdict == "skip":
                    return
                yield outcome


def _holds(loop: ast.stmt, line: int | None) -> bool:
    return loop.lineno <= (line or 0) <= (loop.end_lineno or 0)


def _merged(outcomes: Sequence[Outcome]) -> Outcome:
    """A trial is two runs. Where the untouched one can fail, only that counts, as under plain `python`."""
    failed = [outcome for outcome in outcomes if outcome.failed]
    named = [outcome for outcome in failed if outcome.op]
    failed = [outcome for outcome in failed if not outcome.found_by_watching] or failed
    clearest = merge_runs([outcome for outcome in failed if outcome.op] or failed)
    if not clearest.op and (watched := next((o for o in named if o.verdict == clearest.verdict), None)):
        clearest = structs.replace(
            clearest, op=watched.op, findings=watched.findings, saved_call=watched.saved_call
        )
    runs, failures = sum(outcome.runs for outcome in outcomes), sum(outcome.failures for outcome in failed)
    return structs.replace(clearest, runs=runs, failures=failures)
