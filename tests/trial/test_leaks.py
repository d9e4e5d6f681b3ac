import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.probe.protocol.growth import steady_growth
from tests.support.watching import Snippet, run_all

WITHIN_ONE_RUN = """
import time
kept = []
for _ in range(150):
    kept.append(x.new_ones(1 << 17))
    time.sleep(0.04)
"""
BODIES = {
    "host": "torch.cat([x, x])",
    "device": "x.triu()",
    "cache": "x.diag_embed()",
    "level": "print((x @ x.t()).sum())",
    "within_one_run": WITHIN_ONE_RUN,
}


@pytest.fixture(scope="module")
def outcomes(module_cli, standin):
    snippets = {name: Snippet("", None, body) for name, body in BODIES.items()}
    return run_all(
        module_cli, snippets, "--torch", standin("cat_leak", "device_leak"), "--leak", "--no-watch"
    )


def test_a_host_leak_that_torchs_counters_miss(outcomes):
    growth = outcomes["host"]["growth"]
    assert (outcomes["host"]["verdict"], growth["device"]) == ("leak", 0)
    assert growth["process"] == pytest.approx(256 << 10, rel=0.1)
    assert f"{growth['process']:,} bytes a repetition" in outcomes["host"]["message"]


def test_a_leak_in_the_devices_allocator(outcomes):
    assert (outcomes["device"]["verdict"], outcomes["device"]["growth"]["device"]) == ("leak", 4096)


@pytest.mark.parametrize(("name", "op"), [("host", "aten.cat.default"), ("device", "aten.triu.default")])
def test_the_leaking_op_is_named(outcomes, name, op):
    assert (outcomes[name]["op"]["name"], outcomes[name]["line"]) == (op, 4)


@pytest.mark.parametrize("name", ["cache", "level"])
def test_memory_that_levels_off_is_no_leak(outcomes, name):
    assert (outcomes[name]["verdict"], outcomes[name]["growth"]["process"]) == ("pass", 0)


def test_growth_within_one_long_run(outcomes):
    outcome = outcomes["within_one_run"]
    assert (outcome["verdict"], outcome["growth"]["per"]) == ("leak", "second")


@given(st.integers(12, 500), st.integers(1000, 10**7), st.randoms())
def test_even_growth_is_measured_through_noise(count, rate, random):
    readings = [rate * step + random.randrange(rate // 10) for step in range(count)]
    assert steady_growth(readings, 1) == pytest.approx(rate, rel=0.05)


@given(st.integers(40, 500), st.floats(0, 0.85), st.integers(1, 10**7))
def test_a_cache_that_has_filled_is_level(count, filled_at, rate):
    assert steady_growth([rate * min(step, int(count * filled_at)) for step in range(count)], 1) == 0


@given(st.integers(12, 500), st.floats(0, 1))
def test_one_step_is_not_steady_growth(count, step_at):
    assert steady_growth([10**8 * (step > count * step_at) for step in range(count)], 1) == 0
