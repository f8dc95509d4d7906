"""The order and number of timed batches at one case. It knows nothing of processes or frameworks."""

import itertools
import random
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ..analysis import stats
from ..model.records import Sample
from ..model.request import Line, Request

_PLANNED_BLOCKS = 24
_MOST_ROUNDS_PER_BLOCK = 25
# Stopping early is tried at these block counts only, each at 99%. So these early looks together give a
# false verdict on one side at most 2.5% of the time, as a single look at 95% does.
_LOOKS = (8, 12, 18, 27, 40)
_LOOK_CONFIDENCE = 0.99


@dataclass
class Series:
    line: Line
    turn_seconds: float
    """The expected cost of one timed batch."""
    worker: Hashable = None
    """Equal for lines that share a worker."""
    samples: list[Sample] = field(default_factory=list)
    spent: float = 0.0
    failed: bool = False


class Batch(NamedTuple):
    calls: int
    seconds: float
    cost: float
    """The wall time of the whole turn, with its untimed parts."""


class Executor(Protocol):
    def reallocate(self, line: Line, block: int) -> bool:
        """Give a line this block's buffers. False if it failed."""

    def batches(self, lines: list[Line]) -> list[Batch | None]:
        """Time a batch of each, all in one worker, with no pause between them. None where one failed."""

    def finish(self, line: Line) -> None:
        """After a line's last batch, while it still has that block's buffers."""


def _shuffled(all_series: list[Series], rng: random.Random) -> list[Series]:
    """A random order in which each worker takes its turns together, since a switch costs a wake-up."""
    order = rng.sample(all_series, len(all_series))
    places = {worker: rng.random() for worker in dict.fromkeys(series.worker for series in all_series)}
    return sorted(order, key=lambda series: places[series.worker])


def _precise(ratio: stats.Estimate, margin: float) -> bool:
    """Near 1 a ratio must be known to within half the margin. Far from it, 5% is plenty."""
    distance = max(ratio.value, 1 / ratio.value) - 1
    return ratio.spread <= max(margin / 2, min(0.05, distance / 4))


def _settled(running: list[Series], baseline: Line | None, margin: float) -> bool:
    medians = {series.line: stats.latency(series.samples) for series in running}
    ranked = sorted(running, key=lambda series: medians[series.line] or (0,))
    if len(ranked) == 1:
        return all(median is not None and median.spread <= margin for median in medians.values())
    base = next((series for series in running if series.line == baseline), running[0])
    for one, other in [(ranked[1], ranked[0]), *((series, base) for series in running if series is not base)]:
        strict = stats.paired_ratio(one.samples, other.samples, _LOOK_CONFIDENCE)
        reported = stats.paired_ratio(one.samples, other.samples)
        if stats.verdict(strict, margin) == "unresolved" or not (reported and _precise(reported, margin)):
            return False
    return True


def _take_turns(turns: list[tuple[int, Series]], block: int, executor: Executor, now: Callable[[], float]) -> None:
    """In one go: a worker that sleeps between two batches may wake on a core of another speed."""
    start = now()
    batches = executor.batches([series.line for _, series in turns])
    overhead = now() - start - sum(batch.cost for batch in batches if batch)
    for (number, series), batch in zip(turns, batches, strict=True):
        if batch is None:
            series.failed = True
        else:
            series.samples.append(Sample(block, number, batch.calls, batch.seconds))
            series.spent += batch.cost + overhead / len(turns)


def sample(
    all_series: Sequence[Series],
    executor: Executor,
    request: Request,
    baseline: Line | None,
    rng: random.Random,
    now: Callable[[], float] = time.perf_counter,
) -> None:
    """Fill in each series' samples. Each gets six blocks whatever the budget."""
    running, block, reallocating = list(all_series), 0, 0.0
    # Drawing new buffers may take as long again as the timing itself.
    reallocate_budget = request.budget * len(all_series)
    while running:
        start = now()
        for series in _shuffled(running, rng):
            series.failed = not executor.reallocate(series.line, block)
        reallocating += now() - start
        affordable = reallocate_budget / max(reallocating / (block + 1), 1e-9)
        planned = max(stats.MIN_BLOCKS, min(_PLANNED_BLOCKS, affordable))
        rounds = {
            series.line: max(1, min(_MOST_ROUNDS_PER_BLOCK, int(request.budget / planned / series.turn_seconds)))
            for series in running
        }
        turns = [
            (number, series)
            for number in range(max(rounds.values()))
            for series in _shuffled([each for each in running if number < rounds[each.line]], rng)
        ]
        for _, group in itertools.groupby(turns, lambda turn: turn[1].worker):
            _take_turns([turn for turn in group if not turn[1].failed], block, executor, now)
        block += 1
        ran = running = [series for series in running if not series.failed]
        if block >= stats.MIN_BLOCKS:
            running = [
                series for series in running if series.spent < request.budget and reallocating < reallocate_budget
            ]
        if request.stop_early and running and block in _LOOKS and _settled(running, baseline, request.margin):
            running = []
        for series in ran:
            if not any(series is other for other in running):
                executor.finish(series.line)
