"""A build that is ready for trials, and one process of a trial on it."""

import itertools
import re
import threading
from typing import Any

from msgspec import Struct, structs, to_builtins

from mpsrepro.common.errors import InputError
from mpsrepro.data.build import Environment
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Trial
from mpsrepro.probe.devices import ACCELERATORS, kind_of
from mpsrepro.trial.process.launcher import Launcher
from mpsrepro.trial.process.memory import default_memory_limit
from mpsrepro.trial.process.needs import Needs, import_folder, needs_of
from mpsrepro.trial.process.supervisor import Echo, Limits, supervise
from mpsrepro.trial.process.variables import settings_in
from mpsrepro.trial.process.workspace import access_for
from mpsrepro.trial.verdict.judge import Circumstances, judge

DEFAULT_TIMEOUT = 120.0
_FULL_EXITS = 4
_MPS_AS_A_WORD = re.compile(r"(?<![a-z])mps(?![a-z])", re.IGNORECASE)


class RunSettings(Struct, frozen=True, kw_only=True):
    """How one process of a trial differs from the others."""

    watch: bool = False
    slowdown: float = 1
    """Multiplies the time limit."""
    bloat: float = 1
    """Multiplies the memory limit."""
    another_follows: bool = False
    echo: Echo | None = None


class OpenBuild:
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

    def carry_out(self, trial: Trial, settings: RunSettings) -> Outcome:
        repro, needs = trial.repro, needs_of(trial.repro)
        limits = _limits(trial, settings)
        process = self._launcher.start(
            access_for(trial, self._environment),
            preload=needs.torch_first,
            fresh=needs.uses_hashes and trial.repetition > 0,
            another_follows=settings.another_follows,
        )
        try:
            workspace = process.workspace
            script = workspace.furnish(repro, trial.options.trust)
            request: dict[str, Any] = _request(trial, settings, needs, script) | {
                "channel": str(workspace.channel),
                "quick_exit": self._may_exit_quickly(trial, settings, needs, forked=process.warden is None),
                "import_folder": import_folder(repro) or str(workspace.work),
            }
            remains = supervise(process, request, limits, self._stop, settings.echo)
            circumstances = Circumstances(
                name=repro.name,
                script=repro.path or repro.name,
                device=request["device"],
                environment=self._environment,
                limits=limits,
                working_folder=workspace.work,
                import_folder=request["import_folder"],
            )
            outcome = judge(remains.renamed(script, circumstances.script), circumstances)
        finally:
            process.dismiss()
        if outcome.family == "no-sandbox":
            raise InputError(
                f"cannot sandbox the repro: {outcome.message}; --trust runs it without a sandbox"
            )
        return structs.replace(outcome, settings=self._settings)

    def _may_exit_quickly(self, trial: Trial, settings: RunSettings, needs: Needs, forked: bool) -> bool:
        """A crash in native teardown is a verdict too, so only a long batch of plain scripts goes without."""
        if trial.kind != "run" or settings.watch:
            return trial.options.watch != "only"
        is_plain = needs.self_contained and not needs.uses_ctypes and "cuda" not in _devices(trial, needs)
        return forked and is_plain and next(self._plain_runs) >= _FULL_EXITS


def _limits(trial: Trial, settings: RunSettings) -> Limits:
    options = trial.options
    seconds = options.timeout or (None if options.trust else DEFAULT_TIMEOUT)
    memory = int(options.memory * settings.bloat) if options.memory else None
    return Limits(
        seconds=seconds and seconds * settings.slowdown,
        memory=memory or (None if options.trust else default_memory_limit()),
        graceful=trial.repro.is_program or options.watch == "only",
    )


def _request(trial: Trial, settings: RunSettings, needs: Needs, script: str) -> dict[str, Any]:
    repro, options = trial.repro, trial.options
    devices = _devices(trial, needs)
    # Moving turns some of torch's fast paths off, so it is spared a script that has no use for it.
    is_moved = options.device is not None and kind_of(options.device) != "mps"
    return {
        "kind": trial.kind,
        "payload": trial.payload,
        "options": to_builtins(options),
        "devices": devices,
        "device": devices[-1],
        "move": is_moved and _may_name_mps(trial, needs),
        "watch": settings.watch,
        "script": script,
        "module": repro.module,
        "argv": ["-m" if repro.module else "-c" if repro.name == "-c" else script, *repro.args],
    }


def _may_name_mps(trial: Trial, needs: Needs) -> bool:
    """In a way that reading cannot see: a computed name, or a library's choice."""
    text = "\n".join([trial.repro.source, *trial.repro.args, *trial.options.env.values()])
    return bool(_MPS_AS_A_WORD.search(text)) or not needs.self_contained


def _devices(trial: Trial, needs: Needs) -> list[str]:
    """The first of these that the build has is the device under test. With none, the trial is a `skip`."""
    if trial.options.device:
        return [trial.options.device]
    if "mps" in needs.devices:
        return ["mps"]
    if _may_name_mps(trial, needs):
        return [*ACCELERATORS, "cpu"]
    return [*needs.devices, "cpu"]
