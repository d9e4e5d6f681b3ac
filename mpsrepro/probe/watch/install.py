"""Start watching a process. The fork server imports this, so that no trial pays for the imports."""

from __future__ import annotations

from typing import Callable

from ..context import Context


def preload() -> None:
    if _can_watch():
        from . import hooks  # noqa: F401


def install(context: Context) -> Callable[[], None]:
    """Returns what to call at the end."""
    if not _can_watch():
        context.channel.send("watch-unavailable")
        return lambda: None
    from .hooks import start_watching

    return start_watching(context)


def _can_watch() -> bool:
    import torch

    return hasattr(torch._C, "_push_on_torch_dispatch_stack") and hasattr(torch.Tensor, "untyped_storage")
