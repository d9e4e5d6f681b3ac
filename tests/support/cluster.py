"""A real scheduler and real workers, on loopback."""

import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.commands import CommandLine


def wait_until(condition, *alive):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline and all(process.poll() is None for process in alive)
        time.sleep(0.05)
    return result


class Cluster:
    """Each member has a folder and a store of its own, as on another machine."""

    def __init__(self, folder, *tls):
        self._folder, self._tls, self._members = folder, tls, []
        self.scheduler = self._start("start", "--port", "0")
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", self.scheduler.stdout.readline())[1])
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.flags = ("--cluster", self.address, *tls)

    def join(self, *args, env=None):
        worker = self._start("join", self.address, *args, env=env)
        assert "joined" in (line := worker.stdout.readline()), line + worker.stdout.read()
        return worker

    def _start(self, *args, env=None):
        place = Path(tempfile.mkdtemp(dir=self._folder))
        env = {"TMPDIR": place} | (env or {})
        member = CommandLine(place, place / "store").start(
            "cluster", *args, *self._tls, env=env, stderr=subprocess.STDOUT
        )
        member.place = place
        self._members.append(member)
        return member

    def close(self):
        for member in reversed(self._members):
            with member:
                member.terminate()
                with suppress(subprocess.TimeoutExpired):
                    member.wait(60)
                member.kill()


def listening(process):
    """The address of each port that it has open."""
    return [c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]
