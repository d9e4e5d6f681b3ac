"""Sweep the op in which a repro fails, and its siblings: the ops that fail in the same way where it does."""

import base64
from collections.abc import Iterator, Sequence

from msgspec import structs

from mpsrepro.common.text import listed
from mpsrepro.data.outcome import Op, Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.opcall.reader import FailingCall
from mpsrepro.probe.protocol.axes import BACKWARD, DTYPES, FUNCTION, STRIDES, Case, op_name
from mpsrepro.probe.protocol.layouts import view_of
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.pipeline import reduce_op
from mpsrepro.sweep.causes import summary_of
from mpsrepro.sweep.confirming import forward_name, plainness
from mpsrepro.sweep.plan import plan_scouting
from mpsrepro.sweep.result import Bug, Sweep
from mpsrepro.sweep.running import run_cases
from mpsrepro.sweep.samples import CannotSweep, Sample, Samples, all_samples
from mpsrepro.sweep.sweeper import Sweeper
from mpsrepro.sweep.tally import Tally

_LARGEST_OWN_SAMPLE = 1 << 20
_MOST_SCOUTING_CASES, _SCOUTED_SAMPLES = 4, 2
_UNSUPPORTED = ("not-implemented", "float64")


def sweep_repro(lab: Lab, width: int, repro: Repro, recorded: Outcome | None = None) -> Sweep:
    """`recorded` is an outcome of the repro on this build, which then need not be run again."""
    lab.say(f"running {repro.name}")
    origin = recorded or lab.run(lab.trial(repro, watch="only" if lab.options.watch == "only" else "second"))
    if origin.verdict == "skip":
        raise CannotSweep(origin)
    sweep = Sweep(device=origin.device, build=origin.build, origin=origin)
    evidence = FailingCall.of(origin)
    if not (origin.failed and origin.op and evidence and origin.op.name.startswith("aten.")):
        why = "fails, but in no aten op that could be named" if origin.failed else "passes"
        sweep.notes.append(f"{repro.name} {why}, so there is no op to sweep; --op names one.")
        return sweep
    sweep.device = evidence.device
    lab.options = structs.replace(lab.options, device=evidence.device)
    found_samples, op = all_samples(lab), op_name(origin.op.name)
    sweeper = Sweeper(lab, width, found_samples.dtypes, sweep)
    own = {name: found_samples.samples.pop(name, []) for name in (op, forward_name(op))}
    own[op] = [*_own_sample(evidence), *own[op]]
    sweeper.cover({name: samples for name, samples in own.items() if samples}, crossed=2)
    siblings = _siblings(lab, width, sweeper, found_samples, origin.op)
    sweeper.cover({name: found_samples.samples[name] for name in siblings}, crossed=1)
    sweeper.conclude(forward_name(op))
    _keep_origin(lab, sweep, origin, forward_name(op))
    return sweep


def _own_sample(evidence: FailingCall) -> Iterator[Sample]:
    """The program's own arguments and values, unless they are too large to run a thousand times."""
    if sum(storage["bytes"] for storage in evidence.call["storages"]) <= _LARGEST_OWN_SAMPLE:
        yield {
            "call": evidence.call,
            "saved": evidence.saved,
            "data": base64.b64encode(evidence.data).decode(),
        }


def _siblings(lab: Lab, width: int, sweeper: Sweeper, found_samples: Samples, op: Op) -> list[str]:
    symptoms = {(s.verdict, s.signature) for tally in sweeper.failing for s in tally.failed.values()}
    scouts = _scouting_cases(sweeper.failing, op, found_samples.dtypes)
    plans = (
        plan_scouting(name, samples[:_SCOUTED_SAMPLES], scouts)
        for name, samples in found_samples.samples.items()
    )
    siblings, others = [], []
    for tally in run_cases(lab, plans, len(found_samples.samples), width, "looking for siblings"):
        found = {(symptom.verdict, symptom.signature) for symptom in tally.failed.values()}
        if found & symptoms or (found and not symptoms):
            siblings.append(tally.planned.op)
        else:
            sweeper.count(tally)
            others += [tally.planned.op] if found else []
    if others:
        names = listed(sorted(others), "and")
        sweeper.sweep.notes.append(f"Cases of {names} failed in other ways; --op sweeps and confirms them.")
    return sorted(siblings)


def _scouting_cases(failing: Sequence[Tally], op: Op, dtypes: Sequence[str]) -> list[Case]:
    """The repro's own dtype and layout, and the plainest failing case of each form and layout."""
    found = sorted((case for tally in failing for case in tally.failed), key=plainness)
    unlike: dict[tuple[str, str], Case] = {}
    for case in found:
        if (case.form, "contiguous") not in unlike:
            unlike.setdefault((case.form, case.layout), case._replace(sample=0))
    cases = [case for case in _as_in_repro(op) if case.dtype in dtypes] + list(unlike.values())
    return list(dict.fromkeys(cases))[:_MOST_SCOUTING_CASES] or [Case(0, FUNCTION, DTYPES[0], "contiguous")]


def _as_in_repro(op: Op) -> Iterator[Case]:
    for first in op.inputs[:1]:
        traits = view_of(first.shape, first.stride, first.offset or 0).traits if first.stride else ()
        layout = next((trait for trait in traits if trait in STRIDES), "contiguous")
        yield Case(0, BACKWARD if "_backward" in op.name else FUNCTION, first.dtype, layout)


def _keep_origin(lab: Lab, sweep: Sweep, origin: Outcome, op: str) -> None:
    """The repro may need values, sizes or a history that no case has."""
    if any(op in bug.ops and bug.outcome.verdict == origin.verdict for bug in sweep.bugs):
        return
    if origin.family in _UNSUPPORTED:
        sweep.notes.append(f"{origin.repro} fails on something that is unsupported, which is no bug.")
        return
    reduction = reduce_op(lab, origin)
    outcome = reduction.outcome if reduction else origin
    summary = summary_of(origin, reduction)
    sweep.bugs.insert(
        0, Bug(ops=(op,), summary=summary, cases=1, grid=(), outcome=outcome, reduction=reduction)
    )
    sweep.notes.append(
        f"No case of {op} failed as {origin.repro} does: it needs more than a dtype or a layout."
    )
