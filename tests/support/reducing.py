"""Reduce many repros with real trials, and one import of torch for each build."""

import textwrap
from contextlib import contextmanager

import pytest

from mpsrepro.builds.spec import resolve_build
from mpsrepro.data.build import Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options
from mpsrepro.reduce.pipeline import reduce
from mpsrepro.session.session import Session
from mpsrepro.trial.runner import LocalRunner

PREAMBLE = "import torch\nimport torch.nn.functional as F\n\ntorch.manual_seed(1)\n"


class Reducer:
    def __init__(self, runner, faulty, healthy):
        self._runner = runner
        self.faulty, self.healthy = (resolve_build(str(python), Sources()) for python in (faulty, healthy))

    def __call__(self, code, *, good=None, preamble=PREAMBLE, **options):
        repro = Repro(name="bug.py", source=preamble + textwrap.dedent(code).lstrip("\n"))
        return reduce(Session(self._runner, Options(**options)), [repro], self.faulty, good=good, fresh=True)

    def assert_passes_when_healthy(self, script):
        repro = Repro(name="reduced.py", source=script)
        outcome = Session(self._runner, Options(watch="off")).tester(self.healthy).run(repro)
        assert outcome.verdict == "pass", outcome.stderr


@contextmanager
def reducer(home, faulty, healthy):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSREPRO_HOME", str(home))
        with LocalRunner(2) as runner:
            yield Reducer(runner, faulty, healthy)
