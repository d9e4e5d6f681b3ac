import os
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from mpsrepro.builds.index.client import _indexes
from mpsrepro.builds.provider import Provider
from mpsrepro.builds.spec import resolve_build
from mpsrepro.data.build import Sources
from tests.support.index_server import IndexServer
from tests.support.wheels import environment_with, tiny_wheel


@pytest.fixture
def home(cli, monkeypatch):
    """This process and `cli` share a store, and see none of the developer's own settings."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) or name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            monkeypatch.delenv(name)
    settings = {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_PYTHON_DOWNLOADS": "never"}
    for name, value in (settings | {"MPSREPRO_HOME": str(cli.home)}).items():
        monkeypatch.setenv(name, value)
    return cli.home


@pytest.fixture
def index(tmp_path, home):
    with IndexServer(tmp_path / "index", listed=5) as server:
        yield server


@pytest.fixture
def user(tmp_path):
    """`user(numpy="2.1")` makes the user's environment, and returns its interpreter."""

    def make(*wheels, **versions):
        named = [tiny_wheel(tmp_path / "theirs", name, version) for name, version in versions.items()]
        return str(environment_with(tmp_path / "the user", *wheels, *named))

    return make


@pytest.fixture(scope="session")
def plain_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return str(environment_with(folder / "env", tiny_wheel(folder, "numpy", "1.26.0")))


@pytest.fixture
def sources(index, plain_python):
    return Sources(index_url=index.index_url, nightly_url=index.nightly_url, user_python=plain_python)


@pytest.fixture
def opened(sources):
    """`with opened("2.1.0", "lib", offline=True) as environment`, as one command would."""

    @contextmanager
    def open_build(spec, *requirements, **changes):
        _indexes.clear()  # A new command remembers no listing.
        changed = replace(sources, **changes)
        with (
            Provider() as provider,
            provider.open(resolve_build(spec, changed), requirements, changed) as ready,
        ):
            yield ready

    return open_build
