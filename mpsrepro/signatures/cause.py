"""A failure as its own words describe it."""

from msgspec import Struct

from mpsrepro.data.family import EXPLANATIONS, Family
from mpsrepro.data.outcome import Verdict

_LONGEST_SIGNATURE = 240


class Recognised(Struct, frozen=True):
    family: Family
    signature: str
    """One line that is equal for failures of one kind on any machine."""
    message: str
    explanation: str | None = None
    device_error: bool = False
    """The device reported it, so it is a failure even if the process went on to exit with 0."""

    @property
    def verdict(self) -> Verdict:
        """For a process that it did not kill."""
        return "memory" if self.family == Family.OUT_OF_MEMORY else "error"


def of_family(family: Family, signature: str, message: str, *, device_error: bool = False) -> Recognised:
    one_line = " ".join(signature.split())[:_LONGEST_SIGNATURE].rstrip()
    return Recognised(family, one_line, message.strip(), EXPLANATIONS.get(family), device_error)
