"""A few lines that pass for torch, on any Python from 3.8. A trial on them takes no seconds to start."""

from tests.support.wheels import environment_with, site_of, tiny_wheel

_PACKAGE = """
import types
from . import nn

__version__ = {version!r}
version = types.SimpleNamespace(git_version="0" * 40)
backends = types.SimpleNamespace(mps=types.SimpleNamespace(is_available=lambda: True))
default_generator = types.SimpleNamespace(seed=lambda: None)
_C = types.SimpleNamespace()
float32 = "float32"


class Tensor:
    def __init__(self, values):
        self.values = values

    def __add__(self, other):
        return Tensor([a + b for a, b in zip(self.values, other.values)])

    def to(self, device=None):
        return self

    cpu = to

    def item(self):
        return self.values[0]


def tensor(values, **_):
    return Tensor(values)
"""


def fake_wheel(folder, version):
    files = {
        "torch/__init__.py": _PACKAGE.format(version=version),
        "torch/mps.py": "def synchronize():\n    pass\n",
        "torch/nn/__init__.py": "",
        "torch/nn/functional.py": "def softplus(x, beta=1):\n    return x\n",
    }
    return tiny_wheel(folder, "torch", version, files=files)


def fake_build(folder):
    """The interpreter of an environment that has nothing else."""
    python = environment_with(folder / "venv", fake_wheel(folder, "2.9.0"))
    claim_numpy(folder / "venv")
    return python


def claim_numpy(environment):
    """Metadata alone, so that seconds are not spent on adding numpy to each build."""
    info = site_of(environment) / "numpy-2.0.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: numpy\nVersion: 2.0.0\n")
    (info / "RECORD").write_text(f"{info.name}/METADATA,,\n{info.name}/RECORD,,\n")
