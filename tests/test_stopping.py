"""The sampler and the stopping rule together, on a simulated machine."""

import itertools
from collections import Counter

import pytest

from kernels.analysis import stats
from kernels.analysis.stopping import Need, Question, need, open_pairs
from kernels.common import method
from kernels.runner.sampling import Pace
from kernels.schema.request import Request
from tests.simulation import Machine, line
from tests.support import samples


def blocks(series):
    return {sample.block for sample in series.samples}


def test_the_order_of_turns_changes_and_a_workers_lines_stay_together():
    executor = Machine(dict.fromkeys(["a1", "a2", "b"], 0.0001))
    all_series = executor.race(stop_early=False)
    orders = Counter(itertools.pairwise(executor.order))
    assert orders["a1", "a2"] == pytest.approx(orders["a2", "a1"], rel=0.25)
    assert orders["a1", "a2"] + orders["a2", "a1"] >= len(all_series[1].samples)


@pytest.mark.parametrize("budget", [0.01, 0.2, 5])
def test_a_slow_variant_gets_six_blocks_whatever_the_budget_and_no_more(budget):
    fast, slow = Machine({"fast": 0.0002, "slow": 5.0}).race(stop_early=False, budget=budget)
    assert len(slow.samples) == 6 < len(fast.samples)
    assert stats.paired_ratio(fast.samples, slow.samples)


def test_a_slow_lines_turn_stands_in_the_middle_of_a_fast_lines():
    fast, slow = Machine({"fast": 0.0002, "slow": 0.03}).race(stop_early=False)
    assert blocks(slow) <= blocks(fast)
    for turn in slow.samples[1:]:
        around = [sample.round - turn.round for sample in fast.samples if sample.block == turn.block]
        assert min(around) < 0 < max(around)


def test_any_two_lines_share_the_blocks_that_a_ratio_needs():
    all_series = Machine({"a": 0.0005, "b": 0.004, "c": 0.011, "d": 0.3}, noise=0.2).race()
    assert all(stats.paired_ratio(one.samples, other.samples) for one, other in itertools.combinations(all_series, 2))


def test_sampling_ends_with_the_budget_or_once_the_answer_is_settled():
    noisy, clear = Machine({"a": 0.002, "b": 0.002}, noise=0.2), Machine({"a": 0.002, "b": 0.004}, noise=0.01)
    unsettled, settled = noisy.race(budget=1)[0], clear.race(budget=1)[0]
    assert unsettled.spent == pytest.approx(1, rel=0.05)
    assert {sample.visit for sample in unsettled.samples} == set(range(method.VISITS))
    assert settled.spent == pytest.approx(0.5, rel=0.05)


def test_a_settled_line_stops_while_an_open_pair_goes_on():
    base, close, far = Machine({"a": 0.002, "b": 0.00206, "c": 0.01}, noise=0.03).race(budget=1)
    assert far.spent < 0.6
    assert close.spent == pytest.approx(1, rel=0.05) == base.spent


def test_costly_buffers_are_drawn_six_times_only():
    only, _ = Machine({"a": 0.002, "b": 0.002}, reallocate_cost=1).race()
    assert blocks(only) == set(range(6))
    assert only.spent == pytest.approx(Request().budget, rel=0.05)


def test_no_time_goes_on_samples_that_a_slow_baseline_could_not_be_paired_with():
    slow, fast = Machine({"slow": 0.1, "fast": 0.002}).race()
    assert {sample.visit for sample in slow.samples + fast.samples} == {0}


def test_equal_lines_come_to_equal_batches_whatever_their_warm_ups_read():
    lucky, unlucky = Pace(0.002, 1e-4, 1000), Pace(0.002, 9e-4, 1000)
    for seconds in (2e-4, 2e-4, 5e-3, 2e-4):
        lucky.follow(seconds)
        unlucky.follow(seconds)
    assert (lucky.calls, lucky.lead_in) == (unlucky.calls, unlucky.lead_in) == (10, 2)
    assert Pace(0.004, 1e-6, 32).calls == 32


def test_a_variant_that_fails_leaves_the_others_running():
    doomed, other = Machine({"a": 0.002, "b": 0.002}, dies_after={"a": 3}).race()
    assert doomed.failed
    assert stats.latency(other.samples)


def test_later_samples_get_blocks_and_visits_of_their_own():
    machine = Machine({"a": 0.02, "b": 0.02}, noise=0.5)
    old = list(machine.race()[0].samples)
    after = machine.run(machine.new_case(earlier=machine.case))[0].samples
    assert after[: len(old)] == old
    assert (after[len(old)].block, after[len(old)].visit) == (old[-1].block + 1, old[-1].visit + 1)


