"""A build that is ready for trials, and one process of a trial on it."""

import itertools
import re
import threading
from typing import Any

from msgspec import Struct, structs, to_builtins

from mpsrepro.data.build import Environment
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.errors import InputError
from mpsrepro.probe.devices import ACCELERATORS, kind_of
from mpsrepro.trial.judge import Circumstances, judge
from mpsrepro.trial.launcher import Launcher
from mpsrepro.trial.memory import default_memory_limit
from mpsrepro.trial.reading import Reading, import_folder, read
from mpsrepro.trial.supervisor import Echo, Limits, supervise
from mpsrepro.trial.variables import settings_in
from mpsrepro.trial.workspace import access_for

DEFAULT_TIMEOUT = 120.0
_FULL_EXITS = 4
_MPS_AS_A_WORD = re.compile(r"(?<![a-z])mps(?![a-z])", re.IGNORECASE)


class Step(Struct, frozen=True, kw_only=True):
    """How one process of a trial differs from the others."""

    watch: bool = False
    slowdown: float = 1
    """Multiplies the time limit."""
    bloat: float = 1
    """Multiplies the memory limit."""
    another_follows: bool = False
    echo: Echo | None = None


class Bench:
    def __init__(
        self, environment: Environment, variables: dict[str, str], jobs: int, stop: threading.Event
    ) -> None:
        self._environment = environment
        self._settings = settings_in(variables)
        self._stop = stop
        self._plain_runs = itertools.count()
        self._launcher = Launcher(environment.python, variables, jobs, stop)

    def close(self) -> None:
        self._launcher.close()

    def carry_out(self, trial: Trial, step: Step) -> Outcome:
        repro, reading = trial.repro, read(trial.repro)
        limits = _limits(trial, step)
        process = self._launcher.start(
            access_for(trial, self._environment),
            preload=reading.torch_first,
            fresh=reading.uses_hashes and trial.repetition > 0,
            another_follows=step.another_follows,
        )
        try:
            workspace = process.workspace
            script = workspace.furnish(repro, trial.options.trust)
            request: dict[str, Any] = _request(trial, step, reading, script) | {
                "channel": str(workspace.channel),
                "quick_exit": self._may_exit_quickly(trial, step, reading, forked=process.warden is None),
                "import_folder": import_folder(repro) or str(workspace.work),
            }
            attempt = supervise(process, request, limits, self._stop, step.echo)
            circumstances = Circumstances(
                name=repro.name,
                script=repro.path or repro.name,
                device=request["device"],
                environment=self._environment,
                limits=limits,
                working_folder=workspace.work,
                import_folder=request["import_folder"],
            )
            outcome = judge(attempt.renamed(script, circumstances.script), circumstances)
        finally:
            process.dismiss()
        if outcome.family == "no-sandbox":
            raise InputError(
                f"cannot sandbox the repro: {outcome.message}; --trust runs it without a sandbox"
            )
        return structs.replace(outcome, settings=self._settings)

    def _may_exit_quickly(self, trial: Trial, step: Step, reading: Reading, forked: bool) -> bool:
        """A crash in native teardown is a verdict too, so only a long batch of plain scripts goes without."""
        if trial.kind != "run" or step.watch:
            return trial.options.watch != "only"
        is_plain = (
            reading.self_contained and not reading.uses_ctypes and "cuda" not in _devices(trial, reading)
        )
        return forked and is_plain and next(self._plain_runs) >= _FULL_EXITS


def _limits(trial: Trial, step: Step) -> Limits:
    options = trial.options
    seconds = options.timeout or (None if options.trust else DEFAULT_TIMEOUT)
    memory = int(options.memory * step.bloat) if options.memory else None
    return Limits(
        seconds=seconds and seconds * step.slowdown,
        memory=memory or (None if options.trust else default_memory_limit()),
        graceful=trial.repro.is_program or options.watch == "only",
    )


def _request(trial: Trial, step: Step, reading: Reading, script: str) -> dict[str, Any]:
    repro, options = trial.repro, trial.options
    devices = _devices(trial, reading)
    # Moving turns some of torch's fast paths off, so it is spared a script that has no use for it.
    is_moved = options.device is not None and kind_of(options.device) != "mps"
    return {
        "kind": trial.kind,
        "payload": trial.payload,
        "options": to_builtins(options),
        "devices": devices,
        "device": devices[-1],
        "move": is_moved and _may_name_mps(trial, reading),
        "watch": step.watch,
        "script": script,
        "module": repro.module,
        "argv": ["-m" if repro.module else "-c" if repro.name == "-c" else script, *repro.args],
    }


def _may_name_mps(trial: Trial, reading: Reading) -> bool:
    """In a way that reading cannot see: a computed name, or a library's choice."""
    text = "\n".join([trial.repro.source, *trial.repro.args, *trial.options.env.values()])
    return bool(_MPS_AS_A_WORD.search(text)) or not reading.self_contained


def _devices(trial: Trial, reading: Reading) -> list[str]:
    """The first of these that the build has is the device under test. With none, the trial is a `skip`."""
    if trial.options.device:
        return [trial.options.device]
    if "mps" in reading.devices:
        return ["mps"]
    if _may_name_mps(trial, reading):
        return [*ACCELERATORS, "cpu"]
    return [*reading.devices, "cpu"]
