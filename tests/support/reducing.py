"""Reduce many repros with real trials, and one import of torch for each build."""

import textwrap
from contextlib import contextmanager

import pytest
from mpsrepro.reduce.lab import Lab

from mpsrepro.builds.provider import Provider
from mpsrepro.builds.spec import resolve_build
from mpsrepro.common.progress import no_progress
from mpsrepro.data.build import Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Trial
from mpsrepro.reduce.pipeline import reduce_repro
from mpsrepro.trial.runner import LocalRunner

PREAMBLE = "import torch\nimport torch.nn.functional as F\n\ntorch.manual_seed(1)\n"


class Reducer:
    def __init__(self, runner, faulty, healthy):
        self._runner = runner
        self.faulty, self.healthy = (resolve_build(str(python), Sources()) for python in (faulty, healthy))

    def __call__(self, code, *, good=None, preamble=PREAMBLE, **options):
        lab = Lab(self._runner, self.faulty, Options(**options), good=good)
        return reduce_repro(lab, Repro(name="bug.py", source=preamble + textwrap.dedent(code).lstrip("\n")))

    def assert_passes_when_healthy(self, script):
        repro = Repro(name="reduced.py", source=script)
        outcome = self._runner.run(Trial(repro=repro, build=self.healthy, options=Options(watch="off")))
        assert outcome.verdict == "pass", outcome.stderr


@contextmanager
def reducer(home, faulty, healthy):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSREPRO_HOME", str(home))
        with Provider(no_progress) as provider, LocalRunner(provider, 2) as runner:
            yield Reducer(runner, faulty, healthy)
