"""Whether a test expects to die. Asked beforehand, since a dead worker cannot say."""

import pytest
from _pytest.skipping import evaluate_xfail_marks

from mpsrepro.pytest_plugin import Crash


def xfail_reason(item: pytest.Item) -> str | None:
    """The reason of the `xfail` that would cover a crash now, if there is one."""
    if item.config.getoption("runxfail", False):
        return None
    if _unittest_expects_failure(item):
        return ""
    try:
        xfail = evaluate_xfail_marks(item)
    except pytest.fail.Exception:  # A malformed condition, which pytest itself is about to report.
        return None
    if xfail is None:
        return None
    if xfail.raises is None:
        return xfail.reason
    if isinstance(xfail.raises, type | tuple):
        return xfail.reason if issubclass(Crash, xfail.raises) else None
    return xfail.reason if xfail.raises.matches(Crash()) else None


def _unittest_expects_failure(item: pytest.Item) -> bool:
    owner = getattr(item, "cls", None)
    method = getattr(owner, item.name, None)
    return any(getattr(marked, "__unittest_expecting_failure__", False) for marked in (owner, method))
