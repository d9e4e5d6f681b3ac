"""Start watching a process. The fork server imports this, so that no trial pays for the imports."""

from __future__ import annotations

from typing import Callable

from ..context import Context


def preload() -> None:
    if can_watch():
        from . import hooks  # noqa: F401


def install(context: Context) -> Callable[[], None]:
    """Returns what to call at the end."""
    if not can_watch():
        context.channel.send("watch-unavailable")
        return lambda: None
    from .hooks import watch_with
    from .watcher import Watcher

    return watch_with(Watcher(context))


def can_watch() -> bool:
    import torch

    return hasattr(torch._C, "_push_on_torch_dispatch_stack") and hasattr(torch.Tensor, "untyped_storage")
