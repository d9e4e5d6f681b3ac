"""One outcome from the untouched run and the watched one. See docs/watching.md.

The untouched run's failure always stands, and so does its line, unless the device reported the failure
late. Watching adds the op, but only one that accounts for that failure. Where the untouched run passed, the
first finding decides the verdict. So it does where the run was only cut short afterwards, or crashed at exit.
A limit of the device that the repro caught is no finding, but a note.
"""

import re
import time
from collections.abc import Callable
from typing import Any

from msgspec import structs

from mpsrepro.data.family import CUT_SHORT, EXPLANATIONS, LIMITS, WRONG_RESULTS, Family
from mpsrepro.data.outcome import Coverage, Finding, Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Reply
from mpsrepro.opcall.description import DeviceName, Tensor, decode_call
from mpsrepro.probe.protocol.calls import device_of
from mpsrepro.probe.protocol.device_names import kind_of
from mpsrepro.probe.protocol.events import READ_TOO_SOON, EarlyCall, FindingKind, Site, WatchState
from mpsrepro.probe.protocol.op_names import parse_op
from mpsrepro.signatures.cause import Recognised
from mpsrepro.signatures.exceptions import describe_exception
from mpsrepro.signatures.recognise import recognise
from mpsrepro.trial.verdict import printed
from mpsrepro.trial.verdict.coverage import describe_coverage
from mpsrepro.trial.verdict.judge import what_followed
from mpsrepro.trial.verdict.slowness import with_slowness
from mpsrepro.trial.verdict.watch_log import WatchLog, finding_at

_COMPLAINS = re.compile(r"\b(raise |exit\()")
_DRAWS = re.compile(
    r"\._?(?:rand|normal|uniform|bernoulli|multinomial|poisson|binomial|exponential|geometric|cauchy"
    r"|log_normal|standard_gamma|sample_|rrelu|\w*dropout)"
)
_ERRORS_OF_FORM = {"shape": r"\b(shape|size|dim|unpack)", "dtype": r"\b(d|scalar ?)?types?\b"}
_LONG_IN_ONE_OP = 10.0
_MOST_EXCUSES = 3
_LONGEST_QUOTE = 200


def merge_watched(
    untouched: Outcome | None, reply: Reply, repro: Repro, is_known: Callable[[Finding], bool] | None = None
) -> Outcome:
    """`reply` is the watched run's, and `untouched` is None where that was the only one.

    `is_known` says whether even a plain call goes wrong so on this machine.
    """
    log, watched = WatchLog(reply, is_known), reply.outcome
    first = untouched or watched
    if watched.family == Family.GPU_VICTIM and not first.failed:
        return watched
    if first.verdict == "skip" and not (first.family in CUT_SHORT and log.counts):
        return first
    limits = [found for found in log.found if _is_other_limit(found[1], first)]
    log.found = [
        found for found in log.found if found not in limits and not _is_caught_refusal(found[1], first)
    ]
    outcome = structs.replace(
        first,
        findings=tuple(finding for _, finding in log.found),
        coverage=_coverage(untouched, reply, log),
    )
    if untouched is None and _ended_by_watching(watched, log):
        outcome = _untestable(outcome)
    if shown := _shown_by_refusal(outcome, log):
        note = f"The repro then ends at line {outcome.line}, where the CPU refuses such a call."
        outcome = _noted(_failed_by(*shown, structs.replace(outcome, line=None, exception=None), log), note)
    elif log.found and _ended_for_another_reason(outcome, watched, log):
        outcome = _failed_by(*log.found[0], _without_its_ending(outcome), log)
    elif outcome.failed and _is_repros_complaint(outcome, repro):
        outcome = _explained_by_wrong_result(outcome, log)
        if outcome.op is None and untouched is not None and watched.verdict == "pass":
            outcome = _explained_by_unfinished_copy(outcome, log)
    elif outcome.failed:
        outcome = _explained(outcome, watched, log)
    elif log.found:
        outcome = _failed_by(*log.found[0], outcome, log)
    elif untouched is not None and watched.verdict == "crash" and _running(watched, log):
        outcome = _crashed_when_watched(outcome, watched, log)
    elif untouched is not None and watched.verdict == "pass" and log.is_repeatable:
        outcome = _with_printed_compared(outcome, watched, repro)
        outcome = _explained_by_unfinished_copy(outcome, log) if outcome.failed else outcome
    # One that ended only the watched run, which needs more memory, was not caught.
    caught = tuple(limit for _, limit in limits if _recognised(limit).signature != watched.signature)
    outcome = _noted(
        structs.replace(outcome, caught=caught), *_on_caught(caught, watched), *_remarks(outcome, log)
    )
    outcome = with_slowness(outcome, reply)
    if outcome.verdict == "pass" and outcome.coverage:
        return structs.replace(outcome, message=describe_coverage(outcome.coverage, outcome.device))
    return outcome


