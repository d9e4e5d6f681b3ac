"""Sweep some ops by name, or all of them."""

from collections.abc import Sequence

from msgspec import structs

from mpsrepro.reduce.lab import Lab
from mpsrepro.sweep.result import Sweep
from mpsrepro.sweep.samples import CASES, CannotSweep, all_samples, named_samples
from mpsrepro.sweep.sweeper import Sweeper
from mpsrepro.trial.events import Described, first_event

_CROSSED_WHEN_NAMED = 4


def sweep_ops(lab: Lab, width: int, names: Sequence[str]) -> Sweep:
    """With no names, all that OpInfo has."""
    lab.options = structs.replace(lab.options, device=lab.options.device or _accelerator(lab))
    found_samples = named_samples(lab, names) if names else all_samples(lab)
    sweep = Sweep(device=lab.options.device, build=found_samples.build, remarks=found_samples.remarks)
    sweeper = Sweeper(lab, width, found_samples.dtypes, sweep)
    sweeper.cover(found_samples.samples, crossed=_CROSSED_WHEN_NAMED if names else 1)
    return sweeper.conclude()


def _accelerator(lab: Lab) -> str:
    outcome = lab.run(structs.replace(lab.trial(CASES), kind="describe"))
    described = first_event(outcome.events, "described", Described)
    if described is None:
        raise CannotSweep(outcome)
    if not (described.devices or described.broken):
        message = "this build has no accelerator here; --device cpu sweeps the CPU"
        raise CannotSweep(structs.replace(outcome, verdict="skip", device=None, message=message))
    return [*described.devices, *described.broken][0]  # a trial on a broken one says what is wrong with it
