"""The user's pip and uv settings, and requirements files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.builds.environment.requirements import read_requirements
from mpsrepro.builds.settings import as_url, user_settings
from mpsrepro.builds.uv import uv_environment
from mpsrepro.common.errors import InputError
from mpsrepro.common.text import format_size, parse_size
from mpsrepro.data.build import Sources
from tests.support.commands import CLOSED_PORT
from tests.support.index_server import IndexServer
from tests.support.wheels import tiny_wheel, versions_in


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("PIP_CONFIG_FILE", "[global]\nindex-url = {url}\nfind_links = {links}"),
        ("UV_CONFIG_FILE", "find-links = ['{links}']\n[[index]]\nurl = '{url}'\ndefault = true"),
    ],
)
def test_torch_and_packages_come_from_the_configured_places(
    index, opened, tmp_path, write, monkeypatch, variable, text
):
    tiny_wheel(index.releases, "torch", "2.4.0")
    tiny_wheel(tmp_path / "links", "lib", "1.0")
    monkeypatch.setenv(
        variable, str(write("config", text.format(url=index.index_url, links=tmp_path / "links")))
    )
    with opened("2.4.0", "lib", index_url=None, nightly_url=None) as environment:
        assert versions_in(environment, "torch", "lib") == "2.4.0 1.0"


def test_a_named_index_shuts_out_the_configured_ones(index, opened, tmp_path, monkeypatch):
    tiny_wheel(index.releases, "torch", "2.4.0")
    tiny_wheel(index.releases, "lib", "1.0")
    with IndexServer(tmp_path / "other") as other:
        for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "UV_INDEX", "UV_DEFAULT_INDEX"):
            monkeypatch.setenv(name, other.index_url)
        with opened("2.4.0", "lib") as environment:
            assert versions_in(environment, "lib") == "1.0"
    assert other.requests == []


def test_the_proxy_of_pip_carries_our_requests(index, opened, monkeypatch):
    monkeypatch.setenv("PIP_PROXY", index.index_url.removesuffix("/simple"))
    with pytest.raises(InputError, match="HTTP 404"), opened("2.4.0", index_url=CLOSED_PORT):
        pass
    assert index.requests == [("GET", f"{CLOSED_PORT}/torch/")]


def test_variables_outrank_files_and_uv_outranks_pip(home, write, monkeypatch):
    monkeypatch.setenv(
        "PIP_CONFIG_FILE", str(write("pip.conf", "[install]\nindex-url = /file\ncert = /ca.pem"))
    )
    assert (user_settings(Sources()).index, user_settings(Sources()).certificates) == (
        "file:///file",
        "/ca.pem",
    )
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, f"/{name}")
        assert user_settings(Sources()).index == f"file:///{name}"


def test_the_systems_certificates_reach_old_and_new_uv(home, monkeypatch):
    monkeypatch.setenv("UV_NATIVE_TLS", "1")
    assert {"UV_NATIVE_TLS": "1", "UV_SYSTEM_CERTS": "1"}.items() <= uv_environment(Sources()).items()


def test_a_requirements_file_as_people_save_it(tmp_path, write):
    write("pkg/pyproject.toml", "")
    write("more/base.txt", "-e ../pkg[fast]\n-r ../requirements.txt\nsix")
    text = "\ufeff# note\n--index-url x\nnumpy >= 1.2  # why\nlib==1 \\\n  --hash=sha256:ab\n\n"
    text += "-r more/base.txt\nsix"
    (tmp_path / "requirements.txt").write_bytes(text.replace("\n", "\r\n").encode())
    assert read_requirements(tmp_path / "requirements.txt") == (
        "numpy>=1.2",
        "lib==1",
        f"{tmp_path}/pkg[fast]",
        "six",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"six\nnot one", "line 2"),
        (b"-r gone.txt", "cannot read"),
        (b"caf\xe9", "UTF-8"),
        (b"#" * 2**23, "limit"),
    ],
    ids=["syntax", "include", "encoding", "size"],
)
def test_a_bad_requirements_file_is_refused(tmp_path, content, message):
    (tmp_path / "r.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_requirements(tmp_path / "r.txt")


@given(st.integers(0, 2**50))
def test_a_size_that_we_show_can_be_typed_back(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)


def test_white_space_in_a_password_is_escaped():
    assert as_url("https://me:a b'%40@host/a b/c@d") == "https://me:a%20b'%40@host/a b/c@d"


@pytest.mark.parametrize("password", ["ab/cd+e=", "ab#cd", "ab?cd", "a b/c", "a'b/c"])
def test_a_password_that_is_not_escaped_is_refused_and_not_shown(password):
    with pytest.raises(InputError, match=r"^in the password of https://host:81/simple, write / as %2F"):
        as_url(f"https://me:{password}@host:81/simple")


@pytest.mark.parametrize(
    "url", ["http://host:81/a@b", "http://[::1]:81/a@b", "file:///a:b/c@d", "http://a:b@c"]
)
def test_other_urls_with_an_at_sign_are_taken(url):
    assert as_url(url) == url
