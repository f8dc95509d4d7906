import random

from kernels.analysis import stats
from kernels.model.records import Measured
from kernels.model.request import Line, Request
from kernels.runner import header
from kernels.runner.dropping import Dropouts
from kernels.runner.sampler import Batch, Series, sample
from tests.support import samples


class FakeExecutor:
    """Its clock moves only when something runs on it."""

    def __init__(self, costs, seed=0, noise=0.0, placement=0.0, reallocate_cost=0.0, dies_after=None):
        self.finished = []
        self.costs, self.noise, self.placement, self.reallocate_cost = costs, noise, placement, reallocate_cost
        self.rng, self.time, self.order, self.luck, self.dies_after = random.Random(seed), 0.0, [], {}, dies_after or {}

    def reallocate(self, line, block):
        self.time += self.reallocate_cost
        self.luck[line] = self.rng.lognormvariate(0, self.placement)
        return True

    def batch(self, line):
        self.order.append(line.variant)
        if self.order.count(line.variant) > self.dies_after.get(line.variant, 1e9):
            return None
        seconds = self.costs[line.variant] * self.luck[line] * self.rng.lognormvariate(0, self.noise)
        self.time += seconds
        return Batch(1, seconds, seconds)

    def batches(self, lines):
        return [self.batch(line) for line in lines]

    def finish(self, line):
        self.finished.append((line.variant, self.order.count(line.variant)))

    def race(self, **settings):
        all_series = [Series(Line(name, "numpy:cpu"), cost) for name, cost in self.costs.items()]
        sample(all_series, self, Request(**settings), None, self.rng, lambda: self.time)
        return all_series


def verdict(executor, **settings):
    first, second = executor.race(**settings)
    return stats.verdict(stats.paired_ratio(second.samples, first.samples), settings.get("margin", 0.03))


def test_every_round_runs_each_variant_once_in_an_order_that_changes():
    executor = FakeExecutor(dict.fromkeys("abc", 0.002))
    executor.race(stop_early=False)
    rounds = [tuple(executor.order[start : start + 3]) for start in range(0, len(executor.order), 3)]
    assert all(sorted(each) == ["a", "b", "c"] for each in rounds)
    assert len(set(rounds)) == 6


def test_a_slow_variant_gets_six_blocks_whatever_the_budget_and_no_more():
    fast, slow = FakeExecutor({"fast": 0.002, "slow": 5.0}).race(stop_early=False)
    assert len(slow.samples) == 6 < len(fast.samples)
    assert stats.paired_ratio(fast.samples, slow.samples)


def test_each_variant_is_finished_once_and_only_after_its_last_batch():
    executor = FakeExecutor({"fast": 0.002, "slow": 5.0})
    fast, slow = executor.race(stop_early=False)
    assert executor.finished == [("slow", len(slow.samples)), ("fast", len(fast.samples))]


def test_sampling_ends_with_the_budget_or_once_the_answer_is_settled():
    unsettled, _ = FakeExecutor({"a": 0.002, "b": 0.002}, noise=0.5).race(budget=1)
    settled, _ = FakeExecutor({"a": 0.002, "b": 0.004}, noise=0.01).race(budget=1)
    assert settled.spent < 0.5
    assert 1 <= unsettled.spent < 1.1


def test_costly_buffers_are_drawn_six_times_only():
    only, _ = FakeExecutor({"a": 0.002, "b": 0.002}, reallocate_cost=1).race()
    assert {each.block for each in only.samples} == set(range(6))


def test_a_variant_that_fails_leaves_the_others_running():
    doomed, other = FakeExecutor({"a": 0.002, "b": 0.002}, dies_after={"a": 3}).race()
    assert doomed.failed
    assert stats.latency(other.samples)


def test_stopping_early_does_not_inflate_false_verdicts_even_at_the_margin():
    # The hardest case: the truth is exactly the margin, so one look at 95% is wrong 2.5% of the time.
    verdicts = [
        verdict(FakeExecutor({"a": 0.002, "b": 0.00206}, seed, noise=0.02, placement=0.01)) for seed in range(600)
    ]
    assert verdicts.count("slower") <= 0.035 * 600


def test_identical_code_is_not_told_apart_by_lucky_buffers():
    verdicts = [
        verdict(FakeExecutor({"a": 0.002, "b": 0.002}, seed, noise=0.02, placement=0.08)) for seed in range(200)
    ]
    assert verdicts.count("slower") + verdicts.count("faster") <= 2


def test_a_tenth_more_is_found():
    verdicts = [
        verdict(FakeExecutor({"a": 0.002, "b": 0.0022}, seed, noise=0.05, placement=0.02)) for seed in range(100)
    ]
    assert verdicts.count("slower") >= 95


def dropped_after(sizes, times):
    """Which lines leave the last size, given each one's times at those before it."""
    dropouts = Dropouts(header.describe(Request(experiment="add", sweep={"n": sizes})))
    lines = {name: Line(name, "numpy:cpu") for name in times}
    for case in range(len(sizes) - 1):
        points = [
            Measured(line=lines[name], case=case, samples=samples([each[case]] * 6)) for name, each in times.items()
        ]
        dropouts.judge(case, points, needed=[])
    return [name for name, line in lines.items() if dropouts.reason(line, len(sizes) - 1)]


def test_a_launch_cost_is_not_multiplied_by_the_growth_in_bytes():
    assert dropped_after([1, 10**6], {"quick": [2e-6], "launch": [2e-4]}) == []
    assert dropped_after([1, 1000, 10**7], {"quick": [2e-6, 4e-6], "launch": [4e-3, 5e-3]}) == []
    assert dropped_after([100, 1000, 10**6], {"quick": [2e-6, 4e-6], "loop": [1e-3, 1e-2]}) == ["loop"]
