"""What must be ruled out before PyTorch is blamed: chance, and our own sandbox."""

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import DEFAULT_TIMEOUT, NO_REPRO
from mpsrepro.diagnosis.result import ONLY_IN_SANDBOX, SEEN_ONCE
from mpsrepro.failure.failure import Failure
from mpsrepro.opcall.description import decode_call
from mpsrepro.probe.protocol.tasks import ReplayCall
from mpsrepro.reduce.op.lifting import lift_op
from mpsrepro.reduce.op.oracle import OpOracle
from mpsrepro.reduce.op.starts import find_start, scripts_of_call
from mpsrepro.session.session import Tester, Untestable

_QUICK_SECONDS = 5
_VALUES = "values.bin"


def find_doubt(tester: Tester, failure: Failure, *, may_leave_sandbox: bool = True) -> str | None:
    """Why the failure cannot be laid to PyTorch yet, or None if it can."""
    if not _is_repeatable(tester, failure):
        return SEEN_ONCE
    return ONLY_IN_SANDBOX if may_leave_sandbox and _needs_the_sandbox(tester, failure) else None


def _is_repeatable(tester: Tester, failure: Failure) -> bool:
    outcome = failure.outcome
    in_both_runs = tester.options.watch == "second" and outcome.op and not outcome.found_by_watching
    if outcome.failures > 1 or in_both_runs or outcome.builds_up:
        return True

    def call_fails_again() -> bool:
        return bool(outcome.saved_call and find_start(tester, outcome.saved_call, failure))

    # Over so many elements, a script's `assert_close` takes far longer than the call and its comparison.
    if failure.is_huge and _is_wrong_again(tester, outcome):
        return True
    if tester.options.watch == "only":
        return call_fails_again()
    if failure.repro.is_program or ((outcome.seconds or 0) > _QUICK_SECONDS and not failure.is_huge):
        return call_fails_again() or failure.comes_back(tester)
    return failure.comes_back(tester) or call_fails_again()


def _is_wrong_again(tester: Tester, outcome: Outcome) -> bool:
    """Whether the saved call gives wrong values in a process of its own, compared as in watching."""
    saved, finding = outcome.saved_call, outcome.finding
    if saved is None or finding is None or finding.kind != "values" or not finding.samples:
        return False
    tester.say(f"making the call of {finding.op.name} again, alone")
    result, index = finding.result or 0, list(finding.samples[0].index)
    question = ReplayCall(saved.call, saved.saved, _VALUES, result, index)
    with_values = structs.replace(NO_REPRO, files={_VALUES: saved.data})
    try:
        replayed, _ = tester.with_options(device=saved.device).ask(question, with_values)
    except Untestable:
        return False
    return replayed.finding == finding.kind


def _needs_the_sandbox(tester: Tester, failure: Failure) -> bool:
    """Whether the saved call fails only in the sandbox. Nothing but our own script of it runs outside."""
    outcome, saved = failure.outcome, failure.outcome.saved_call
    if tester.options.trust or outcome.is_on_cpu or outcome.verdict not in ("crash", "error") or not saved:
        return False
    # The repro chose the call, and text could name a file.
    if decode_call(saved.call).takes_text:
        return False
    saved = structs.replace(saved, earlier=[])
    failure = Failure(failure.repro, structs.replace(outcome, saved_call=saved))
    outside = tester.with_options(
        trust=True, requirements=(), timeout=tester.options.timeout or DEFAULT_TIMEOUT
    )
    tester.say("trying the op's call outside the sandbox")
    scripts = scripts_of_call(tester, saved, failure)
    if not scripts or OpOracle(outside, failure, None).first_failing(scripts):
        return False
    lifted = lift_op(tester, failure)
    if lifted is None:
        return False
    return Failure(lifted.reduction.as_repro(), lifted.reduction.outcome).measured(tester).is_absent(outside)
