"""A login in `--repo` is used for every fetch, and never stored."""

import base64
import http.server
import os
import subprocess
import threading

import pytest

from mpsrepro.builds.source.building import build_wheel
from mpsrepro.builds.source.records import source_folder
from mpsrepro.builds.source.revisions import source_build
from mpsrepro.builds.work import Work
from mpsrepro.data.build import Sources
from tests.support.pytorch_repo import git

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

LOGINS = {"me:a%40%20'swordfish": b"me:a@ 'swordfish", "swordfish": b"swordfish:"}
# The first command makes git fetch trees that the mirror lacks.
COMMAND = (
    "git diff --stat HEAD~ && "
    'git archive --format=zip -o "$MPSREPRO_WHEEL_DIR/torch-2.1.0-py3-none-any.whl" HEAD'
)


@pytest.fixture
def host(torch_repo):
    """A git server that can filter, and asks for a login."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if base64.b64decode(self.headers.get("Authorization", "")[6:]) not in LOGINS.values():
                self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\n\r\n")
                return
            path, _, query = self.path.partition("?")
            variables = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(torch_repo.history.path.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
            }
            answer = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def build(url, commit, tmp_path_factory):
    sources = Sources(repo=url, build_command=COMMAND)
    build_wheel(source_build(commit), sources, tmp_path_factory.mktemp("wheel"), Work())
    return source_folder(sources) / "checkout"


def leaks(folder):
    return [path for path in folder.rglob("*") if path.is_file() and b"swordfish" in path.read_bytes()]


@pytest.mark.parametrize("login", LOGINS)
def test_a_partial_mirror_and_its_submodules_log_in(torch_repo, host, home, tmp_path_factory, login):
    checkout = build(f"http://{login}@{host}/pytorch.git", torch_repo.guilty, tmp_path_factory)
    assert git(checkout, "config", "remote.origin.promisor") == "true"
    assert (checkout / "third_party/fmt/format.h").exists()
    assert not leaks(home)


def test_the_users_own_helper_is_not_given_the_password(
    torch_repo, host, home, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "credential.helper")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", f"store --file={home}/credentials")
    build(f"http://me:a%40%20'swordfish@{host}/pytorch.git", torch_repo.guilty, tmp_path_factory)
    assert not leaks(home)


def test_a_login_that_an_earlier_release_stored_is_removed(torch_repo, host, home, tmp_path_factory):
    url = f"http://me:a%40%20'swordfish@{host}/pytorch.git"
    checkout = build(url, torch_repo.cut, tmp_path_factory)
    git(checkout, "config", "remote.origin.url", url)
    git(checkout, "submodule", "sync")
    assert len(leaks(home)) == 2
    assert build(url, torch_repo.first_bad, tmp_path_factory) == checkout
    assert not leaks(home)


def test_no_folder_is_named_after_a_password():
    assert "swordfish" not in source_folder(Sources(repo="http://me:swordfish@localhost")).name