def _ended_for_another_reason(outcome: Outcome, watched: Outcome, log: WatchLog) -> bool:
    """Whether the run's end says less than a finding. A hang in an op is a failure of its own."""
    is_slow = outcome.verdict == "timeout" and not _running(watched, log)
    return is_slow or outcome.at_exit or outcome.family in CUT_SHORT


def _without_its_ending(outcome: Outcome) -> Outcome:
    gap = outcome.coverage and outcome.coverage.gap
    ended = _covered(
        _noted(outcome, what_followed(outcome)), gap=gap or f"the run ended in {outcome.verdict}"
    )
    return structs.replace(ended, line=None, signal=None, explanation=None, at_exit=False)


def _is_other_limit(finding: Finding, outcome: Outcome) -> bool:
    """Whether an op met a limit of the device, and the repro did not end on that."""
    if finding.kind != "raises":
        return False
    cause = _recognised(finding)
    return cause.family in LIMITS and cause.signature != outcome.signature


def _is_caught_refusal(finding: Finding, outcome: Outcome) -> bool:
    """Whether the device rightly refused a call, if late, and the repro went on."""
    return finding.kind == "late-error" and finding.cpu_error is not None and not outcome.failed


def _shown_by_refusal(outcome: Outcome, log: WatchLog) -> tuple[Site, Finding] | None:
    """The call that the device accepted, if the repro ended on showing that the CPU refuses one like it."""
    for site, finding in log.found:
        if finding.kind != "accepts" or outcome.verdict != "error":
            continue
        refusal = describe_exception(finding.cpu_exception or "", finding.cpu_error or "").signature
        for raised in log.raised:
            call, words = raised.site["call"], describe_exception(raised.exception, raised.error).signature
            is_alike = words == refusal or parse_op(call["op"]).operation == finding.op.parsed.operation
            if is_alike and words == outcome.signature and device_of(call) == "cpu":
                return site, finding
    return None


def _explained_by_unfinished_copy(outcome: Outcome, log: WatchLog) -> Outcome:
    """For a failure of the untouched run alone."""
    if log.unfinished_copy is None:
        return outcome
    finding = finding_at(log.unfinished_copy.site, {"kind": "unwaited", "summary": READ_TOO_SOON})
    explained = structs.replace(outcome, explanation=EXPLANATIONS[Family.UNWAITED_COPY])
    return blamed(explained, log.unfinished_copy.site, finding, log)


def _on_caught(limits: tuple[Finding, ...], watched: Outcome) -> list[str]:
    return [
        f"The repro caught a limit of {kind_of(watched.device or 'mps').upper()} in {limit.op.name}"
        f"{f' at line {limit.line}' if limit.line else ''}: "
        f"{_recognised(limit).message.splitlines()[0][:_LONGEST_QUOTE]}"
        for limit in limits
    ]


def _drew_on_device(watched: Reply) -> bool:
    draws = [decode_call(each.call) for each in watched.all(EarlyCall) if _DRAWS.search(each.call["op"])]
    values = [value for call in draws for value in (*call.args, *call.kwargs.values())]
    devices = [value.device for value in values if isinstance(value, Tensor)]
    devices += [value.name for value in values if isinstance(value, DeviceName)]
    return any(kind_of(device) != "cpu" for device in devices)


def _coverage(untouched: Outcome | None, reply: Reply, log: WatchLog) -> Coverage:
    watched, gap = reply.outcome, None
    if log.is_unavailable:
        gap = f"torch {watched.build.version} is too old to be watched"
    elif watched.family == Family.INTERRUPTED:
        gap = "the watched run was stopped with Ctrl-C"
    elif watched.verdict != "pass" and watched.verdict != (untouched or watched).verdict:
        gap = f"the watched run ended early ({watched.verdict}: {watched.first_line})"
    return Coverage(
        compared=sum(counts.compared for counts in log.counts),
        compared_beside=sum(counts.compared_beside for counts in log.counts),
        sampled_out=sum(counts.sampled_out for counts in log.counts),
        compared_in_part=sum(counts.compared_in_part for counts in log.counts),
        kinds=sum(counts.kinds for counts in log.counts),
        not_compared=log.not_compared(),
        excused=log.excuses(),
        gap=gap,
        drew_random=_drew_on_device(reply),
        may_overflow=any(
            not watched.is_on_cpu or "float16" in str(each.site["call"]) for each in log.non_finite
        ),
    )


