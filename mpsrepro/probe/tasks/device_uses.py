"""Use each device in the ways that need more of the system than adding two numbers does."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import uuid
from typing import Callable

from ..protocol import tasks
from ..protocol.channel import Channel
from .questions import try_devices

# MPS adds with a kernel that it ships, but for a convolution it has MPSGraph compile a graph.
_CONVOLUTION = """
import torch
image, weights = torch.ones(1, 2, 5, 5).to(device), torch.ones(3, 2, 3, 3).to(device)
values = set(torch.nn.functional.conv2d(image, weights).cpu().flatten().tolist())
if not all(abs(value - 18) < 0.01 for value in values):
    raise ArithmeticError(f"a sum of 18 ones gave {values}")
"""


def use_devices(channel: Channel, names: list[str]) -> None:
    tried = try_devices(names)
    channel.send(tried)
    uses = [(device, name, use) for device in tried.working for name, use in _uses_of(device).items()]
    channel.send(tasks.UsesPlanned([(device, name) for device, name, _ in uses]))
    channel.send(tasks.ProcessStarted(os.getpid()))
    for device, name, use in uses:
        problem = None
        try:
            use(channel)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        channel.send(tasks.UseTried(device, name, problem))


def _uses_of(device: str) -> dict[str, Callable[[Channel], None]]:
    import torch

    uses: dict[str, Callable[[Channel], None]] = {
        "a convolution": lambda _: exec(_CONVOLUTION, {"device": device})
    }
    if device == "mps" and hasattr(torch._C, "_mps_compileShader"):
        uses["a new shader"] = lambda _: _run_new_shader()
    uses["a child process"] = functools.partial(_convolve_in_child, device)
    return uses


def _run_new_shader() -> None:
    """No cache can hold this one, so Metal's compiler service must be reached."""
    import torch

    name = f"fill_{uuid.uuid4().hex}"
    library = torch.mps.compile_shader(f"kernel void {name}(device float* x) {{ x[0] = 7; }}")
    filled = torch.zeros(1, device="mps")
    getattr(library, name)(filled)
    if filled.item() != 7:
        raise ArithmeticError(f"a shader that writes 7 wrote {filled.item()}")


def _convolve_in_child(device: str, channel: Channel) -> None:
    """A child starts inside the sandbox, so it must look up what its parent knew before entering."""
    command = [sys.executable, "-c", f"device = {device!r}{_CONVOLUTION}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as child:
        channel.send(tasks.ProcessStarted(child.pid))
        written = child.communicate()[1]
    sys.stderr.write(written)
    if child.returncode:
        raise ChildProcessError(written.strip().rpartition("\n")[2] or f"exit status {child.returncode}")
