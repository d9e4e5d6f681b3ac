"""Linux: import torch once, and fork a warden and its trial for each request.

No op may run here. One parallel op or backward pass would leave every child with dead thread pools.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import weakref

from ..protocol import descriptors
from ..sandbox import linux  # noqa: F401  (loaded once here, and not in each child)
from ..watch import install as watching
from . import importing, trial, warden


def main(control_descriptor: str) -> None:
    importing.preload_torch()
    watching.preload()
    for finaliser in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finaliser.atexit = False  # what the server owns is not for each child to clean up
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=int(control_descriptor)) as control:
        folder, lifeline = _fork_on_request(control)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    warden.take_charge()
    wardens_end, trials_end = socket.socketpair()
    pid = os.fork()
    if pid:
        trials_end.close()
        warden.guard(pid, folder, lifeline, wardens_end)
    lifeline.close()
    wardens_end.close()
    os.setsid()
    _reseed()
    trial.main(folder, str(trials_end.detach()))


def _fork_on_request(control: socket.socket) -> tuple[str, socket.socket]:
    """Returns only in a child, whose standard streams are then the trial's."""
    control.send(b"ready")
    while True:
        folder, received = descriptors.receive(control)
        if not folder:
            os._exit(0)
        is_child = os.fork() == 0
        *streams, lifeline = received
        for number, stream in enumerate(streams):
            if is_child:
                os.dup2(stream, number)
            os.close(stream)
        if is_child:
            os.setsid()
            return os.fsdecode(folder), socket.socket(fileno=lifeline)
        os.close(lifeline)


def _reseed() -> None:
    """Python reseeds `random` after a fork. These would repeat the server's numbers."""
    sys.modules["torch"].default_generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
