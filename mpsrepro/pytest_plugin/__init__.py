"""The pytest plugin's entry. Every pytest run loads it, so the rest is imported only once it is used.

PYTEST_DONT_REWRITE: a worker imports it before pytest could.
"""

import os
import random
import sys
from typing import Any, NamedTuple

import pytest

MARKER = "mpsrepro_isolate"
WORKER_PLUGIN = "mpsrepro-worker"


class Crash(Exception):
    """What the death of a worker counts as, for `xfail(raises=Crash)`."""


class Beginning(NamedTuple):
    """The process before any test module had changed it, which is how each worker begins."""

    environment: dict[str, str]
    path: list[str]
    random_state: tuple[Any, ...]


_BEGINNING = pytest.StashKey[Beginning]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mpsrepro", "surviving aborts (mpsrepro)")
    group.addoption(
        "--mpsrepro-isolate",
        action="store_true",
        help="Run every test in a worker process, so that an abort is an ordinary failure.",
    )
    group.addoption(
        "--mpsrepro-repros",
        action="append",
        default=[],
        metavar="DIR",
        help="Collect the repros in DIR as tests. May be repeated.",
    )
    group.addoption("--mpsrepro-torch", metavar="BUILD", help="The build of torch that those repros run on.")
    group.addoption("--mpsrepro-device", metavar="DEVICE", help="Move those repros from mps to DEVICE.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{MARKER}: run in a worker process, so that an abort is an ordinary failure."
    )
    if config.getoption("mpsrepro_repros"):
        from mpsrepro.pytest_plugin.repros import ReproCollection

        config.pluginmanager.register(ReproCollection(config))


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    session.stash[_BEGINNING] = Beginning(dict(os.environ), list(sys.path), random.getstate())
    if session.config.getoption("mpsrepro_isolate"):
        _isolate(session)


def pytest_collection_finish(session: pytest.Session) -> None:
    marked = any(item.get_closest_marker(MARKER) for item in session.items)
    if marked and not session.config.getoption("mpsrepro_isolate"):
        _isolate(session)


def _isolate(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    if not plugins.has_plugin(WORKER_PLUGIN):
        from mpsrepro.pytest_plugin.controller import Controller

        plugins.register(Controller(session.config, session.stash[_BEGINNING]))
