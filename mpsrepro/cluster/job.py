"""What a worker needs besides the trial. All travels as JSON, so the two sides' Pythons may differ."""

from msgspec import Struct


class Bundle(Struct, frozen=True, kw_only=True):
    digest: str
    path: str
    """The controller's folder or file, as the trial names it. The bundle is a zip with that at its top."""
    complete: bool = True
    """False for a folder so large that only the files which the repro names were packed."""


class Job(Struct, frozen=True, kw_only=True):
    """What travels beside a trial."""

    bundles: tuple[Bundle, ...]
    session: str
    """One for each command, which must not inherit what a worker had imported for an earlier one."""
