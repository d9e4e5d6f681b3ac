"""Gives a bisect the session's store, journal, repository and screen."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import structs

from mpsrepro.bisect.commits.stage import CommitStage
from mpsrepro.bisect.marking.by_failure import FailureMarker
from mpsrepro.bisect.marking.by_metric import Metric, MetricMarker
from mpsrepro.bisect.marking.rule import Rule
from mpsrepro.bisect.pipeline import bisect
from mpsrepro.bisect.request import Request
from mpsrepro.bisect.result import Answer
from mpsrepro.bisect.shortcut import OpSuffices, Shortcut
from mpsrepro.cli.render.output import err, plain
from mpsrepro.cli.render.search import LiveSearch
from mpsrepro.cli.session import Session
from mpsrepro.data.build import Build
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Runner, Trial
from mpsrepro.trial.process.launcher import start_method

_START_SECONDS = {"fork": 0.1, "spawn": 3.0}


class Searched(NamedTuple):
    repro: Repro
    answer: Answer
    confirming_flags: list[str]


@dataclass(frozen=True)
class Search:
    session: Session
    runner: Runner
    request: Request
    rule: Rule
    metric: Metric | None
    fresh: bool

    def shortest_way(self, repro: Repro) -> Searched:
        """Over the repro, or over its failing op if it is long."""
        shortcut = Shortcut(self.runner, self.session.options, self.session.progress)
        try:
            if not self.fresh and (build := self.request.bad or self.request.own):
                shortcut.consider_earlier_run(self.session.journal, repro, build)
            return self.over(repro, shortcut)
        except OpSuffices as found:
            op_alone = structs.replace(found.repro, torch_hint=repro.torch_hint)
            _, answer, flags = replace(self, rule=Rule(op_alone.source)).over(op_alone)
            return Searched(op_alone, structs.replace(answer, notes=(*answer.notes, str(found))), flags)

    def over(self, repro: Repro, shortcut: Shortcut | None = None) -> Searched:
        options, start_seconds = self.session.options, _START_SECONDS[start_method()]
        marker = (
            MetricMarker(self.runner, repro, options, self.metric)
            if self.metric
            else FailureMarker(self.runner, repro, options, self.rule, start_seconds, shortcut)
        )
        answer = bisect(marker, self._request_for(repro))
        return Searched(repro, answer, marker.confirming_flags())

    def _request_for(self, repro: Repro) -> Request:
        session, sources = self.session, self.request.sources
        known = set() if self.fresh else {entry.build for entry in session.journal.outcomes(repro)}

        def prefetch(build: Build) -> None:
            if not self.metric:  # An install in the background would be measured too.
                trial = Trial(repro=repro, build=build, options=session.options)
                session.provider.prefetch(build, trial.requirements, sources)

        commits = CommitStage(
            repro, sources, session.progress, lambda text: err.print(plain(text)), self.fresh
        )
        return replace(
            self.request,
            hint=repro.torch_hint,
            commits=commits if self.request.stop_at == "commit" or sources.repo else None,
            is_cheap=lambda build: build in known or session.provider.is_stored(build, sources),
            prefetch=prefetch,
            show=LiveSearch(session.progress, self.metric),
        )
