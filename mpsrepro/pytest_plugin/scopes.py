"""Class, module and session fixtures end on time in both processes, whichever ran the last test."""

from contextlib import nullcontext

import pytest


def leave_scopes(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.TestReport:
    """Tear down what this process has set up and `nextitem` does not share."""
    capture = item.config.pluginmanager.get_plugin("capturemanager")
    with capture.item_capture("teardown", item) if capture else nullcontext():
        call = pytest.CallInfo.from_call(
            lambda: item.session._setupstate.teardown_exact(nextitem),
            "teardown",
            reraise=(KeyboardInterrupt, pytest.exit.Exception),
        )
    return pytest.TestReport.from_item_and_call(item, call)
