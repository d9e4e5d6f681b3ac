import pytest

from tests.support.faulty_build import FAULTS


@pytest.fixture(scope="package")
def faulty(standin):
    return standin(*FAULTS)
