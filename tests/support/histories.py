"""A made-up history of torch, with a function in place of the runner and of the indexes."""

import random
from collections import Counter
from datetime import date, timedelta
from types import SimpleNamespace

from packaging.version import Version

from mpsrepro.bisect.pipeline import bisect
from mpsrepro.bisect.request import BisectRequest
from mpsrepro.builds.index import listing
from mpsrepro.common.errors import IndexUnreachable
from mpsrepro.data.build import Build, BuildInfo
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options
from tests.support.sessions import FunctionRunner, UnrecordedSession, release

VERSIONS = (
    "1.13.0 1.13.1 2.0.0 2.0.1 2.1.0 2.1.1 2.1.2 2.2.0 2.2.1 2.2.2 2.3.0 2.3.1 2.4.0 2.4.1 2.5.0 2.5.1 2.6.0 "
    "2.7.0 2.7.1 2.8.0 2.9.0 2.9.1 2.10.0 2.11.0 2.12.0 2.12.1 2.13.0 2.14.0 2.14.1 2.15.0 2.16.0"
)
PASS = {"verdict": "pass", "seconds": 0.1}
CRASH = {
    "verdict": "crash",
    "signal": "SIGABRT",
    "family": "mpsgraph-assert",
    "signature": "abort",
    "line": 3,
}
WRONG = {"verdict": "mismatch", "family": "assertion", "signature": "AssertionError", "line": 5}
NO_API = {"verdict": "error", "family": "missing-api", "signature": "no attribute", "line": 2}
BROKEN = {"verdict": "skip", "family": "build"}
OWN = Build(origin="installed", label="installed")


def nightly(series, day):
    return Build(origin="nightly", label=str(day), version=f"{series}.dev{day:%Y%m%d}")


def nightlies(series, first, count):
    return [nightly(series, date.fromisoformat(first) + timedelta(days)) for days in range(count)]


def during(first, last, fields, otherwise=lambda version: PASS):
    """A behaviour: `fields` from one version to another, both included."""
    return lambda version: fields if Version(first) <= version <= Version(last) else otherwise(version)


class History:
    def __init__(self):
        self.releases = [release(version) for version in VERSIONS.split()]
        self.nightlies = []
        """None when their index is unreachable."""
        self.own_version = None
        self.random = random.Random(0)

    def bisect(
        self,
        behaviour,
        *,
        source="",
        hint=None,
        options=None,
        start_seconds=0.05,
        width=1,
        jobs=1,
        is_cheap=lambda build: False,
        **request,
    ):
        """`behaviour(version)` gives an outcome's fields, or a function from the trial to them."""

        def outcome_of(trial):
            version = trial.build.version or self.own_version
            fields = behaviour(Version(version))
            return {"build": BuildInfo(version=version), **(fields(trial) if callable(fields) else fields)}

        runner = FunctionRunner(
            outcome_of, jobs=jobs, workers=width, start_seconds=start_seconds, stored=is_cheap
        )
        self.trials, self.prefetched = runner.trials, runner.prefetched
        ends = {
            name: release(request.pop(name)) for name in ("good", "bad") if type(request.get(name)) is str
        }
        request = BisectRequest(
            own=OWN if self.own_version else None, **ends, **{"stop_at": "nightly"} | request
        )
        index = SimpleNamespace(
            releases=lambda sources, oldest=None: self.releases,
            listed_nightlies=lambda sources: self._nightlies()[-60:],
            nightlies=self._nightlies_between,
            nightlies_of=self._nightlies_of,
        )
        repro = Repro(name="bug.py", source=source, torch_hint=hint)
        return bisect(UnrecordedSession(runner, options or Options()), [repro], request, listing=index).answer

    def sometimes(self, rate, fields):
        return lambda trial: fields if self.random.random() < rate else PASS

    @property
    def runs(self):
        """How often each build ran, in the order in which they were first tried."""
        return Counter(trial.build.label for trial in self.trials)

    def _nightlies(self):
        if self.nightlies is None:
            raise IndexUnreachable("no route to the index")
        return self.nightlies

    def _nightlies_between(self, sources, first, last):
        return [build for build in self._nightlies() if first <= listing.nightly_date(build) <= last]

    def _nightlies_of(self, sources, series):
        return [build for build in self._nightlies() if Version(build.version).base_version == series]


def changes(answer):
    return [(edge.direction, edge.before.build.label, edge.after.build.label) for edge in answer.edges]
