import pytest

from tests.support.histories import History


@pytest.fixture
def history():
    return History()
