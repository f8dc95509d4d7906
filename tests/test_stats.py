import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from kernels.analysis import stats
from kernels.records import Sample
from tests.support import samples

times = st.lists(st.floats(1e-8, 10), min_size=6, max_size=40)


@given(st.integers(1, 3000), st.sampled_from([0.95, 0.99]))
def test_the_interval_is_the_narrowest_that_has_its_coverage(count, confidence):
    cut = stats.trimmed(count, confidence)
    cut = -1 if cut is None else cut
    assert 2 * binom.cdf(cut, count, 0.5) <= 1 - confidence < 2 * binom.cdf(cut + 1, count, 0.5)


def test_five_blocks_give_no_interval_however_many_rounds_they_hold():
    assert stats.latency([Sample(block, number, 1, 1.0) for block in range(5) for number in range(100)]) is None


@given(times)
def test_the_interval_holds_the_median(values):
    estimate = stats.latency(samples(values))
    assert estimate.low <= estimate.value <= estimate.high


@given(times, times)
def test_swapping_a_pair_inverts_its_ratio(one, other):
    forward = stats.paired_ratio(samples(one), samples(other))
    assert stats.paired_ratio(samples(other), samples(one)) == pytest.approx(forward.inverse())


@given(times, st.floats(0.1, 10))
def test_whatever_hits_both_sides_of_a_round_cancels(drift, factor):
    assert stats.paired_ratio(samples([each * factor for each in drift]), samples(drift)) == pytest.approx([factor] * 3)


def test_the_interval_covers_the_truth_when_blocks_differ_more_than_rounds():
    rng, covered = random.Random(0), 0
    for _ in range(400):
        placements = [rng.lognormvariate(0, 0.1) for _ in range(12)]
        taken = [
            Sample(b, r, 1, each * rng.lognormvariate(0, 0.01)) for b, each in enumerate(placements) for r in range(9)
        ]
        estimate = stats.latency(taken)
        covered += estimate.low <= 1 <= estimate.high
    assert covered >= 0.94 * 400


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.5, 0.9, "faster"),
        (1.04, 2, "slower"),
        (0.98, 1.02, "tie"),
        (1.01, 1.02, "tie"),
        (1.01, 1.2, "unresolved"),
        (0.8, 1.2, "unresolved"),
    ],
)
def test_a_verdict_needs_its_whole_interval(low, high, verdict):
    assert stats.verdict(stats.Estimate((low + high) / 2, low, high), 0.03) == verdict


def test_a_slow_line_is_paired_with_the_fast_turns_on_both_sides_of_it():
    fast = [Sample(block, number, 1, 1.1**number) for block in range(6) for number in range(9)]
    slow = [Sample(block, 4, 1, 50 * 1.1**4) for block in range(6)]
    fast[4] = fast[4]._replace(seconds=1.1**4 * 1.01)
    assert stats.paired_ratio(slow, fast) == pytest.approx([50] * 3, rel=0.011)
    assert stats.paired_ratio(fast, slow) == pytest.approx(stats.paired_ratio(slow, fast).inverse())


def test_turns_at_the_start_of_a_block_pair_with_their_own_rounds_only():
    fast = [Sample(block, number, 1, 1 + number) for block in range(6) for number in range(9)]
    slow = [Sample(block, number, 1, 5 * (1 + number)) for block in range(6) for number in range(2)]
    assert stats.paired_ratio(slow, fast) == pytest.approx([5] * 3)


def test_an_interval_holds_with_any_one_visit_left_out():
    taken = [Sample(block, 0, 1, 2 if block >= 36 else 1, visit=block // 12) for block in range(48)]
    assert stats.latency(taken) == pytest.approx((1, 1, 2))
    assert stats.latency([sample._replace(visit=0) for sample in taken]) == pytest.approx((1, 1, 1))


def test_further_visits_outweigh_one_that_disagrees():
    taken = [Sample(block, 0, 1, 2 if block < 12 else 1, visit=block // 12) for block in range(96)]
    assert stats.latency(taken) == pytest.approx((1, 1, 1))
