"""How one case's budget is spent: over a few visits, and on the lines whose verdicts are still open."""

import itertools
import random
import time
from collections.abc import Callable, Mapping, Sequence

from ..analysis import stats
from ..records import Sample
from ..request import Line, Request
from . import overtime
from .blocks import Blocks, Executor, Series, leader_of

# A machine stays in one state for seconds on end, and a ratio can depend on that state. So a case is sampled in
# several visits, with other cases between them where that is cheap.
VISITS = 4
_BLOCKS_IN_LATER_VISITS = 2
# Stopping early is tried after the second and third visits only, each at 99%. So these early looks together give a
# false verdict less often than a single look at 95% does.
_FIRST_LOOK = 2
_LOOK_CONFIDENCE = 0.99


def _precise(ratio: stats.Estimate, margin: float) -> bool:
    """A wide gap needs only 5% precision, but a close call needs half the margin."""
    distance = max(ratio.value, 1 / ratio.value) - 1
    return ratio.spread <= max(margin / 2, min(0.05, distance / 4))


def _is_known(one: Series, other: Series, margin: float) -> bool:
    strict = stats.paired_ratio(one.samples, other.samples, _LOOK_CONFIDENCE)
    reported = stats.paired_ratio(one.samples, other.samples)
    return stats.verdict(strict, margin) != "unresolved" and reported is not None and _precise(reported, margin)


def _in_doubt(all_series: list[Series], base: Series, margin: float) -> set[Series]:
    """The lines whose ratio to the baseline, or whose place against the leader, is still open, with those two."""
    if len(all_series) == 1:
        median = stats.latency(base.samples)
        return set() if median and median.spread <= margin else {base}
    leader = leader_of(all_series, base)
    doubtful = set()
    for one, other in itertools.product(all_series, {base, leader}):
        if other is base:
            known = one is base or _is_known(one, base, margin)
        else:
            strict = stats.paired_ratio(one.samples, leader.samples, _LOOK_CONFIDENCE)
            known = one is leader or stats.verdict(strict, margin) != "unresolved"
        if not known:
            doubtful |= {one, base, leader}
    return doubtful


def _twins_in_doubt(all_series: list[Series], request: Request) -> set[Series]:
    """Where environments are raced, each line is judged against itself in the first."""
    by_line = {series.line: series for series in all_series}
    pairs = ((series, by_line.get(request.twin(series.line) or all_series[0].line)) for series in all_series)
    return {
        each
        for one, twin in pairs
        if twin and twin is not one and not _is_known(one, twin, request.margin)
        for each in (one, twin)
    }


class Sampler:
    def __init__(
        self,
        all_series: Sequence[Series],
        request: Request,
        baseline: Line | None,
        rng: random.Random,
        now: Callable[[], float] = time.perf_counter,
        earlier: Mapping[Line, list[Sample]] | None = None,
    ) -> None:
        """New samples are numbered after all the case's `earlier` ones, so that none is paired with those."""
        self.series, self._request, self._baseline = list(all_series), request, baseline
        for series in all_series:
            series.samples += (earlier or {}).get(series.line, [])
        taken = list(itertools.chain(*(earlier or {}).values()))
        self._blocks = Blocks(rng, now, max((sample.block + 1 for sample in taken), default=0))
        self._first_visit = max((sample.visit + 1 for sample in taken), default=0)
        self.visits = 0
        self._races_twins = len(request.pythons) > 1 and not request.baseline
        # Drawing new buffers may take as long again as the budget. Changing workers costs more, so then half as long.
        self._reallocating_share = 1 if len({series.worker for series in all_series}) == 1 else 0.5
        self._reserves = dict.fromkeys(all_series, 0.0)
        """What each open line has left for the visits to come."""
        self.grant(request.budget * len(all_series))

    @property
    def open_lines(self) -> list[Line]:
        return [series.line for series in self._reserves]

    def _base(self) -> Series:
        standing = [series for series in self.series if not series.failed]
        return next((series for series in standing if series.line == self._baseline), standing[0])

    def grant(self, seconds: float) -> None:
        """Evenly. A line with more turns than its equal would follow itself more often, and find the caches warm."""
        for series in self._reserves:
            self._reserves[series] += seconds / len(self._reserves)

    def _still_open(self) -> set[Series]:
        standing = [series for series in self.series if not series.failed]
        if not standing or self.visits >= VISITS:
            return set()
        may_stop = self._request.stop_early and self.visits >= _FIRST_LOOK
        if not may_stop:
            wanted = set(standing)
        elif self._races_twins:
            wanted = _twins_in_doubt(standing, self._request)
        else:
            wanted = _in_doubt(standing, self._base(), self._request.margin)
        return {each for each in wanted & self._reserves.keys() if self._unspent(each) > each.turn_seconds}

    def _in_overtime(self) -> set[Series]:
        standing, request = [series for series in self.series if not series.failed], self._request
        if not standing or not request.stop_early or self._races_twins or self.visits >= VISITS + overtime.VISITS:
            return set()
        owed = overtime.owed(standing, self._base(), request.margin)
        block_seconds = self._blocks.seconds_each + sum(series.spent / series.turns for series in owed if series.turns)
        return owed if overtime.BLOCKS * block_seconds <= request.budget * len(standing) else set()

    def _unspent(self, series: Series) -> float:
        return max(0, self._reserves[series] + series.budget - series.spent)

    def _needs_one_visit(self) -> bool:
        """Where six blocks use up the time for buffers or the baseline's, no later turn could be paired."""
        base, reserves = self._base(), sum(self._reserves.values())
        return (
            stats.MIN_BLOCKS * self._blocks.spent > self._reallocating_share * reserves
            or stats.MIN_BLOCKS * base.spent > self._reserves[base]
        )

    def _spend(self, executor: Executor, visit: int, least_blocks: int) -> None:
        for series, reserve in self._reserves.items():
            share = reserve / (VISITS - self.visits)
            series.budget, self._reserves[series] = series.budget + share, reserve - share
            self._blocks.budget += share * self._reallocating_share
        due = [series for series in self._reserves if not series.failed]
        if visit > self._first_visit:
            due = [series for series in due if series.turns_left >= 1 and self._blocks.spent <= self._blocks.budget]
        if due:
            self._blocks.take(due, executor, visit, least_blocks)

    def _spend_overtime(self, executor: Executor) -> None:
        if due := [series for series in self._reserves if not series.failed]:
            for series in due:
                series.budget = series.spent + self._request.budget / VISITS
            self._blocks.take(due, executor, self._first_visit + self.visits, overtime.BLOCKS)

    def visit(self, executor: Executor) -> float:
        """The first gives every line six blocks, whatever the budget. Returns the seconds that are not needed."""
        if self.visits >= VISITS:
            self._spend_overtime(executor)
        elif self.visits:
            self._spend(executor, self._first_visit + self.visits, _BLOCKS_IN_LATER_VISITS)
        else:
            self._blocks.take_one(self.series, executor, self._first_visit)
            if not all(series.failed for series in self.series) and self._needs_one_visit():
                self.visits = VISITS - 1
            self._spend(executor, self._first_visit, stats.MIN_BLOCKS - 1)
        self.visits += 1
        if not (staying := self._still_open()) and (staying := self._in_overtime()):
            self.visits = max(self.visits, VISITS)
        spare = sum(self._unspent(series) for series in self._reserves if series not in staying)
        self._reserves = {series: self._reserves.get(series, 0) for series in self.series if series in staying}
        self.grant(spare)
        return 0 if staying else spare
