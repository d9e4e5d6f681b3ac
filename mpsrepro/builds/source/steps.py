"""Run a build's commands into its log."""

import logging
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import NoReturn

from mpsrepro.builds.source.git import REPOSITORY_VARIABLES
from mpsrepro.builds.work import Work
from mpsrepro.common.errors import FULL_DISK, BuildUnavailable
from mpsrepro.common.progress import Activity
from mpsrepro.common.text import inert, loggable

logger = logging.getLogger(__name__)

# Our end of the pipe closes however we end, kill -9 included, and the build's whole process group then
# goes too. A build that lived on would write into the checkout while the next one used it.
# SIGTERM comes first, since ninja passes it on to compilers that have groups of their own.
_ENDS_WITH_US = """exec 3<&0 </dev/null
(trap "" TERM; read -r ended <&3; kill 0; [ "$ended" ] || { sleep 2; kill -KILL 0; }) &
exec "$@" 3<&-"""
_OUT_OF_RESOURCES = re.compile(
    rf"{FULL_DISK.pattern}|Cannot allocate memory|Too many open files|Input/output error"
    r"|errno=(5|12|23|24|28|69)\b"  # the same, as Apple's ld says them
    r"|(fork|spawn).{0,30}: Resource temporarily unavailable"
    r"|(: |^)[Oo]ut of memory|memory exhausted|^MemoryError|(instance of '|exception of type )std::bad_alloc"
    r"|Killed(: 9| signal terminated)|(command|compiler error): Killed|(^|\d |\] )Killed(\s*$|  )"
    r"|terminated with signal 9\b|(\[code=|\] Error )137\b"
)
# A compiler quotes source after a line number, or above a caret.
_NUMBERED = re.compile(r" *\d+ \| ")
_CARET = re.compile(r"[ |~]*\^[ ~^]*$")
_LEAST_FREE_BYTES = 50 << 20
_NINJA_STATUS = re.compile(r"^\[(\d+)/(\d+)\]", re.MULTILINE)
_ERROR = re.compile(r"\berror\b|Error\b")
_TAIL_BYTES = 1 << 16
_LONGEST_EXCERPT = 200
_POLL_SECONDS = 0.25


class StepFailed(BuildUnavailable):
    """A command ran to its end, and did not do its job."""


def machine_failure(lines: Iterable[str]) -> str | None:
    """The first line of a build's output that blames this machine. Quoted source may say anything."""
    for line, following in pairwise(chain(lines, [""])):
        if _OUT_OF_RESOURCES.search(line) and not (_NUMBERED.match(line) or _CARET.match(following)):
            return line.strip()[-_LONGEST_EXCERPT:]
    return None


class Steps:
    def __init__(self, checkout: Path, log: Path, label: str, work: Work) -> None:
        self.checkout = checkout
        self.log = log
        self.work = work
        self._label = label
        self._start = 0
        """Where in the log the latest command's output begins."""

    def run(
        self, what: str, command: Sequence[str], environment: Mapping[str, str], *, is_private: bool = False
    ) -> None:
        """Run a command in the checkout. A private one, which may hold a secret, is logged only as `what`."""
        logger.info(
            "running %s (output in %s)", what if is_private else loggable(shlex.join(command)), self.log
        )
        with self.log.open("ab", buffering=0) as log:
            log.write(f"$ {shlex.join(command)}\n".encode(errors="replace"))
            self._start = log.tell()
            with subprocess.Popen(
                ["/bin/sh", "-c", _ENDS_WITH_US, "sh", *command],
                cwd=self.checkout,
                env={name: value for name, value in environment.items() if name not in REPOSITORY_VARIABLES},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as process:
                status = self._wait(process)
                process.communicate(b"ended\n")
        if status < 0 or status == 128 + signal.SIGKILL:  # the second is a shell's way to say so
            raise BuildUnavailable(f"{what} was ended by signal {abs(status) % 128}")
        if status:
            self.fail(f"{what} exited with status {status}{self._excerpt()}")

    def fail(self, reason: str) -> NoReturn:
        """Raise `StepFailed`, unless it is this machine that has failed."""
        with self.log.open("rb") as log:
            log.seek(self._start)
            if lack := machine_failure(inert(line.decode(errors="replace")) for line in log):
                raise BuildUnavailable(f"{reason}; this machine is the cause: {lack}")
        # A full disk may have had no room for the complaint about it.
        for folder in (self.checkout, tempfile.gettempdir()):
            if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
                raise BuildUnavailable(f"{reason}; this machine is the cause: the disk of {folder} is full")
        raise StepFailed(reason)

    def _wait(self, process: subprocess.Popen[bytes]) -> int:
        while True:
            self.work.check()
            counts = _NINJA_STATUS.findall(self._tail())
            done, total = map(int, counts[-1]) if counts else (None, None)
            self.work.progress(
                Activity(key=self._label, text=f"building {self._label}", done=done, total=total)
            )
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL_SECONDS)

    def _tail(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(self._start, self.log.stat().st_size - _TAIL_BYTES))
            return log.read().decode(errors="replace")

    def _excerpt(self) -> str:
        lines = self._tail().strip().splitlines()
        line = next(filter(_ERROR.search, lines), lines[-1] if lines else "")
        return f": {line.strip()[:_LONGEST_EXCERPT]}" if line else ""
