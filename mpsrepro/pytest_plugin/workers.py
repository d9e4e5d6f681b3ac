"""Keeps a worker at hand: started when first needed, and again after each death."""

import itertools
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from mpsrepro.pytest_plugin import Beginning
from mpsrepro.pytest_plugin.death import Death
from mpsrepro.pytest_plugin.link import Message
from mpsrepro.pytest_plugin.worker_process import WorkerDied, WorkerProcess

_STARTS_TO_TRY = 2


class Workers:
    def __init__(self, config: pytest.Config, beginning: Beginning) -> None:
        self.current: WorkerProcess | None = None
        self._config = config
        self._beginning = beginning
        self._numbers = itertools.count()
        self._deadly_files: dict[str, Death] = {}
        self._failed_starts: list[Death] = []
        # One seed for all, or a restart would give the ids of a set's parameters to other values.
        self._environment = {"PYTHONHASHSEED": str(secrets.randbits(32))} | beginning.environment

    def ready(self, path: Path) -> WorkerProcess:
        """A worker that has collected. Raises `WorkerDied` if none can get as far as the tests in `path`."""
        while not (self.current and self.current.ready):
            self._advance()
        if death := self._deadly_files.get(str(path)):
            raise WorkerDied(death)
        return self.current

    def death_on_import(self, path: Path) -> Death | None:
        """Wait until a worker has tried to collect a file, so that the controller need not risk it."""
        while str(path) not in self._deadly_files and not self._is_past(str(path)):
            try:
                self._advance()
            except WorkerDied:  # Not this file's doing. Each test will report it.
                break
        return self._deadly_files.get(str(path))

    def stop(self) -> Death | None:
        worker, self.current = self.current, None
        return worker.stop() if worker else None

    def _is_past(self, path: str) -> bool:
        return self.current is not None and (self.current.ready or path in self.current.collecting[:-1])

    def _advance(self) -> None:
        if len(self._failed_starts) >= _STARTS_TO_TRY:
            raise WorkerDied(self._failed_starts[-1])
        worker = self.current = self.current or self._start()
        try:
            worker.receive()
        except WorkerDied as died:
            self.current = None
            if worker.collecting:
                self._deadly_files[worker.collecting[-1]] = died.death
            else:
                self._failed_starts.append(died.death)

    def _start(self) -> WorkerProcess:
        with _real_streams(self._config):
            return WorkerProcess(self._config.invocation_params.dir, self._environment, self._instructions())

    def _instructions(self) -> Message:
        invocation = self._config.invocation_params
        return {
            "args": list(invocation.args),
            "argv": sys.argv,
            "plugins": [plugin for plugin in invocation.plugins or () if isinstance(plugin, str)],
            "path": self._beginning.path,
            "random_state": self._beginning.random_state,
            "avoid": list(self._deadly_files),
            "basetemp": self._basetemp(),
            "workerinput": getattr(self._config, "workerinput", None),
        }

    def _basetemp(self) -> str | None:
        """A folder for each worker, since pytest empties the one that it is given."""
        factory: pytest.TempPathFactory | None = getattr(self._config, "_tmp_path_factory", None)
        if factory is None:
            return None
        ours, name = factory.getbasetemp(), f"isolated-{next(self._numbers)}"
        # Under xdist, fixtures share files through the parent of their base folder.
        return f"{ours}-{name}" if hasattr(self._config, "workerinput") else str(ours / name)


@contextmanager
def _real_streams(config: pytest.Config) -> Iterator[None]:
    """Suspend capturing: a worker captures for itself, and needs the terminal for live logs and pdb."""
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is None:
        yield
        return
    with capture.global_and_fixture_disabled():
        capture.suspend_global_capture(in_=True)
        try:
            yield
        finally:
            capture.resume_global_capture()
            capture.suspend_global_capture()
