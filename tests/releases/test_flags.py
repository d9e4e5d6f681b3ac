import pytest

from mpsrepro.cli.main import mpsrepro
from tests.releases.release import flags_of, snapshot

RELEASED = snapshot("flags.json")


@pytest.mark.parametrize("command", RELEASED)
def test_each_released_flag_is_still_taken_in_the_same_way(command):
    now = flags_of(mpsrepro)[command]
    assert {flag: now.get(flag) for flag in RELEASED[command]} == RELEASED[command]
