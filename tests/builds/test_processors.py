"""A Python for another processor, as Intel's on Apple silicon, is never given this machine's wheels."""

import json
import platform
import sys

import msgspec
import pytest

from mpsrepro.builds.environment import pythons
from mpsrepro.builds.environment.interpreter import inspect
from mpsrepro.builds.wheels import Wheel
from mpsrepro.builds.work import Work
from mpsrepro.common.progress import no_progress
from mpsrepro.data.build import Sources

pytestmark = pytest.mark.slow


@pytest.fixture
def foreign(write, tmp_path):
    """It answers as this interpreter does, but for its processor."""
    answers = msgspec.to_builtins(inspect(sys.executable)) | {"python": str(tmp_path / "python")}
    python = write("python", f"#!/bin/sh\necho '{json.dumps(answers | {'processor': 'i386'})}'")
    python.chmod(0o755)
    return str(python)


def test_neither_the_users_own_nor_an_installed_one_is_chosen(foreign, monkeypatch):
    monkeypatch.setattr(pythons, "_candidates", lambda minor, work: [foreign, sys.executable])
    abi = inspect(foreign).abi
    wheel = Wheel(filename=f"torch-2.4.0-{abi}-{abi}-linux_{platform.machine()}.whl", url="")
    _, python = pythons.choose([wheel], Sources(user_python=foreign, offline=True), Work(no_progress))
    assert python.python == sys.executable


def test_the_processor_is_no_part_of_the_keys_of_earlier_releases():
    fields = ("python", "version", "abi", "base", "path", "sites", "torch")
    assert inspect(sys.executable).__struct_fields__ == fields