def _ended_by_watching(watched: Outcome, log: WatchLog) -> bool:
    was_comparing = bool(log.states) and not any(state.site for state in log.states)
    return was_comparing and watched.verdict in ("crash", "memory")


def _untestable(outcome: Outcome) -> Outcome:
    message = (
        f"the run ended ({outcome.verdict}) while an op was being compared; --no-watch runs it untouched"
    )
    return outcome.as_skip(Family.WATCHING, message)


def _is_repros_complaint(outcome: Outcome, repro: Repro) -> bool:
    """Besides asserting, a repro that dislikes a result may raise something of its own, or exit."""
    lines = repro.source.split("\n")
    code = "".join(lines[outcome.line - 1 : outcome.line]) if outcome.line else ""
    return outcome.verdict == "mismatch" or (outcome.verdict == "error" and bool(_COMPLAINS.search(code)))


def _explained_by_wrong_result(outcome: Outcome, log: WatchLog) -> Outcome:
    first = min(log.found, key=lambda found: found[1].kind not in WRONG_RESULTS, default=None)
    return blamed(outcome, *first, log) if first else outcome


def _explained(outcome: Outcome, watched: Outcome, log: WatchLog) -> Outcome:
    """Name the op that died, hung or raised."""

    def blame(site: Site, kind: FindingKind, summary: str) -> Outcome:
        return blamed(outcome, site, finding_at(site, {"kind": kind, "summary": summary}), log)

    if outcome.verdict == watched.verdict and (running := _running(watched, log)):
        return blame(running, "ended", "did not return")
    for site, finding in log.found:
        if finding.kind not in WRONG_RESULTS and _is_cause(finding, outcome, watched):
            return blamed(_in_the_light_of(finding, outcome), site, finding, log)
    for site, finding in log.found if outcome.verdict == "error" else ():
        if _follows_from_its_form(finding, outcome):
            return blamed(outcome, site, finding, log)
    for wrote in log.wrote:
        if (said := recognise(wrote.text)) and said.signature == outcome.signature:
            return blame(wrote.site, "late-error", "made the device fail")
    for raised in log.raised:
        if describe_exception(raised.exception, raised.error).signature == outcome.signature:
            return blame(raised.site, "ended", "raised the error")
    return outcome


def _follows_from_its_form(finding: Finding, error: Outcome) -> bool:
    """A result of the wrong shape or dtype makes autograd raise, or a later op that is sound."""
    words = _ERRORS_OF_FORM.get(finding.kind)
    return bool(words and re.search(words, error.first_line, re.IGNORECASE))


def _in_the_light_of(finding: Finding, outcome: Outcome) -> Outcome:
    """The call can show an error to be a refusal, where its words alone do not."""
    cause = _recognised(finding)
    if outcome.family != Family.EXCEPTION or cause.family not in LIMITS:
        return outcome
    return structs.replace(outcome, family=cause.family, explanation=cause.explanation)


def _is_cause(finding: Finding, outcome: Outcome, watched: Outcome) -> bool:
    """A late error can reach the two runs at different calls, and so in different words."""
    if finding.kind == "late-error" and outcome.verdict == watched.verdict:
        return True
    return _recognised(finding).signature == outcome.signature


def _running(watched: Outcome, log: WatchLog) -> Site | None:
    """The op in which the process died, or hung."""
    if watched.verdict not in ("crash", "timeout", "memory") and watched.family != Family.EXIT_STATUS:
        return None
    stuck = [
        state.site
        for state in log.states
        if state.site and (watched.verdict != "timeout" or _hung(state, state.site["time"]))
    ]
    # The other processes were stopped after the one at fault, in whatever op they had reached.
    return min(stuck, key=lambda site: site["time"], default=None)


def _hung(state: WatchState, since: float) -> bool:
    """A program that is merely slow is also in some op when its time is up."""
    return time.time() - since > min(_LONG_IN_ONE_OP, since - state.began)


