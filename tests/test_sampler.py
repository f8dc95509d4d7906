import itertools
import math
import random
from collections import Counter

import pytest

from kernels.analysis import stats
from kernels.backend import Backend
from kernels.request import Line, Request
from kernels.runner.blocks import Batch, Series
from kernels.runner.pace import Pace
from kernels.runner.sampler import VISITS, Sampler


class FakeExecutor:
    """Its clock moves only when something runs on it. A variant's worker is the first letter of its name.

    `drift` scales every line by a slow wave. Each visit moves each line by `mood`, and each new buffer by `placement`.
    The share `hiccups` of all turns takes three times as long.
    """

    def __init__(
        self, costs, seed=0, noise=0, placement=0, mood=0, drift=0, reallocate_cost=0, dies_after=None, hiccups=0
    ):
        self.costs, self.noise, self.placement, self.mood, self.drift = costs, noise, placement, mood, drift
        self.reallocate_cost, self.dies_after, self.hiccups = reallocate_cost, dies_after or {}, hiccups
        self.rng, self.order, self.turns, self.luck, self.moods = random.Random(seed), [], Counter(), {}, {}
        self.time = self.rng.random()

    def reallocate(self, line, block):
        self.time += self.reallocate_cost
        self.luck[line] = self.rng.lognormvariate(0, self.placement)
        return True

    def batch(self, line):
        self.order.append(line.variant)
        self.turns[line.variant] += 1
        if self.turns[line.variant] > self.dies_after.get(line.variant, 1e9):
            return None
        seconds = self.costs[line.variant] * self.luck[line] * self.moods[line] * self.rng.lognormvariate(0, self.noise)
        seconds *= math.exp(self.drift * math.sin(7 * (self.time + seconds / 2)))
        seconds *= 3 if self.hiccups and self.rng.random() < self.hiccups else 1
        self.time += seconds
        return Batch(1, seconds, seconds)

    def batches(self, lines):
        assert len({line.variant[0] for line in lines}) <= 1
        return [self.batch(line) for line in lines]

    def race(self, earlier=(), **settings):
        all_series = [Series(Line(name, Backend("numpy:cpu")), cost, name[0]) for name, cost in self.costs.items()]
        earlier = {series.line: series.samples for series in earlier}
        sampler, self.spare = Sampler(all_series, Request(**settings), None, self.rng, lambda: self.time, earlier), 0
        while sampler.open_lines:
            self.moods = {series.line: self.rng.lognormvariate(0, self.mood) for series in all_series}
            self.spare += sampler.visit(self)
        return all_series


def verdict(executor, **settings):
    first, second = executor.race(**settings)
    return stats.verdict(stats.paired_ratio(second.samples, first.samples), settings.get("margin", 0.03))


def blocks(series):
    return {sample.block for sample in series.samples}


def test_the_order_of_turns_changes_and_a_workers_lines_stay_together():
    executor = FakeExecutor(dict.fromkeys(["a1", "a2", "b"], 0.0001))
    all_series = executor.race(stop_early=False)
    orders = Counter(itertools.pairwise(executor.order))
    assert orders["a1", "a2"] == pytest.approx(orders["a2", "a1"], rel=0.25)
    assert orders["a1", "a2"] + orders["a2", "a1"] >= len(all_series[1].samples)


@pytest.mark.parametrize("budget", [0.01, 0.2, 5])
def test_a_slow_variant_gets_six_blocks_whatever_the_budget_and_no_more(budget):
    fast, slow = FakeExecutor({"fast": 0.0002, "slow": 5.0}).race(stop_early=False, budget=budget)
    assert len(slow.samples) == 6 < len(fast.samples)
    assert stats.paired_ratio(fast.samples, slow.samples)


def test_a_slow_lines_turn_stands_in_the_middle_of_a_fast_lines():
    fast, slow = FakeExecutor({"fast": 0.0002, "slow": 0.03}).race(stop_early=False)
    assert blocks(slow) <= blocks(fast)
    for turn in slow.samples[1:]:
        around = [sample.round - turn.round for sample in fast.samples if sample.block == turn.block]
        assert min(around) < 0 < max(around)


def test_any_two_lines_share_the_blocks_that_a_ratio_needs():
    all_series = FakeExecutor({"a": 0.0005, "b": 0.004, "c": 0.011, "d": 0.3}, noise=0.2).race()
    assert all(stats.paired_ratio(one.samples, other.samples) for one, other in itertools.combinations(all_series, 2))


def test_sampling_ends_with_the_budget_or_once_the_answer_is_settled():
    noisy, clear = FakeExecutor({"a": 0.002, "b": 0.002}, noise=0.5), FakeExecutor({"a": 0.002, "b": 0.004}, noise=0.01)
    unsettled, settled = noisy.race(budget=1)[0], clear.race(budget=1)[0]
    assert unsettled.spent == pytest.approx(1, rel=0.05)
    assert {sample.visit for sample in unsettled.samples} == set(range(VISITS))
    assert settled.spent == pytest.approx(0.5, rel=0.05)
    assert (noisy.spare, clear.spare) == pytest.approx((0, 1), abs=0.05)


