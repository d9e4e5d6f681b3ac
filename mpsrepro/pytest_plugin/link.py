"""What keeps pytest and its worker in step: messages, files that outlive the worker, and fixtures' ends."""

import io
import pickle
from contextlib import nullcontext
from multiprocessing.connection import Connection
from typing import Any

import pytest

Message = dict[str, Any]
Address = tuple[str, str]
"""A test's id, and its place among its function's parameters."""

STACK_FILE = "stack"
CAPTURE_PREFIXES = {1: "captured-stdout-", 2: "captured-stderr-"}


class _PlainPickler(pickle.Pickler):
    """Pickles all but plain data as its text, since tests hang objects of any kind on their reports."""

    def reducer_override(self, value: Any) -> Any:
        return NotImplemented if value is str else (str, (str(value),))


def send(connection: Connection, event: str, **fields: Any) -> None:
    buffer = io.BytesIO()
    _PlainPickler(buffer).dump({"event": event, **fields})
    connection.send_bytes(buffer.getvalue())


def address_of(item: pytest.Item) -> Address:
    """The test's id and its place, which finds it when the id differs in each process, as with a UUID."""
    if not isinstance(item, pytest.Function) or item.parent is None:
        return item.nodeid, item.nodeid
    indices = sorted(item.callspec.indices.items()) if hasattr(item, "callspec") else []
    return item.nodeid, f"{item.parent.nodeid}::{item.originalname}{indices}"


def leave_scopes(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.TestReport:
    """Tear down what this process has set up and `nextitem` does not share.

    Both processes do, so that class, module and session fixtures end on time whichever ran the last test.
    """
    capture = item.config.pluginmanager.get_plugin("capturemanager")
    with capture.item_capture("teardown", item) if capture else nullcontext():
        call = pytest.CallInfo.from_call(
            lambda: item.session._setupstate.teardown_exact(nextitem),
            "teardown",
            reraise=(KeyboardInterrupt, pytest.exit.Exception),
        )
    return pytest.TestReport.from_item_and_call(item, call)
