"""A machine whose clock moves only when something runs on it, for the real sampler and the real stopping rule."""

import math
import random
from collections import Counter

from kernels.analysis import stats
from kernels.common.messages import Batch
from kernels.runner.case import Case
from kernels.runner.processes.handle import Failed
from kernels.runner.sampling import Pace, Sampler
from kernels.runner.scheduler import decide
from kernels.schema.backend import Backend
from kernels.schema.request import Line, Request


def line(name):
    return Line(name, Backend("numpy:cpu"))


class Machine:
    """A variant's worker is the first letter of its name.

    `drift` scales every line by a slow wave. Each visit moves each line by `mood`, and each new buffer by `placement`.
    The share `hiccups` of all turns takes three times as long.
    """

    def __init__(
        self, costs, seed=0, noise=0, placement=0, mood=0, drift=0, reallocate_cost=0, dies_after=None, hiccups=0
    ):
        self.costs, self.noise, self.placement, self.mood, self.drift = costs, noise, placement, mood, drift
        self.reallocate_cost, self.dies_after, self.hiccups = reallocate_cost, dies_after or {}, hiccups
        self.rng, self.order, self.turns, self.luck, self.moods = random.Random(seed), [], Counter(), {}, {}
        self.time = self.began = self.rng.random()

    def reallocate(self, line, block):
        self.time += self.reallocate_cost
        self.luck[line] = self.rng.lognormvariate(0, self.placement)
        return True

    def batch(self, line):
        self.order.append(line.variant)
        self.turns[line.variant] += 1
        if self.turns[line.variant] > self.dies_after.get(line.variant, 1e9):
            self.case.entries[line].failure = Failed("crashed", "")
            return None
        seconds = self.costs[line.variant] * self.luck[line] * self.moods[line] * self.rng.lognormvariate(0, self.noise)
        seconds *= math.exp(self.drift * math.sin(7 * (self.time + seconds / 2)))
        seconds *= 3 if self.hiccups and self.rng.random() < self.hiccups else 1
        self.time += seconds
        return Batch(1, seconds, seconds)

    def batches(self, turns):
        assert len({series.worker for series in turns}) <= 1
        return [self.batch(series.line) for series in turns]

    def new_case(self, earlier=None, **settings):
        points = [earlier.measured(each) for each in earlier.lines] if earlier else []
        return Case(Request(**settings), 0, {}, map(line, self.costs), earlier=points)

    def run(self, case):
        """The scheduler's sample and decide, which gives each line's series."""
        self.case = case
        earlier = [sample for entry in case.entries.values() for sample in entry.series.samples]
        case.sampler = Sampler(case.sampler.budget, self.rng, earlier, lambda: self.time)
        for each, entry in case.entries.items():
            entry.series.pace, entry.series.worker = Pace(0, self.costs[each.variant]), each.variant[0]
        while due := case.standing(case.due):
            self.moods = {each: self.rng.lognormvariate(0, self.mood) for each in case.lines}
            case.sampler.visit([entry.series for entry in due], self)
            case.due = decide(case)
        return [entry.series for entry in case.entries.values()]

    def race(self, **settings):
        return self.run(self.new_case(**settings))

    def verdict(self, **settings):
        first, second = self.run(self.new_case(**settings))
        return stats.verdict(stats.paired_ratio(second.samples, first.samples), settings.get("margin", 0.03))
