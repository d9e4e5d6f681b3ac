import logging

import pytest

from mpsrepro.common.text import loggable


@pytest.mark.parametrize(
    ("text", "logged"),
    [
        ("https://example.test/simple/torch/", "https://example.test/simple/torch/"),
        ("https://me:secret@example.test/simple", "https://example.test/simple"),
        ("https://me:se@cr?et@example.test:8443/a@b", "https://example.test:8443/a@b"),
        ("get https://example.test/a.whl?token=secret: why?", "get https://example.test/a.whl?... why?"),
        (
            "'a @ git+https://secret@one.test' http://u:secret@two.test",
            "'a @ git+https://one.test' http://two.test",
        ),
    ],
)
def test_a_logged_url_has_no_login_and_no_query(text, logged):
    assert loggable(text) == logged


def test_the_log_tells_what_was_fetched_run_and_reused_and_holds_no_secret(
    index, opened, caplog, monkeypatch
):
    monkeypatch.setenv("SOME_TOKEN", "secret")
    caplog.set_level(logging.DEBUG, "mpsrepro")
    index.add_release("2.1.0")
    for _ in range(2):
        with opened("2.1.0", index_url=index.index_url.replace("://", "://me:secret@")):
            pass
    for expected in (
        f"GET {index.index_url}/torch/: 200",
        "pip install",
        "stored torch 2.1.0",
        "reusing torch 2.1.0",
    ):
        assert expected in caplog.text
    assert "secret" not in "\n".join(caplog.messages)
    assert max(record.levelno for record in caplog.records) == logging.INFO
