"""How slow work tells its caller what it is doing."""

from msgspec import Struct


class Activity(Struct, frozen=True, kw_only=True):
    key: str
    """Activities with one key replace each other on the screen."""
    text: str
    done: int | None = None
    total: int | None = None
    in_bytes: bool = False
    finished: bool = False


class Progress:
    """Hears what slow work is doing, from any thread. This one says nothing; the command line's shows it."""

    def __call__(self, activity: Activity) -> None:
        """An activity began, moved on or finished."""

    def note(self, text: str) -> None:
        """Something to know now, and not only at the end."""

    def warn(self, text: str) -> None:
        """The same, for a reason to stop and think."""

    def output(self, stream: str, chunk: bytes) -> None:
        """What the user's own program just wrote to `stdout` or `stderr`: nothing, at its end."""


no_progress = Progress()
