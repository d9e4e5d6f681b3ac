"""The worker: a second pytest with the same arguments, which runs the tests that it is told to."""

import faulthandler
import os
import random
import sys
import warnings
from collections.abc import Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest

from mpsrepro.pytest_plugin import WORKER_PLUGIN, worker_setup
from mpsrepro.pytest_plugin.expectation import xfail_reason
from mpsrepro.pytest_plugin.link import STACK_FILE, Address, Message, address_of, send
from mpsrepro.pytest_plugin.scopes import leave_scopes


class Worker:
    config: pytest.Config

    def __init__(self, connection: Connection, orders: Message) -> None:
        self.__name__ = WORKER_PLUGIN
        self._connection = connection
        self._orders = orders
        self._stack_file = os.open(Path(orders["folder"], STACK_FILE), os.O_WRONLY | os.O_CREAT, 0o600)
        self._items: dict[str, pytest.Item] = {}
        self._collection_errors: list[str] = []
        self._last: pytest.Item | None = None

    def _send(self, event: str, **fields: Any) -> None:
        send(self._connection, event, **fields)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        self.config = config
        worker_setup.leave_options_to_controller(config)
        config.option.basetemp = self._orders["basetemp"]
        if self._orders["workerinput"] is not None:
            vars(config).update(workerinput=self._orders["workerinput"], workeroutput={})
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self) -> None:
        worker_setup.leave_reporting_to_controller(self.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        # Again, for a reporter that a plugin has since put in pytest's place.
        worker_setup.leave_reporting_to_controller(self.config)
        faulthandler.enable(self._stack_file)
        random.setstate(self._orders["random_state"])

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.File):
            return None
        if str(collector.path) in self._orders["avoid"]:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        self._send("collecting", path=str(collector.path))
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors.append(report.longreprtext)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Seen here before -k and -m have deselected any: the choice is the controller's.
        self._items.update(dict.fromkeys(address_of(item), item))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for item in session.items:
            self._items[item.nodeid] = item
        self._send("ready")
        while (order := self._connection.recv())["event"] != "finish":
            nextitem = self._find(order["next"])
            if order["event"] == "run":
                self._run(self._find(order["test"]), nextitem)
            else:
                self._leave_scopes(nextitem)
        return True

    def _find(self, address: Address | None) -> pytest.Item | None:
        return next((self._items[key] for key in address or () if key in self._items), None)

    def _run(self, item: pytest.Item | None, nextitem: pytest.Item | None) -> None:
        if item is None:
            reasons = ["the worker did not collect this test", *self._collection_errors]
            self._send("done", error="\n".join(reasons))
            return
        self._last = item
        faulthandler.enable(self._stack_file)
        self._send("started", nodeid=item.nodeid)
        self._follow_marks(item)
        self.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        self._send("done", error=None, stop=item.session.shouldstop)

    def _follow_marks(self, item: pytest.Item) -> None:
        """A fixture, or the test itself, may add an `xfail` just before the crash."""

        def add_marker(*args: Any, **kwargs: Any) -> None:
            type(item).add_marker(item, *args, **kwargs)
            self._send("expects", reason=xfail_reason(item))

        vars(item)["add_marker"] = add_marker
        self._send("expects", reason=xfail_reason(item))

    def _leave_scopes(self, nextitem: pytest.Item | None) -> None:
        report = leave_scopes(self._last, nextitem) if self._last else None
        self._send("done", error=report.longreprtext if report and report.failed else None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        hook = self.config.hook
        # This is where pytest fails a test for its failed subtests.
        hook.pytest_report_teststatus(report=report, config=self.config)
        self._send("report", data=hook.pytest_report_to_serializable(config=self.config, report=report))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            category = warning_message.category
            self._send(
                "warning",
                text=str(warning_message.message),
                category=(category.__module__, category.__name__),
                file=warning_message.filename,
                line=warning_message.lineno,
            )

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, pytest.exit.Exception):
            self._send("exit", reason=excinfo.value.msg, status=excinfo.value.returncode)
        else:
            self._send("interrupted")


def main(descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    orders = connection.recv()
    sys.path[:], sys.argv[:] = orders["path"], orders["argv"]
    worker_setup.end_with(orders["controller"])
    worker_setup.capture_into(Path(orders["folder"]))
    status = pytest.main(orders["args"], plugins=[*orders["plugins"], Worker(connection, orders)])
    send(connection, "ended")
    return status


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
