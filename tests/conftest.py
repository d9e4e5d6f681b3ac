import functools
import signal
import textwrap

import pytest
from hypothesis import settings

from tests.standin_mps.standin import make_env
from tests.support.commands import CommandLine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A background job ignores Ctrl-C, and would pass that on to the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def cli(tmp_path, tmp_path_factory):
    """`cli("run", "bug.py", "--json")` runs the real command in `tmp_path`."""
    return CommandLine(tmp_path, tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def module_cli(tmp_path_factory):
    """The same, for a fixture whose one command serves several tests."""
    return CommandLine(tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("store"))


@pytest.fixture
def write(tmp_path):
    """`write("bug.py", source)` saves dedented text in `tmp_path`, and returns its path."""

    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return write_file


@pytest.fixture(scope="session")
def standin(tmp_path_factory):
    """`standin("unary_abort")` is an interpreter whose stand-in `mps` device has those faults."""

    @functools.cache
    def interpreter(*faults):
        return make_env(tmp_path_factory.mktemp("standin"), [str(fault) for fault in faults])

    return interpreter
