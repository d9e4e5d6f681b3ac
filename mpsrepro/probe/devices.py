"""Whether a device is there, and whether it works."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import subprocess
import sys
from typing import Any, Iterator

from .protocol.device_names import kind_of


@functools.lru_cache(maxsize=None)
def module_of(device: str) -> Any:
    """`torch.mps`, `torch.cuda` and so on, or None in a torch that lacks it."""
    name = f"torch.{kind_of(device)}"
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def is_available(device: str) -> bool:
    import torch

    kind, _, index = device.partition(":")
    if kind == "cpu":
        return True
    if kind == "mps":
        return hasattr(torch.backends, "mps") and torch.backends.mps.is_available() and index in ("", "0")
    module = module_of(kind)
    return module is not None and module.is_available() and int(index or 0) < module.device_count()


def has_mps_elsewhere() -> bool | None:
    """Whether a new process finds MPS, or None if it cannot tell. Asking in this one would start Metal."""
    question = "import torch; print('', torch.backends.mps.is_available())"
    asked = subprocess.run([sys.executable, "-c", question], stdin=subprocess.DEVNULL, capture_output=True)
    return {b"True": True, b"False": False}.get(asked.stdout.strip().rpartition(b" ")[2])


def synchronize(device: str) -> None:
    """Wait for the device, which is when its errors arrive."""
    kind, _, index = device.partition(":")
    if kind == "cpu":
        return
    module = module_of(device)
    if index and kind != "mps":
        module.synchronize(int(index))
    elif hasattr(module, "synchronize"):
        module.synchronize()
    else:
        import torch

        torch.zeros(1, device=device).cpu()  # before torch 2.0, only a copy waits for MPS


@contextlib.contextmanager
def keeping_generators(device: str) -> Iterator[None]:
    """Put back the state of the default generators of all devices of this kind."""
    module = module_of(device)
    suffix = "_all" * hasattr(module, "get_rng_state_all")
    state = getattr(module, f"get_rng_state{suffix}")()
    try:
        yield
    finally:
        getattr(module, f"set_rng_state{suffix}")(state)


def check_addition(device: str) -> None:
    """Some virtual machines report a GPU that cannot do anything."""
    import torch

    one, two = (torch.tensor([number], dtype=torch.float32, device="cpu") for number in (1, 2))
    total = (one.to(device) + two.to(device)).cpu().item()
    if total != 3:
        raise ArithmeticError(f"1 + 2 gave {total}")
