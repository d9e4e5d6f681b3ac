"""Failures that callers in `builds/` and `bisect/` tell apart from the general ones."""

from mpsrepro.common.errors import BuildUnavailable, InputError


class IndexUnreachable(InputError):
    """An index did not answer, so nothing can be said about which builds exist."""


class Unresolvable(BuildUnavailable):
    """The indexes answered, and no set of packages meets the requirements."""
