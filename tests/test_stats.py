import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from kernels.analysis import stats
from kernels.schema.records import Sample
from tests.support import samples

times = st.lists(st.floats(1e-8, 10), min_size=6, max_size=40)


@pytest.mark.parametrize("risk", [0.05, 0.005])
def test_the_chance_that_any_interval_ever_misses_is_within_the_risk_and_not_far_under_it(risk):
    below = np.cumsum(np.random.default_rng(0).random((40_000, 300)) < 0.5, axis=1, dtype=np.int16)
    counts = np.arange(1, 301)
    cuts = np.array([-1 if (cut := stats.trimmed(int(count), risk)) is None else cut for count in counts])
    missed = ((below <= cuts) | (counts - below <= cuts)).any(axis=1).mean()
    assert 0.7 * risk < missed < 1.1 * risk


@given(st.integers(6, 3000))
def test_six_blocks_give_an_interval_which_is_never_narrower_than_one_looks(count):
    assert 2 * binom.cdf(stats.trimmed(count), count, 0.5) <= 0.05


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


@pytest.mark.parametrize("blocks_a_visit", [3, 12, 60])
def test_visits_that_disagree_widen_the_interval_however_many_blocks_they_have(blocks_a_visit):
    times = [1, 1.1, 1.2, 2]
    taken = [
        Sample(block, 0, 1, times[block // blocks_a_visit] + block * 1e-9, visit=block // blocks_a_visit)
        for block in range(4 * blocks_a_visit)
    ]
    assert stats.latency(taken) == pytest.approx((1.15, 1, 2), rel=0.01)


def test_further_visits_outweigh_one_that_disagrees():
    taken = [Sample(block, 0, 1, 2 if block < 12 else 1, visit=block // 12) for block in range(96)]
    assert stats.latency(taken) == pytest.approx((1, 1, 1))


def test_two_lines_are_ranked_by_their_own_blocks_where_the_anchor_has_few():
    anchor, one, other = samples([9] * 6), samples([1] * 60), samples([1.1] * 6 + [0.8] * 54)
    assert stats.ranking([anchor, one, other], 0) == [2, 1, 0]
