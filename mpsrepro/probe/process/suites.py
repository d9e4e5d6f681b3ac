"""Hearing how each test ends, since unittest and pytest catch what it raises.

This module is also the plugin that pytest loads: PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

import functools
import importlib.util
import linecache
import os
import re
import sys
import traceback
from typing import Any, Callable

from ..context import Context
from ..protocol.events import RanTest
from . import exceptions, importing

_NONE_COLLECTED = 5
_CALLS_A_TEST = re.compile(r"[^#]*?(?<!def )\btest\w*\(")

_context: Context


def listen(context: Context) -> None:
    global _context
    _context = context
    importing.after_import("unittest", _listen_to_unittest)
    importing.after_import("pytest", _listen_to_pytest)


def _listen_to_unittest() -> None:
    def hear(method: str, listener: Callable[..., None]) -> None:
        results = sys.modules["unittest"].TestResult
        record = getattr(results, method)

        @functools.wraps(record)
        def record_and_tell(result: Any, test: Any, *details: Any) -> None:
            listener(*details)
            record(result, test, *details)

        setattr(results, method, record_and_tell)

    hear("addSuccess", _ran)
    hear("addSkip", lambda reason: _skipped(str(reason)))
    hear("addError", _failed)
    hear("addFailure", _failed)
    hear("addSubTest", lambda _, raised: _failed(raised) if raised else None)
    # A repro expects to fail because of its bug. In a project's suite, that is no news.
    hear("addExpectedFailure", (lambda _: _ran()) if _context.request.module else _failed)
    results = sys.modules["unittest"].TestResult
    stop = results.stopTestRun

    def stop_and_tell(result: Any) -> None:
        if not (result.testsRun or result.skipped or result.errors):
            _found_none("unittest")
        stop(result)

    results.stopTestRun = stop_and_tell


def _listen_to_pytest() -> None:
    # Its capture of the descriptors would swallow the last words of an abort, and its rewriting of
    # assertions would compile the tests without moving them to the device.
    options = ["--capture=sys", "-p no:faulthandler", *["--assert=plain"] * _context.request.move]
    if not _has_our_plugin():
        options.append("-p no:mpsrepro")
    for name, ours, separator in (
        ("PYTEST_ADDOPTS", " ".join(options), " "),
        ("PYTEST_PLUGINS", __name__, ","),
    ):
        if ours not in os.environ.get(name, ""):
            os.environ[name] = separator.join(filter(None, [ours, os.environ.get(name)]))


def _has_our_plugin() -> bool:
    """A build may see the entry point of an editable mpsrepro, and not its source, which is fatal."""
    try:
        return importlib.util.find_spec("mpsrepro.pytest_plugin") is not None
    except (ImportError, OSError):
        return False


def pytest_runtest_logreport(report: Any) -> None:
    if report.skipped and not hasattr(report, "wasxfail"):
        _skipped(report.longrepr[2].replace("Skipped: ", "", 1))
    elif report.when == "call":
        _ran()


def pytest_collectreport(report: Any) -> None:
    if report.skipped:
        pytest_runtest_logreport(report)


def pytest_exception_interact(call: Any) -> None:
    error = call.excinfo.value
    if type(error).__name__ == "FixtureLookupError":
        _skipped(f"there is no fixture called {error.argname}")
    else:
        is_wrapped = type(error).__name__ == "CollectError"
        exceptions.report(_context, (error.__cause__ or error) if is_wrapped else error)


def pytest_internalerror(excinfo: Any) -> None:
    """An exception outside any test, as in a plugin's set-up."""
    exceptions.report(_context, excinfo.value)


def pytest_sessionfinish(exitstatus: int) -> None:
    if exitstatus == _NONE_COLLECTED:
        _found_none("pytest")


def _found_none(runner: str) -> None:
    """A skip, unless the script called its tests itself before it started the runner."""
    script = _context.script
    reached = [
        line for frame, line in traceback.walk_stack(sys._getframe()) if frame.f_code.co_filename == script
    ]
    if not (reached and any(map(_CALLS_A_TEST.match, linecache.getlines(script)[: reached[-1]]))):
        _skipped(f"{runner} found no tests")


def _ran() -> None:
    _context.channel.send(RanTest(None))


def _skipped(reason: str) -> None:
    _context.channel.send(RanTest(reason[: exceptions.LONGEST_TEXT]))


def _failed(raised: Any) -> None:
    exceptions.report(_context, raised[1].with_traceback(raised[2]))
    _ran()