def test_a_settled_lines_budget_goes_to_the_open_ones():
    base, close, far = FakeExecutor({"a": 0.002, "b": 0.00206, "c": 0.01}, noise=0.03).race(budget=1)
    assert far.spent < 0.6
    assert 1.1 < close.spent == pytest.approx(base.spent, rel=0.05)
    assert base.spent + close.spent + far.spent == pytest.approx(3, rel=0.05)


def test_costly_buffers_are_drawn_six_times_only():
    only, _ = FakeExecutor({"a": 0.002, "b": 0.002}, reallocate_cost=1).race()
    assert blocks(only) == set(range(6))
    assert only.spent == pytest.approx(Request().budget, rel=0.05)


def test_a_slow_baseline_is_not_left_behind_by_later_visits():
    slow, fast = FakeExecutor({"slow": 0.1, "fast": 0.002}).race()
    assert {sample.visit for sample in slow.samples + fast.samples} == {0}
    assert fast.spent == pytest.approx(Request().budget, rel=0.05)


def test_equal_lines_come_to_equal_batches_whatever_their_warm_ups_read():
    lucky, unlucky = Pace(0.002, 1e-4, 1000), Pace(0.002, 9e-4, 1000)
    for seconds in (2e-4, 2e-4, 5e-3, 2e-4):
        lucky.follow(seconds)
        unlucky.follow(seconds)
    assert (lucky.calls, lucky.lead_in) == (unlucky.calls, unlucky.lead_in) == (10, 2)
    assert Pace(0.004, 1e-6, 32).calls == 32


def test_a_variant_that_fails_leaves_the_others_running():
    doomed, other = FakeExecutor({"a": 0.002, "b": 0.002}, dies_after={"a": 3}).race()
    assert doomed.failed
    assert stats.latency(other.samples)


def test_later_samples_get_blocks_and_visits_of_their_own():
    before = FakeExecutor({"a": 0.02, "b": 0.02, "left out": 0.001}, noise=0.5).race()
    after = FakeExecutor({"a": 0.002, "b": 0.002}, noise=0.5).race(earlier=before)
    old, new = before[0].samples, after[0].samples[len(before[0].samples) :]
    assert after[0].samples[: len(old)] == old
    assert new[0].block > max(blocks(before[2])) >= old[-1].block
    assert new[0].visit == VISITS


def test_stopping_early_does_not_inflate_false_verdicts_even_at_the_margin():
    # The hardest case: the truth is exactly the margin, so one look at 95% is wrong 2.5% of the time.
    verdicts = [
        verdict(FakeExecutor({"a": 0.002, "b": 0.00206}, seed, noise=0.02, placement=0.01)) for seed in range(400)
    ]
    assert verdicts.count("slower") <= 0.025 * 400


def test_identical_code_is_not_told_apart_by_lucky_buffers():
    verdicts = [
        verdict(FakeExecutor({"a": 0.002, "b": 0.002}, seed, noise=0.02, placement=0.08)) for seed in range(200)
    ]
    assert verdicts.count("slower") + verdicts.count("faster") <= 2


@pytest.mark.parametrize(
    "machine",
    [{"noise": 0.15, "hiccups": 0.04, "reallocate_cost": 0.012}, {"placement": 0.25, "reallocate_cost": 0.025}],
    ids=["ten blocks", "six blocks"],
)
def test_a_hiccup_among_few_blocks_does_not_leave_twice_the_time_unresolved(machine):
    def verdicts(other, **settings):
        return [verdict(FakeExecutor({"a": 0.005, "b": other}, seed, **machine), **settings) for seed in range(200)]

    assert verdicts(0.01, stop_early=False).count("slower") < 180
    assert verdicts(0.01).count("slower") >= 190
    assert verdicts(0.005).count("unresolved") >= 196


def test_overtime_at_most_triples_the_wait_and_a_slow_call_gets_none():
    for seed, cost in itertools.product(range(30), (0.004, 0.015, 0.2)):
        machine = {"placement": 0.6, "reallocate_cost": 0.012}
        strict, free = (FakeExecutor({"a": cost, "b": 1.5 * cost}, seed, **machine) for _ in range(2))
        strict.race(stop_early=False)
        free.race()
        assert free.time < 3 * strict.time
        assert cost < 0.2 or free.turns == strict.turns


def test_a_tenth_more_is_found():
    verdicts = [
        verdict(FakeExecutor({"a": 0.002, "b": 0.0022}, seed, noise=0.05, placement=0.02)) for seed in range(100)
    ]
    assert verdicts.count("slower") >= 95


@pytest.mark.parametrize(
    ("machine", "least"),
    [
        ({"noise": 0.01, "placement": 0.02}, 0.95),
        ({"noise": 0.05, "placement": 0.05, "drift": 0.3}, 0.95),
        ({"noise": 0.1, "placement": 0.05, "drift": 0.3, "mood": 0.03}, 0.9),
    ],
    ids=["quiet, so it stops early", "drifting", "drifting, and each visit unlike the last"],
)
def test_intervals_hold_the_truth_with_unequal_rounds_in_several_workers(machine, least):
    costs, held = {"a": 0.002, "b1": 0.0006, "b2": 0.0025, "c": 0.012}, []
    for seed in range(60):
        base, *others = FakeExecutor(costs, seed, **machine).race()
        for other in others:
            ratio = stats.paired_ratio(other.samples, base.samples)
            held.append(ratio.low <= costs[other.line.variant] / costs["a"] <= ratio.high)
    assert sum(held) >= least * len(held)
