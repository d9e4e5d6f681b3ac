import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.failure.rate import MOST_RUNS, SURE, UNMEASURED, VERY_SURE, Rate

rates = st.builds(Rate, st.integers(1, 100), st.integers(0, 100))


def test_a_short_sample_demands_more_passes_than_a_long_one():
    assert Rate(20).runs_needed(SURE) < Rate(3).runs_needed(SURE) < Rate(10, 10).runs_needed(SURE)


def test_a_long_sample_gives_the_textbook_number():
    assert Rate(2000, 8000).runs_needed(SURE) == UNMEASURED.runs_needed(SURE) == 21  # 0.8 ** 21 < 0.01


@given(rates)
def test_more_confidence_or_another_miss_never_takes_fewer_runs(rate):
    assert rate.runs_needed(SURE) <= rate.runs_needed(VERY_SURE)
    assert rate.runs_needed(SURE) <= Rate(rate.failures, rate.misses + 1).runs_needed(SURE)
    assert rate.runs_to_show(SURE) <= rate.twice.runs_to_show(SURE) <= MOST_RUNS


@given(rates)
def test_one_pass_rules_out_only_what_has_failed_many_times_without_a_miss(rate):
    assert rate.runs_to_rule_out > 1 or (rate.failures > 20 and not rate.is_flaky)


@pytest.mark.parametrize("chance", [0.2, 0.3, 0.5, 0.7, 0.9])
def test_that_many_runs_show_a_failure_of_the_sampled_rate(chance):
    lot, missed = random.Random(0), 0.0
    for _ in range(500):
        failures = sum(lot.random() < chance for _ in range(30))
        missed += (1 - chance) ** Rate(failures, 30 - failures).runs_to_rule_out / 500
    assert missed < 0.01
