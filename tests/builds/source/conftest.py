import pytest


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """An empty store. Unlike the tests of indexes, these fetch build tools with the developer's settings."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MPSREPRO_HOME", str(folder))
    return folder
