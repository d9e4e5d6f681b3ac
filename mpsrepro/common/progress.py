"""How slow work tells the command line what it is doing."""

from collections.abc import Callable

from msgspec import Struct


class Activity(Struct, frozen=True, kw_only=True):
    key: str
    """Activities with one key replace each other on the screen."""
    text: str
    done: int | None = None
    total: int | None = None
    in_bytes: bool = False
    finished: bool = False


Progress = Callable[[Activity], None]
"""May be called from any thread."""


def no_progress(activity: Activity) -> None:
    pass
