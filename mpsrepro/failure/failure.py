"""The failure that a command is about."""

import ast
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Literal

from msgspec import structs

from mpsrepro.common.syntax import parse_or_none, statement_at, statements_in
from mpsrepro.common.text import counted
from mpsrepro.data.family import LACKS_A_FEATURE, UNSUPPORTED, Family
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import DEFAULT_TIMEOUT
from mpsrepro.failure.rate import FAILURES_TO_KNOW, MOST_RUNS, SURE, UNMEASURED, Rate
from mpsrepro.failure.same import Symptom, same_failure
from mpsrepro.probe.protocol.device_names import kind_of
from mpsrepro.session.session import Tester

Seen = Literal["shown", "absent", "unclear"]
"""What a run says of a failure. It is `unclear` if it failed otherwise, or could not have shown this one."""

_RUNS_IF_STEADY = 9
_RUNS_IF_FLAKY = 30
_MOST_RUNS_OF_A_PROGRAM = 2
_HUGE_RESULT = 1 << 22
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
        # A leak is measured over many repetitions. A program is not run again, but a kernel stays missing.
        is_steady = outcome.growth or (self.repro.is_program and outcome.family in UNSUPPORTED)
        if is_steady and outcome.failures == outcome.runs:
            return Rate(max(outcome.runs, _RUNS_IF_STEADY))
        return Rate(outcome.failures, outcome.runs - outcome.failures)

    @property
    def needs_watching(self) -> bool:
        return self.outcome.found_by_watching

    @property
    def is_huge(self) -> bool:
        """Whether the wrong result has so many elements that each watched run takes seconds."""
        return self.outcome.finding is not None and self.outcome.finding.total > _HUGE_RESULT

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
            is_same = statement_at(edited, outcome.line) in {
                self.statement,
                *statements_in(*self._loops[-1:]),
            }
        return self._seen(outcome, is_same)

    def is_like(self, symptom: Symptom) -> bool:
        """Whether a call that was made outside the repro fails in this way."""
        return same_failure(self.outcome, symptom, same_source=False)

    def is_as_clear(self, outcome: Outcome) -> bool:
        """Whether a run that shows it still names the op, and needs no more watching than it did."""
        return bool(outcome.op or not self.outcome.op) and outcome.found_by_watching <= self.needs_watching

    def counted_in(self, outcomes: Sequence[Outcome]) -> "Failure":
        """The failure with its rate over these runs. A run that fails in another way has missed it."""
        shown = [outcome for outcome in outcomes if self._is_in(outcome)]
        runs, failures = sum(each.runs for each in outcomes), sum(each.failures for each in shown)
        return replace(self, outcome=structs.replace(self.outcome, runs=runs, failures=failures))

    def measured(self, tester: Tester) -> "Failure":
        """The failure with its rate measured, as far as time allows.

        The user's own program is not run again for that, and nor is a hang or a leak.
        """
        is_costly = tester.options.watch == "only" or self.outcome.builds_up
        if is_costly or self.repro.is_program or self.is_measured or self.rate.is_known:
            return self
        tester.say("counting how often it fails")
        earlier, measured = [self.outcome], replace(self, is_measured=True)
        if not self.rate.is_flaky:
            earlier += self._repeat(self._watching_if_needed(tester), self.repro, range(1, _RUNS_IF_STEADY))
            if all(map(self._is_in, earlier)):
                return measured.counted_in(earlier)
        # A series of its own, since the earlier runs stopped at a failure and would overstate the rate.
        series: list[Outcome] = []
        for outcome in self._repeat(tester, self.repro, range(MOST_RUNS), "rate"):
            series.append(outcome)
            if len(series) >= _RUNS_IF_FLAKY and sum(map(self._is_in, series)) >= FAILURES_TO_KNOW:
                break
        runs = series if len(set(map(self._is_in, series))) > 1 else earlier + series
        clearest = _clearest([each for each in runs if self.judge(each) == "shown"] or [self.outcome])
        return replace(measured, outcome=clearest).counted_in(runs)

    def comes_back(self, tester: Tester) -> bool:
        """Whether it shows again in a fresh process, with no other trial running."""
        tester.say("seeing whether it fails again, alone")
        most = _MOST_RUNS_OF_A_PROGRAM - 1 if self.repro.is_program else UNMEASURED.runs_needed(SURE)
        runs = self._repeat(self._watching_if_needed(tester), self.repro, range(most), "again", alone=True)
        return any(map(self._is_in, runs))

    def is_absent(self, tester: Tester, repro: Repro | None = None) -> bool:
        """Whether the repro, or an edit of it, passes there as often as the rate demands."""
        needed = self.rate.runs_to_rule_out
        most = _MOST_RUNS_OF_A_PROGRAM if self.repro.is_program else MOST_RUNS
        if needed > most or tester.options.watch == "only":
            return False
        tester.say(f"checking that it passes {counted(needed, 'time')} on {tester.build.short_name}")
        runs = self._repeat(self._watching_if_needed(tester), repro or self.repro, range(needed), "check")
        return sum(1 for _ in takewhile(self.would_have_shown, runs)) == needed

    def would_have_shown(self, outcome: Outcome) -> bool:
        """Whether the run went well, and was of a kind in which this failure can show."""
        if self.outcome.family == Family.OP_ACCEPTS and outcome.verdict == "error":
            return self._refuses_the_call(outcome)
        if outcome.verdict != "pass":
            return False
        if self.outcome.verdict == "leak":
            return outcome.growth is not None
        return outcome.was_watched or not self.needs_watching

    def _refuses_the_call(self, outcome: Outcome) -> bool:
        """Where the bug is a missing check, a sound build does not pass: it raises at that call."""
        ours, theirs = (each.op.parsed.operation if each.op else None for each in (self.outcome, outcome))
        is_there = outcome.line == self.outcome.line and theirs in (ours, None)
        return is_there and outcome.family not in LACKS_A_FEATURE

    def _seen(self, outcome: Outcome, is_same: bool) -> Seen:
        if kind_of(outcome.device or "") != kind_of(self.outcome.device or ""):
            return "unclear"
        if is_same:
            return "shown"
        # Where only watching found another failure, the untouched run passed.
        is_hidden = outcome.found_by_watching and outcome.was_watched and not self.needs_watching
        return "absent" if is_hidden or self.would_have_shown(outcome) else "unclear"

    @cached_property
    def _loops(self) -> list[ast.While | ast.For]:
        """For a hang, the loops around its line, outermost first. A limit stops one at any line."""
        tree = parse_or_none(self.repro.source) if self.outcome.verdict == "timeout" else None
        loops = [node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.While | ast.For)]
        return [loop for loop in loops if _holds(loop, self.outcome.line)]

    def _hangs_in_the_same_loop(self, outcome: Outcome) -> bool:
        return outcome.verdict == "timeout" and any(_holds(loop, outcome.line) for loop in self._loops)

    def _watching_if_needed(self, tester: Tester) -> Tester:
        return tester.with_options(watch="second" if self.needs_watching else "off")

    def _is_in(self, outcome: Outcome) -> bool:
        """Whether a run counts towards the rate.

        A flaky bug may show at several lines. Where the untouched run can fail, only that counts.
        """
        if outcome.found_by_watching and not self.needs_watching:
            return False
        return "shown" in (self.judge(outcome), self.judge_other(outcome))

    def _repeat(
        self, tester: Tester, repro: Repro, runs: range, series: str = "", *, alone: bool = False
    ) -> Iterator[Outcome]:
        """A few runs at a time, without their output shown, until the time is up or one is skipped.

        Those made `alone` only confirm it, so one in which watching finds it again needs no untouched run.
        """
        deadline, at_once = time.monotonic() + _PATIENCE, 1 if alone else 2 * tester.session.runner.jobs
        quiet = structs.replace(repro, is_program=False)
        sought = self.outcome.signature if alone and self.needs_watching else None
        if tester.options.trust:  # they share the user's folder, and have no limit of their own
            tester, at_once = tester.with_options(timeout=tester.options.timeout or DEFAULT_TIMEOUT), 1
        if self.outcome.verdict != "timeout" and (self.outcome.seconds or 0) > _PATIENCE:
            return
        while runs and time.monotonic() < deadline:
            now, runs = runs[:at_once], runs[at_once:]
            trials = (tester.trial(quiet, number, series=series) for number in now)
            trials = (structs.replace(trial, failed_watched=sought) for trial in trials)
            for outcome in tester.session.run(trials):
                if outcome.verdict == "skip":
                    return
                yield outcome


def _holds(loop: ast.stmt, line: int | None) -> bool:
    return loop.lineno <= (line or 0) <= (loop.end_lineno or 0)


def _clearest(shown: Sequence[Outcome]) -> Outcome:
    """Of runs that show a failure, one that needs no watching and names the op, as far as any does."""
    clearest = min(shown, key=lambda outcome: (outcome.found_by_watching, outcome.op is None))
    named = next((outcome for outcome in shown if outcome.op), None)
    if clearest.op or named is None:
        return clearest
    return structs.replace(clearest, op=named.op, findings=named.findings, saved_call=named.saved_call)
