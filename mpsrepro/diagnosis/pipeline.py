"""Make the runs that a diagnosis rests on."""

from dataclasses import replace

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.diagnosis.blame import blame, is_on_cpu
from mpsrepro.diagnosis.history import History
from mpsrepro.diagnosis.result import Diagnosis, Workaround
from mpsrepro.diagnosis.workarounds import find_workaround
from mpsrepro.reduce.lab import Lab

PATIENCE = 20.0
"""Seconds for each run: an hour of training is not repeated on the CPU."""


def diagnose(lab: Lab, repro: Repro, failure: Outcome, history: History) -> Diagnosis:
    """With `--watch-once` the repro is not run again, and only what is known already counts."""
    timeout = min(PATIENCE, lab.options.timeout or PATIENCE)
    lab = replace(lab, options=structs.replace(lab.options, timeout=timeout))
    quiet, control = structs.replace(repro, is_program=False), None
    if not is_on_cpu(failure) and lab.options.watch != "only":
        lab.say("the control run on the CPU")
        control = lab.run(lab.trial(quiet, device="cpu", watch="off"))
    kind, reason = blame(failure, _if_telling(control, failure, timeout), history.elsewhere)
    workarounds = [_passing_version(history)]
    is_steady = failure.failures == failure.runs  # or else a try could pass by chance
    if control and control.verdict == "pass" and is_steady and kind != "program":
        lab.say("trying workarounds")
        workarounds.insert(0, find_workaround(lab, quiet, failure))
    return Diagnosis(kind=kind, reason=reason, workarounds=tuple(filter(None, workarounds)))


def _if_telling(control: Outcome | None, failure: Outcome, timeout: float) -> Outcome | None:
    """A control that had less time than the repro had cannot show that it hangs there too."""
    was_cut_short = control is not None and control.verdict == "timeout" and timeout == PATIENCE
    return None if was_cut_short and failure.verdict == "timeout" else control


def _passing_version(history: History) -> Workaround | None:
    """A release for choice, and the newest."""
    failing = {tried.name for tried in history.having("fails")}
    passing = [tried for tried in history.having("passes") if tried.name not in failing]
    best = max(passing, key=lambda tried: (not tried.version.is_prerelease, tried.version), default=None)
    return Workaround(kind="version", advice=f"Use torch {best.name}") if best else None
