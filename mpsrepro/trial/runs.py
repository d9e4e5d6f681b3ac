"""The processes that make up one trial, and the one outcome that they come to."""

import threading

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Trial
from mpsrepro.probe.devices import kind_of
from mpsrepro.trial.events import Described, first_event
from mpsrepro.trial.process.open_build import OpenBuild, RunSettings
from mpsrepro.trial.process.supervisor import Echo
from mpsrepro.trial.verdict.leaks import merge_leak
from mpsrepro.trial.verdict.watched import merge_watched, watch_payload

ONLY_OUTSIDE = "works outside the sandbox and not inside it"

_WATCHED = RunSettings(watch=True, slowdown=10, bloat=2)
_REPEATED = RunSettings(slowdown=10)
_NOT_WATCHED = "Nothing was compared yet: --watch-once watches a script from its start."


class TrialRunner:
    """Runs the trials of one build. Thread-safe."""

    def __init__(self, build: OpenBuild, echo: Echo | None) -> None:
        self._build = build
        self._echo = echo
        self._device_trouble: dict[tuple[str, bool], str | None] = {}
        self._lock = threading.Lock()

    def run(self, trial: Trial) -> Outcome:
        if trial.kind != "run":
            return self._unless_device_is_broken(trial, self._build.carry_out(trial, RunSettings()))
        outcome = self._run(trial)
        if outcome.verdict == "pass" and (trial.options.leak or trial.repro.header.leak):
            return merge_leak(outcome, self._build.carry_out(structs.replace(trial, kind="leak"), _REPEATED))
        return outcome

    def _run(self, trial: Trial) -> Outcome:
        repro, watch = trial.repro, trial.options.watch
        echo = self._echo if repro.is_program or watch == "only" else None
        if watch == "only" or (watch == "second" and repro.is_program):
            return self._watch_first(trial, echo)
        untouched = self._first(trial, RunSettings(another_follows=watch == "second", echo=echo))
        if watch == "off" or untouched.verdict == "skip":
            stopped_unwatched = watch == "second" and untouched.family == "interrupted"
            return structs.replace(untouched, notes=(_NOT_WATCHED,)) if stopped_unwatched else untouched
        # A run that hit a limit would only hit a wider one later.
        settings = RunSettings(watch=True) if untouched.verdict in ("timeout", "memory") else _WATCHED
        second = structs.replace(trial, payload=watch_payload(untouched))
        return merge_watched(untouched, self._build.carry_out(second, settings), repro)

    def _watch_first(self, trial: Trial, echo: Echo | None) -> Outcome:
        """A program may be a server that never ends, and must have its findings by Ctrl-C."""
        alone = trial.options.watch == "only"
        watched = self._first(
            trial, structs.replace(RunSettings(watch=True) if alone else _WATCHED, echo=echo)
        )
        if alone or watched.verdict == "skip":
            return merge_watched(None, watched, trial.repro)
        untouched = self._first(trial, RunSettings())
        return merge_watched(None if untouched.family == "interrupted" else untouched, watched, trial.repro)

    def _first(self, trial: Trial, settings: RunSettings) -> Outcome:
        return self._unless_device_is_broken(trial, self._build.carry_out(trial, settings))

    def _unless_device_is_broken(self, trial: Trial, outcome: Outcome) -> Outcome:
        device = outcome.device or "cpu"
        is_proven = any(event["event"] == "device-works" for event in outcome.events)
        is_other_skip = outcome.verdict == "skip" and outcome.family not in ("no-device", "sandbox")
        if kind_of(device) == "cpu" or is_proven or is_other_skip or trial.kind == "describe":
            return outcome
        with self._lock:
            key = device, trial.options.trust
            if key not in self._device_trouble:
                self._device_trouble[key] = self._find_device_trouble(trial, device)
        if (trouble := self._device_trouble[key]) is None:
            return outcome
        kept = {name: getattr(outcome, name) for name in ("repro", "device", "build", "stdout", "stderr")}
        return Outcome(verdict="skip", family="no-device", message=trouble, **kept)

    def _find_device_trouble(self, trial: Trial, device: str) -> str | None:
        """None if the device works, or is simply absent, which the trial has said itself."""
        trouble = self._try_device(trial, device, trial.options.trust)
        if trouble is None:
            return None
        if not trial.options.trust and self._try_device(trial, device, trust=True) is None:
            return f"{device.upper()} {ONLY_OUTSIDE}; --trust runs without one"
        return f"the {device} device is there but cannot add two numbers: {trouble}" if trouble else None

    def _try_device(self, trial: Trial, device: str, trust: bool) -> str | None:
        """None when it works, else why not, which is empty for a device that is absent."""
        options = structs.replace(trial.options, device="cpu", trust=trust, timeout=30, memory=None)
        check = Trial(repro=Repro(name="device"), build=trial.build, options=options, kind="describe")
        outcome = self._build.carry_out(structs.replace(check, payload={"devices": [device]}), RunSettings())
        described = first_event(outcome.events, "described", Described)
        if described is None:
            return outcome.message if outcome.failed else None
        return None if described.devices else described.broken.get(device, "")
