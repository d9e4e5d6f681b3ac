"""Whose bug it is, from the failure's family, a control run on the CPU and other builds. Runs nothing."""

import re

from mpsrepro.data.family import PYTORCHS_OWN, RAISED_BY_ANYONE, SET_UP_WRONGLY, Family
from mpsrepro.data.outcome import Outcome
from mpsrepro.diagnosis.history import Elsewhere
from mpsrepro.diagnosis.result import Culprit
from mpsrepro.failure.same import same_failure
from mpsrepro.probe.protocol.device_names import kind_of

_LIMITS = {
    Family.FLOAT64: "It has no float64 or complex128.",
    Family.NOT_IMPLEMENTED: "This build has no kernel for that op or dtype.",
    Family.OUT_OF_MEMORY: "The device has less memory than the program asks for.",
}
# With one device these cannot happen, so a pass on the CPU says nothing.
_MIXED_DEVICES = re.compile(
    r"Placeholder storage has not been allocated|to be on the same device|must be on the same device"
    r"|device type tensor to numpy|Input type \(\S+\) and weight type \(\S+\) should be the same"
    r"|is on (cpu|CPU),? (but )?expected|on the same device as the indexed"
    r"|Expected a '\w+' device type for generator"
)


def blame(failure: Outcome, control: Outcome | None, elsewhere: Elsewhere) -> tuple[Culprit, str]:
    """`control` is the repro's unwatched run on the CPU, if one was made."""
    culprit, reason = _on_cpu(failure) if failure.is_on_cpu else _on_accelerator(failure, control)
    passes_elsewhere = elsewhere in ("passed-before", "passes")
    if culprit == "unclear" and passes_elsewhere:
        return "pytorch", "It passes on another build of torch."
    if culprit == "mps-limit" and elsewhere == "passed-before":
        return "pytorch", "MPS could do it on an older build of torch."
    if (
        culprit == "program"
        and passes_elsewhere
        and failure.family not in (Family.MISSING_API, *SET_UP_WRONGLY)
    ):
        return "unclear", f"{reason} But it passes on another build, so torch changed, on purpose or not."
    only_on_mps = kind_of(failure.device or "") == "mps" and not (control and same_failure(failure, control))
    if culprit == "pytorch" and elsewhere == "always-fails" and only_on_mps:
        return "macos", (
            f"{reason} But it fails on every torch that was tried, so the cause may lie in Apple's "
            "frameworks, or may have been in PyTorch all along. Another version of macOS would tell."
        )
    return culprit, reason


def _on_cpu(failure: Outcome) -> tuple[Culprit, str]:
    if _is_shown_wrong(failure):
        return "pytorch", "The op disagrees with itself on dense copies of its inputs."
    if failure.family == Family.INTERNAL_ASSERT or (failure.verdict == "crash" and failure.op):
        return "pytorch", "PyTorch breaks down on the CPU, where at worst it should raise a clear error."
    if failure.verdict == "error":
        return "program", "It fails on the CPU, with no accelerator involved."
    return "unclear", "It fails on the CPU, so there is no other device to compare it with."


def _on_accelerator(failure: Outcome, control: Outcome | None) -> tuple[Culprit, str]:
    if _is_shown_wrong(failure):
        return "pytorch", "Given the same inputs, the op gives another result on the CPU."
    if failure.family in SET_UP_WRONGLY:
        return "program", failure.explanation or ""
    if failure.verdict == "error" and _MIXED_DEVICES.search(failure.message or ""):
        return "program", "It uses a tensor on one device where one on another is needed."
    if control and _fails_there_too(failure, control):
        return _shared_with_cpu(failure, control)
    if failure.family in _LIMITS and kind_of(failure.device or "") == "mps":
        return "mps-limit", _LIMITS[failure.family]
    if control and (control.verdict == "pass" or _gets_further(failure, control)):
        return _device_only(failure, control)
    if failure.family in PYTORCHS_OWN:
        return "pytorch", "No input should make PyTorch fail an assertion in native code."
    if failure.finding and failure.finding.kind == "raises":
        return "pytorch", "Given the same inputs, the op works on the CPU."
    ended = f"ended in {control.verdict}: {control.first_line.rstrip('.')}" if control else "was not made"
    return "unclear", f"The control run on the CPU {ended}."


def _shared_with_cpu(failure: Outcome, control: Outcome) -> tuple[Culprit, str]:
    if control.family == Family.INTERNAL_ASSERT or (control.verdict == "crash" and failure.op):
        return "pytorch", "It breaks down on the CPU too, so the bug is not the device's."
    if control.verdict == failure.verdict:
        return "program", "It fails on the CPU too."
    return "program", (
        f"It fails on the CPU too, at the same line: {control.first_line.rstrip('.')}. "
        "The device should give that error as well."
    )


def _device_only(failure: Outcome, control: Outcome) -> tuple[Culprit, str]:
    there = "It passes on the CPU" if control.verdict == "pass" else "On the CPU it gets past that line"
    if failure.op is None and failure.was_watched and failure.family in RAISED_BY_ANYONE:
        if failure.coverage and failure.coverage.excused:
            reason, ops = next(iter(failure.coverage.excused.items()))
            return "unclear", f"{there}, but no op went wrong. It may count on {ops[0]}, where {reason}."
        return "unclear", (
            f"{there}, but no op was seen to go wrong. Its own check may be too strict, "
            "or may count on equal random numbers on both devices."
        )
    if failure.family == Family.MEMORY_LIMIT:
        return "unclear", f"{there}, but a device's buffers count towards --memory too."
    return "pytorch", f"{there}."


def _is_shown_wrong(failure: Outcome) -> bool:
    return failure.verdict == "mismatch" and failure.op is not None


def _fails_there_too(failure: Outcome, control: Outcome) -> bool:
    if control.verdict == "timeout":  # the CPU may just be slower
        return failure.verdict == "timeout" and failure.op is None
    if same_failure(failure, control) and failure.signature == control.signature:
        return True
    rejects_the_call = control.verdict == "error" and control.family != Family.NOT_IMPLEMENTED
    return _same_place(failure, control) and (rejects_the_call or same_failure(failure, control))


def _same_place(failure: Outcome, control: Outcome) -> bool:
    """Not by the repro's line: all of a program runs within its one call of `main()`."""
    frames = [*failure.stack, *(failure.finding.stack if failure.finding else ())]
    places = {(frame.function, frame.line) for frame in frames}
    return any((frame.function, frame.line) in places for frame in control.stack[-1:])


def _gets_further(failure: Outcome, control: Outcome) -> bool:
    """Only at the top level does a later line come later."""
    lines = [
        next((frame.line for frame in outcome.stack if frame.function == "<module>"), None)
        for outcome in (failure, control)
    ]
    return control.failed and lines[0] is not None and lines[1] is not None and lines[1] > lines[0]
