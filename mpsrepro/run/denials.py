"""What Seatbelt denied, as macOS's system log tells it."""

import logging
import re
import subprocess
import time
from collections.abc import Collection
from datetime import datetime

from mpsrepro.probe import system

logger = logging.getLogger(__name__)

_DENIAL = re.compile(r"Sandbox: .*?\((\d+)\) deny\(\d+\) (.+)")
_SECONDS_TO_ARRIVE = 6.0  # a denial reaches the log about three seconds late
_SECONDS_TO_SHOW = 60


def denied_to(pids: Collection[int], witness: int, since: datetime) -> list[str] | None:
    """Each access that these processes were denied, or None if the log does not tell.

    `witness` is a later process that is known to have been denied something. An empty log proves nothing
    until it shows that.
    """
    deadline = time.monotonic() + _SECONDS_TO_ARRIVE
    while (denials := _logged(since)) is not None:
        if any(pid == witness for pid, _ in denials):
            return list(dict.fromkeys(access for pid, access in denials if pid in pids))
        if time.monotonic() > deadline:
            break
        time.sleep(1)
    return None


def _logged(since: datetime) -> list[tuple[int, str]] | None:
    options = ["--style", "compact", "--start", f"{since:%Y-%m-%d %H:%M:%S}"]
    command = [system.LOG, "show", *options, "--predicate", 'sender == "Sandbox"']
    try:
        shown = subprocess.run(command, capture_output=True, check=True, timeout=_SECONDS_TO_SHOW).stdout
    except (OSError, subprocess.SubprocessError) as error:  # it is only for administrators
        logger.debug("the system log cannot be read: %s", error)
        return None
    return [(int(pid), access.strip()) for pid, access in _DENIAL.findall(shown.decode(errors="replace"))]
