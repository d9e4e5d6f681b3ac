import textwrap
from types import SimpleNamespace

import pytest

from mpsrepro.builds.provider import Provider
from mpsrepro.builds.spec import resolve_build
from mpsrepro.common.progress import no_progress
from mpsrepro.data.build import Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Trial
from mpsrepro.report.pipeline import Inquiry, Request
from mpsrepro.report.text.draft import write_draft
from mpsrepro.session.journal import Journal
from mpsrepro.trial.runner import LocalRunner

FAULTS = ("unary_abort", "clamp_strided", "missing_kernel", "sinc_by_chance", "slightly_off", "late_error")


class Desk:
    """Real trials on one faulty build, whose torch is imported once."""

    def __init__(self, runner, build):
        self.build, self.journal = build, Journal(lambda trial: trial.build.label)
        self.runner = self.journal.recording(runner, reuse=False)

    def repro(self, code):
        return Repro(name="bug.py", source="import torch\n" + textwrap.dedent(code).lstrip("\n"))

    def run(self, repro, **options):
        (outcome,) = self.runner([Trial(repro=repro, build=self.build, options=Options(**options))])
        return outcome

    def report(self, repro, options=None, **wishes):
        request = Request(builds=[self.build], options=options or Options(), **wishes)
        inquiry = Inquiry(self.runner, self.journal, request, no_progress)
        case = inquiry.open_case(inquiry.find_failure([repro]))
        evidence = inquiry.gather(case)
        draft = write_draft(evidence, case.redactor, None, as_comment=request.brief)
        return SimpleNamespace(case=case, evidence=evidence, draft=draft, body=draft.body)


@pytest.fixture(scope="package")
def faulty(standin):
    return standin(*FAULTS)


@pytest.fixture(scope="package")
def _runner():
    with Provider(no_progress) as provider, LocalRunner(provider, 2) as runner:
        yield runner


@pytest.fixture
def desk(_runner, faulty, tmp_path, monkeypatch):
    monkeypatch.setenv("MPSREPRO_HOME", str(tmp_path / "store"))
    return Desk(_runner, resolve_build(str(faulty), Sources()))
