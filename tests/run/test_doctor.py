"""How `doctor` reads a device trial that died, and the system log."""

from datetime import datetime

import pytest

from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Reply
from mpsrepro.probe import system
from mpsrepro.probe.protocol.tasks import UsesPlanned, UseTried
from mpsrepro.run import denials
from mpsrepro.run.doctor import NOT_TRIED, compare_uses

USES = ("a convolution", "a new shader", "a child process")
LOG = """\
Timestamp               Ty Process[PID:TID]
2026-11-25 10:00:00.100 E  kernel[0:1] (Sandbox) Sandbox: Python(11) deny(1) mach-lookup com.apple.x
2026-11-25 10:00:00.200 E  kernel[0:1] (Sandbox) 4 duplicate reports for Sandbox: Python(11) deny(1) mach-lookup com.apple.x
2026-11-25 10:00:00.300 E  kernel[0:1] (Sandbox) Sandbox: mds(110) deny(1) file-read-data /theirs
2026-11-25 10:00:00.400 E  kernel[0:1] (Sandbox) Sandbox: Python(12) deny(1) file-read-data /Users/a/a (1).txt
2026-11-25 10:00:01.000 E  kernel[0:1] (Sandbox) Sandbox: Python(20) deny(1) signal
"""  # noqa: E501


def reply(worked, message=None):
    outcome = Outcome(repro="", build=BuildInfo(), verdict="crash" if message else "pass", message=message)
    tried = [UseTried("mps", use, None) for use in USES[:worked]]
    return Reply(outcome, (UsesPlanned([("mps", use) for use in USES]), *tried))


def test_an_abort_is_blamed_on_the_use_under_way_and_later_ones_are_not_said_to_work():
    uses = compare_uses(reply(3), reply(1, "failed assertion"))
    assert [use.inside for use in uses] == [None, "failed assertion", NOT_TRIED]
    assert [use.problem for use in uses] == [
        None,
        "a new shader works outside the sandbox and not inside it: failed assertion",
        None,
    ]


def test_what_fails_on_both_sides_is_not_blamed_on_the_sandbox():
    assert compare_uses(reply(0, "died"), reply(0, "died"))[0].problem == "a convolution fails: died"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("witness", "status", "expected"),
    [
        (20, 0, ["mach-lookup com.apple.x", "file-read-data /Users/a/a (1).txt"]),
        (21, 0, None),
        (20, 64, None),
    ],
)
def test_denials_are_ours_and_only_from_a_log_that_tells(write, monkeypatch, witness, status, expected):
    log = write("log", f"#!/bin/sh\ncat {write('lines', LOG)}\nexit {status}")
    log.chmod(0o755)
    monkeypatch.setattr(system, "LOG", str(log))
    monkeypatch.setattr(denials, "_SECONDS_TO_ARRIVE", 0)
    assert denials.denied_to([11, 12], witness, datetime.now()) == expected
