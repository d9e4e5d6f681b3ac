import pytest

from tests.support.pytorch_repo import pytorch_like


@pytest.fixture(scope="session")
def torch_repo(tmp_path_factory):
    return pytorch_like(tmp_path_factory.mktemp("upstream"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """For the tests that call the library."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MPSREPRO_HOME", str(folder))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    return folder
