"""Trials share the RAM, and no verdict depends on that."""

import threading

import psutil
import pytest

from mpsrepro.builds.spec import resolve_build
from mpsrepro.data.build import Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Trial
from mpsrepro.probe import system
from mpsrepro.trial import open_build
from mpsrepro.trial.process.memory import default_memory_limit
from mpsrepro.trial.process.room import Room
from mpsrepro.trial.runner import LocalRunner

# Each notes its start. The first to start stays until the other has been ended once.
HOLDS = """
import importlib, os, tempfile, time
tempfile.mkstemp(prefix=f"{{os.getpid()}}-", dir={log!r})
held = b"x" * (150 << 20)
def others_run():
    pids = [name.split("-")[0] for name in os.listdir({log!r})]
    return len(pids) < 2 or all(os.path.exists(f"/proc/{{pid}}") for pid in pids)
while others_run():
    time.sleep(0.05)
"""


def test_a_trial_gives_way_only_to_those_that_started_before_it():
    room = Room(100)
    with room.place() as first, room.place() as second:
        assert second.fits(70)
        assert first.fits(500)
        assert not second.fits(70)
        assert first.fits(30) and second.fits(70)


def test_one_that_gave_way_keeps_its_place_and_frees_its_share():
    room, stop = Room(100), threading.Event()
    stop.set()
    with room.place(), room.place() as second, room.place() as third:
        assert not second.fits(101)
        second.wait_until_first(stop)
        assert third.fits(100) and second.fits(100)


@pytest.mark.slow
def test_two_that_do_not_fit_together_both_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(open_build, "_ROOM", Room(250 << 20))
    trial = Trial(
        repro=Repro(name="holds", source=HOLDS.format(log=str(tmp_path))),
        build=resolve_build(None, Sources()),
        options=Options(watch="off", allow_write=(str(tmp_path),), timeout=60),
    )
    with LocalRunner(jobs=2) as runner:
        assert [reply.outcome.verdict for reply in runner([trial, trial])] == ["pass", "pass"]
    assert len(list(tmp_path.iterdir())) == 3


def test_on_a_mac_the_default_limit_lies_beyond_mps_own(monkeypatch):
    ram = psutil.virtual_memory().total
    monkeypatch.setattr(system, "IS_MAC", True)
    mps_gives_up = ram * 18.13 / 16  # as its message says on a Mac with 16 GB
    assert default_memory_limit(uses_mps=False) < ram < mps_gives_up < default_memory_limit(uses_mps=True)
