"""The outcome of a trial that never started."""

from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Machine, Outcome
from mpsrepro.data.trial import Trial


def skipped(trial: Trial, machine: Machine, family: str, reason: str) -> Outcome:
    return Outcome(
        repro=trial.repro.name,
        device=trial.options.device,
        build=BuildInfo(version=trial.build.version, commit=trial.build.commit),
        verdict="skip",
        family=family,
        message=reason,
        machine=machine,
    )