def _failed_by(site: Site, finding: Finding, outcome: Outcome, log: WatchLog) -> Outcome:
    if finding.kind in WRONG_RESULTS:
        family, words, _ = WRONG_RESULTS[finding.kind]
        failure: dict[str, Any] = {
            "verdict": "mismatch",
            "family": family,
            "signature": f"{finding.op.name}: {words}",
            "message": f"{finding.op.name} {finding.summary}",
            "explanation": EXPLANATIONS.get(family),
        }
    else:
        cause = _recognised(finding)
        failure = {
            "verdict": cause.verdict,
            "family": cause.family,
            "signature": cause.signature,
            "message": cause.message,
            "explanation": cause.explanation,
            "exception": finding.exception,
        }
    return blamed(_found_alone(outcome, stack=finding.stack, **failure), site, finding, log)


def _crashed_when_watched(outcome: Outcome, watched: Outcome, log: WatchLog) -> Outcome:
    names = ("verdict", "family", "signature", "message", "explanation", "signal", "line", "stack", "stderr")
    crashed = _found_alone(outcome, **{name: getattr(watched, name) for name in names})
    return _noted(
        _explained(crashed, watched, log), "The untouched run passed, so the crash may be intermittent."
    )


def _with_printed_compared(outcome: Outcome, watched: Outcome, repro: Repro) -> Outcome:
    if not outcome.stdout or not printed.is_repeatable(repro):
        return outcome
    outcome = _covered(outcome, printed_compared=True)
    difference = printed.first_difference(outcome.stdout, watched.stdout)
    if difference is None:
        return outcome
    return _found_alone(
        outcome,
        verdict="mismatch",
        family=Family.PRINTED,
        signature="prints other values when the device is waited for after each op",
        message=f"printed {difference[0]!r}, but {difference[1]!r} when watched, with every op right",
        explanation="Watching waits for the device after each op, which hides races. This looks like one.",
    )


def blamed(outcome: Outcome, site: Site, finding: Finding, log: WatchLog) -> Outcome:
    """The outcome, with that call named as its cause."""
    line = outcome.line or finding.line
    if finding.kind == "late-error" and finding.line not in (None, line):
        outcome, line = _noted(outcome, f"The device reported it later, at line {line}."), finding.line
    return structs.replace(
        outcome,
        op=finding.op,
        line=line,
        findings=(finding, *(other for other in outcome.findings if other != finding)),
        saved_call=log.saved_call(site),
    )


def _remarks(outcome: Outcome, log: WatchLog) -> list[str]:
    remarks = [
        f"{op} goes wrong on this machine even in a plain call, so that is known here. It may be a real bug."
        for op in dict.fromkeys(finding.op.name for finding in outcome.findings if finding.known)
    ]

    def called(site: Site) -> str:
        return site["call"]["op"] + (f" at line {site['line']}" if site["line"] else "")

    for each in log.excused[:_MOST_EXCUSES]:
        remarks.append(f"{called(each.site)} differs from the CPU, which is no fault: {each.reason}.")
    for seen in log.non_finite[:1]:
        cpu = {True: "the CPU does too", False: "the CPU does not", None: "it was not run on the CPU"}
        remarks.append(
            f"{called(seen.site)} is the first op to make NaN or infinity "
            f"from finite inputs; {cpu[seen.cpu_does_too]}."
            + " `mpsrepro drift` tells whether precision is the cause."
            * outcome.may_overflow
        )
    if outcome.found_by_watching and outcome.exception and outcome.op:
        remarks.append("The repro caught this exception, or never waited for it.")
    return remarks


def _found_alone(outcome: Outcome, **failure: Any) -> Outcome:
    return _covered(structs.replace(outcome, failures=1, **failure), found_alone=True)


def _covered(outcome: Outcome, **changes: Any) -> Outcome:
    return structs.replace(outcome, coverage=structs.replace(outcome.coverage or Coverage(), **changes))


def _noted(outcome: Outcome, *notes: str) -> Outcome:
    return structs.replace(outcome, notes=(*outcome.notes, *notes))


def _recognised(finding: Finding) -> Recognised:
    dtypes = [each.dtype for each in finding.op.inputs if finding.kind == "raises"]
    return describe_exception(finding.exception or "", finding.error or "", finding.op.name, dtypes)
