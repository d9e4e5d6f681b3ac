"""A made-up history of torch, with a function in place of the runner and of the indexes."""

import random
from collections import Counter
from datetime import date, timedelta

from packaging.version import Version

from mpsrepro.bisect.marking.by_failure import FailureMarker
from mpsrepro.bisect.marking.by_metric import MetricMarker
from mpsrepro.bisect.marking.rule import Rule
from mpsrepro.bisect.pipeline import bisect
from mpsrepro.bisect.request import Request
from mpsrepro.builds.errors import IndexUnreachable
from mpsrepro.builds.index import listing
from mpsrepro.data.build import Build, BuildInfo, Sources
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options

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


def release(version):
    return Build(origin="release", label=version, version=version)


def nightly(series, day):
    return Build(origin="nightly", label=str(day), version=f"{series}.dev{day:%Y%m%d}")


def nightlies(series, first, count):
    return [nightly(series, date.fromisoformat(first) + timedelta(days)) for days in range(count)]


def during(first, last, fields, otherwise=lambda version: PASS):
    """A behaviour: `fields` from one version to another, both included."""
    return lambda version: fields if Version(first) <= version <= Version(last) else otherwise(version)


class History:
    def __init__(self, monkeypatch):
        self.releases = [release(version) for version in VERSIONS.split()]
        self.nightlies = []
        """None when their index is unreachable."""
        self.own_version = None
        self.trials = []
        self.prefetched = []
        self.random = random.Random(0)
        monkeypatch.setattr(listing, "releases", lambda sources, oldest=None: self.releases)
        monkeypatch.setattr(listing, "listed_nightlies", lambda sources: self._nightlies()[-60:])
        monkeypatch.setattr(listing, "nightlies", self._nightlies_between)
        monkeypatch.setattr(listing, "nightlies_of", self._nightlies_of)

    def bisect(self, behaviour, *, rule=None, metric=None, options=None, start_seconds=0.05, **request):
        """`behaviour(version)` gives an outcome's fields, or a function from the trial to them."""
        self.trials = []
        repro, options = Repro(name="bug.py"), options or Options()

        def runner(trials):
            for trial in trials:
                self.trials.append(trial)
                version = trial.build.version or self.own_version
                fields = behaviour(Version(version))
                fields = fields(trial) if callable(fields) else fields
                yield Outcome(repro=repro.name, build=BuildInfo(version=version), **fields)

        if metric:
            self.marker = MetricMarker(runner, repro, options, metric)
        else:
            self.marker = FailureMarker(runner, repro, options, rule or Rule(""), start_seconds)
        request = {
            name: release(v) if name in ("good", "bad") and type(v) is str else v
            for name, v in request.items()
        }
        own = OWN if self.own_version else None
        return bisect(
            self.marker, Request(own=own, sources=Sources(), prefetch=self.prefetched.append, **request)
        )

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
