"""Real trials on one faulty build, whose torch is imported once for many tests."""

import textwrap

from mpsrepro.builds.spec import resolve_build
from mpsrepro.data.build import Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options
from mpsrepro.report.pipeline import ReportRequest, report
from mpsrepro.session.session import Session

FAULTS = (
    "unary_abort",
    "clamp_strided",
    "missing_kernel",
    "sinc_by_chance",
    "slightly_off",
    "late_error",
    "orderly_errors",
)


class FaultyBuild:
    def __init__(self, runner, python):
        self._runner, self.build = runner, resolve_build(str(python), Sources())
        self.journal = Session(runner).journal

    def repro(self, code):
        return Repro(name="bug.py", source="import torch\n" + textwrap.dedent(code).lstrip("\n"))

    def tester(self, **options):
        return Session(self._runner, Options(**options)).tester(self.build)

    def run(self, repro, **options):
        return self.tester(**options).run(repro)

    def report(self, repro, options=None, **wishes):
        session = Session(self._runner, options or Options(), reuse=True)
        return report(session, [repro], ReportRequest(builds=[self.build], **wishes))
