"""What a command that runs trials works with."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from mpsrepro.builds.provider import Provider
from mpsrepro.builds.spec import resolve_build
from mpsrepro.cli.render.progress import LiveOutput, LiveProgress
from mpsrepro.common.errors import BuildUnavailable
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Machine, Outcome
from mpsrepro.data.trial import Options, Runner, Trial
from mpsrepro.session.journal import Journal
from mpsrepro.trial.machine import this_machine
from mpsrepro.trial.runner import LocalRunner


@dataclass(kw_only=True)
class Session:
    options: Options
    jobs: int
    as_json: bool
    flags: list[str]
    """The common flags as the user gave them, for the commands that we suggest."""
    cluster_flags: list[str] = field(default_factory=list)
    """The same, for those of them that take `--cluster`."""
    progress: LiveProgress
    provider: Provider
    cut_short: list[tuple[Trial, Outcome]] = field(default_factory=list)
    """The trials that Ctrl-C ended, with what they had found."""
    others: list["Session"] = field(default_factory=list)
    """With `run --cluster`, a session for each further kind of machine."""

    @property
    def machine(self) -> Machine:
        return this_machine()

    @property
    def journal(self) -> Journal:
        return Journal(self._identify)

    def for_measuring(self) -> "Session":
        """A session whose trials all run on the very same machine."""
        return self

    def build(self, spec: str | None) -> Build:
        return resolve_build(spec, self.options.sources)

    @contextmanager
    def runner(self, *, reuse: bool, live_output: bool = False) -> Iterator[Runner]:
        """Shows progress meanwhile. Without `reuse`, outcomes are recorded but not looked up."""
        with self.progress, self._open_runner(live_output) as runner:
            yield self.journal.recording(runner, reuse=reuse)

    def _open_runner(self, live_output: bool) -> AbstractContextManager[Runner]:
        local = LocalRunner(self.provider, self.jobs, LiveOutput(self.as_json) if live_output else None)
        self.cut_short = local.cut_short
        return local

    def _identify(self, trial: Trial) -> str:
        return f"{self._identify_build(trial)} on {self.machine}"

    def _identify_build(self, trial: Trial) -> str:
        try:
            return self.provider.identity(trial.build, trial.requirements, trial.options.sources)
        except BuildUnavailable:
            return trial.build.label