@pytest.mark.parametrize(
    "machine",
    [{"placement": 0.5}, {"placement": 0.1, "mood": 0.04}],
    ids=["noise far beyond the margin", "each visit unlike the last"],
)
def test_identical_code_is_seldom_told_apart_however_often_more_samples_are_added(machine):
    told_apart = 0
    for seed in range(100):
        each = Machine({"a": 0.08, "b": 0.08}, seed, **machine)
        first, second = each.race()
        for _ in range(10):
            if (verdict := stats.verdict(stats.paired_ratio(second.samples, first.samples), 0.03)) != "unresolved":
                break
            first, second = each.run(each.new_case(earlier=each.case, budget=0.8))
        told_apart += verdict in ("faster", "slower")
    assert told_apart <= 5


def test_stopping_early_does_not_inflate_false_verdicts_even_at_the_margin():
    # The hardest case: the truth is exactly the margin, so half of the 5% risk is for this side.
    verdicts = [Machine({"a": 0.002, "b": 0.00206}, seed, noise=0.02, placement=0.01).verdict() for seed in range(400)]
    assert verdicts.count("slower") <= 0.025 * 400


def test_identical_code_is_not_told_apart_by_lucky_buffers():
    verdicts = [Machine({"a": 0.002, "b": 0.002}, seed, noise=0.02, placement=0.08).verdict() for seed in range(200)]
    assert verdicts.count("slower") + verdicts.count("faster") <= 2


@pytest.mark.parametrize(
    "machine",
    [{"noise": 0.15, "hiccups": 0.04, "reallocate_cost": 0.012}, {"placement": 0.25, "reallocate_cost": 0.025}],
    ids=["ten blocks", "six blocks"],
)
def test_a_hiccup_among_few_blocks_does_not_leave_twice_the_time_unresolved(machine):
    def verdicts(other, **settings):
        return [Machine({"a": 0.005, "b": other}, seed, **machine).verdict(**settings) for seed in range(200)]

    assert verdicts(0.01, stop_early=False).count("slower") < 180
    assert verdicts(0.01).count("slower") >= 190
    assert verdicts(0.005).count("unresolved") >= 196


def test_slow_calls_a_fifth_apart_are_resolved_beside_a_load():
    def verdicts(**settings):
        machines = (Machine({"a": 0.03, "b": 0.036}, seed, noise=0.05, hiccups=0.15) for seed in range(100))
        return [machine.verdict(**settings) for machine in machines]

    assert verdicts(stop_early=False).count("slower") < 60
    assert verdicts().count("slower") >= 90


def test_overtime_is_bounded_and_seldom_long_for_identical_code():
    def seconds(other, seed):
        machine = Machine({"a": 0.1, "b": other}, seed, placement=0.3)
        machine.race()
        return machine.time - machine.began

    limit = 2 * method.OVERTIME_BUDGETS * Request().budget
    assert max(seconds(0.115, seed) for seed in range(50)) < 1.2 * limit
    assert sum(seconds(0.1, seed) for seed in range(50)) / 50 < 0.6 * limit


def test_the_rule_wants_a_verdict_two_visits_and_a_narrow_interval():
    def need_of(*visits):
        return need([list(visit) for visit in visits], Question(0.03))

    assert need_of([0.5] * 6, [0.5] * 6) is need_of([0.0] * 6, [0.01] * 6) is Need.NOTHING
    assert need_of([0.5] * 12) is need_of([0.5, 0.7] * 3, [0.5, 0.7] * 3) is Need.BUDGET
    assert need_of([0.5] * 5 + [-0.1]) is need_of([0.5] * 5 + [0.05]) is Need.OVERTIME
    assert need_of([-0.1, 0, 0, 0.1] * 3) is need_of([0.5, 0.5, -0.5, 0.5, -0.5] * 20) is Need.BUDGET


def test_a_line_is_open_against_its_base_and_against_the_leader():
    base, best, close, far = map(line, ["base", "best", "close", "far"])
    taken = {base: samples([9] * 8), best: samples([1] * 8), close: samples([0.9, 1.2] * 4), far: samples([4] * 8)}
    pairs = open_pairs(taken, dict.fromkeys(taken, base), list(taken), Question.verdict_only(0.03))
    assert pairs.keys() == {(close, best), (close, base), (best, base)}


def test_a_tenth_more_is_found():
    verdicts = [Machine({"a": 0.002, "b": 0.0022}, seed, noise=0.05, placement=0.02).verdict() for seed in range(100)]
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
        base, *others = Machine(costs, seed, **machine).race()
        for other in others:
            ratio = stats.paired_ratio(other.samples, base.samples)
            held.append(ratio.low <= costs[other.line.variant] / costs["a"] <= ratio.high)
    assert sum(held) >= least * len(held)
