"""Make the runs that a diagnosis rests on."""

from msgspec import structs

from mpsrepro.bisect.result import Bisected
from mpsrepro.data.outcome import Outcome
from mpsrepro.diagnosis.blame import blame, rests_on_control
from mpsrepro.diagnosis.history import History, recorded_history, settle_history
from mpsrepro.diagnosis.result import Diagnosis, Workaround
from mpsrepro.diagnosis.workarounds import find_workaround, workarounds_to_try
from mpsrepro.failure.failure import Failure
from mpsrepro.probe.protocol.device_names import kind_of
from mpsrepro.session.session import Session, Tester

PATIENCE = 20.0
"""Seconds for each run: an hour of training is not repeated on the CPU."""


def diagnose(
    tester: Tester, failure: Failure, *, brief: bool = False, runs_other_builds: bool = True
) -> tuple[Diagnosis, History]:
    """Whose bug it is and what helps. With `--watch-once` the repro is not run again.

    With `brief`, no change to the repro is tried, and not even the op's call runs outside the sandbox.
    """
    from mpsrepro.diagnosis.doubts import find_doubt  # it brings numpy, which a run that passes can spare

    if runs_other_builds:
        failure, history = settle_history(tester, failure)
    else:
        history = recorded_history(tester, failure)
    time_limited = tester.with_options(timeout=min(PATIENCE, tester.options.timeout or PATIENCE))
    on_cpu = time_limited.with_options(device="cpu", watch="off")
    may_run_again = not failure.outcome.is_on_cpu and tester.options.watch != "only"
    tries = workarounds_to_try(time_limited, failure) if may_run_again and not brief else []
    control = None
    if may_run_again and (tries or rests_on_control(failure.outcome, history.elsewhere)):
        control = _control_run(on_cpu, failure)
    kind, reason = blame(failure.outcome, control, history.elsewhere)
    passed_on_cpu = control is not None and control.verdict == "pass"
    if (
        passed_on_cpu
        and failure.outcome.op is None
        and kind != blame(failure.outcome, None, history.elsewhere)[0]
    ):
        # Nothing else ties it to the device, so one lucky pass on the CPU must not.
        failure = failure.measured(tester)
        if not failure.is_absent(on_cpu):
            passed_on_cpu, kind = False, "unclear"
            reason = "It passed on the CPU, but not often enough to tell that from chance."
    if kind in ("pytorch", "macos") and (doubt := find_doubt(tester, failure, may_leave_sandbox=not brief)):
        return Diagnosis(kind="unclear", reason=doubt), history
    workarounds = [_passing_version(history)]
    if passed_on_cpu and kind != "program":
        workarounds.insert(0, find_workaround(time_limited, failure, tries))
    helping, device = tuple(filter(None, workarounds)), kind_of(failure.outcome.device or "cpu")
    return Diagnosis(kind=kind, reason=reason, workarounds=helping, device=device), history


def diagnose_bisect(session: Session, bisected: Bisected) -> Diagnosis | None:
    """A diagnosis where no build passes. A change between two builds says by itself whose bug it is.

    A library's change does not: there is a diagnosis if it only uncovers a fault or a limit of the device.
    """
    if bisected.answer.stage == "package" and (bad := bisected.answer.failing):
        if not bad.outcome.failed or (bad.outcome.is_on_cpu and bad.outcome.op is None):
            return None
        diagnosis = diagnose(session.tester(bad.build), Failure(bisected.searched, bad.outcome))[0]
        return diagnosis if diagnosis.kind in ("pytorch", "macos", "mps-limit") else None
    bad = next((each for each in bisected.answer.tested if each.mark == "bad" and each.outcome.failed), None)
    if bisected.answer.status != "always-fails" or bad is None:
        return None
    return diagnose(session.tester(bad.build), Failure(bisected.searched, bad.outcome))[0]


def _control_run(on_cpu: Tester, failure: Failure) -> Outcome | None:
    """None where it tells nothing: with less time than the repro had, it cannot show that it hangs too."""
    on_cpu.say("the control run on the CPU")
    control = on_cpu.run(structs.replace(failure.repro, is_program=False))
    was_cut_short = control.verdict == "timeout" and on_cpu.options.timeout == PATIENCE
    return None if was_cut_short and failure.outcome.verdict == "timeout" else control


def _passing_version(history: History) -> Workaround | None:
    """Advice to use a build that passes: a release for choice, and the newest."""
    failing = {each.name for each in history.having("shown")}
    passing = [each for each in history.having("absent") if each.name not in failing]
    best = max(passing, key=lambda each: (not each.version.is_prerelease, each.version), default=None)
    return Workaround(kind="version", advice=f"Use torch {best.name}") if best else None
