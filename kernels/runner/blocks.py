"""The order and number of timed batches in one visit to a case. It knows nothing of processes or frameworks."""

import itertools
import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ..analysis import stats
from ..records import Sample
from ..request import Line

# A line takes part in every block, or in every second, fourth or eighth, as its budget allows. So its blocks are
# spread over the whole visit, and any two lines share those of the slower.
_STRIDES = (1, 2, 4, 8)
_BLOCKS_PER_SECOND = 300
_MOST_BLOCKS = 64
_MOST_ROUNDS_PER_BLOCK = 100


@dataclass(eq=False)
class Series:
    line: Line
    turn_seconds: float
    """Roughly what one batch costs, from the warm-up."""
    worker: Hashable = None
    """Equal for lines that share a worker."""
    can_win: bool = True
    samples: list[Sample] = field(default_factory=list)
    budget: float = 0.0
    """The seconds that it may have spent by the end of this visit."""
    spent: float = 0.0
    turns: int = 0
    failed: bool = False

    @property
    def turns_left(self) -> float:
        return (self.budget - self.spent) * (self.turns + 1) / (self.spent + self.turn_seconds)


def leader_of(all_series: list[Series], base: Series) -> Series:
    ranked = [
        all_series[place] for place in stats.ranking([each.samples for each in all_series], all_series.index(base))
    ]
    return next((each for each in ranked if each.can_win), ranked[0])


class Batch(NamedTuple):
    calls: int
    seconds: float
    cost: float
    """The wall time of the whole turn, with its untimed parts."""
    faults: tuple[int, int] | None = None


class Executor(Protocol):
    """Reports a failure by returning False or None, and is then not asked about that line again."""

    def reallocate(self, line: Line, block: int) -> bool: ...

    def batches(self, lines: list[Line]) -> Sequence[Batch | None]:
        """Consecutive turns of one worker, which takes them without a pause between."""


def _shuffled(all_series: list[Series], rng: random.Random) -> list[Series]:
    """A worker's lines stay together, since changing workers disturbs the machine more than changing lines."""
    places = {worker: rng.random() for worker in dict.fromkeys(series.worker for series in all_series)}
    return sorted(all_series, key=lambda series: (places[series.worker], rng.random()))


def _stride(affordable: float, blocks_left: int) -> int:
    """Blocks are counted down to 0, which every stride takes part in."""
    return next((stride for stride in _STRIDES if blocks_left // stride + 1 <= affordable), _STRIDES[-1])


def _rounds(series: Series, blocks_left: int, least_stride: int) -> int:
    stride = max(least_stride, _stride(series.turns_left, blocks_left))
    if blocks_left % stride:
        return 0
    return max(1, min(_MOST_ROUNDS_PER_BLOCK, round(series.turns_left / (blocks_left // stride + 1))))


def _turns(rounds: dict[Series, int], rng: random.Random) -> list[tuple[int, Series]]:
    """A line with few turns has them spread evenly among the rounds of the line with the most."""
    most = max(rounds.values())
    numbers = {each: {int((turn + 0.5) * most / count) for turn in range(count)} for each, count in rounds.items()}
    return [
        (number, series)
        for number in range(most)
        for series in _shuffled([each for each in rounds if number in numbers[each]], rng)
    ]


class Blocks:
    """Each block has buffers of its own, and a few shuffled rounds on them."""

    def __init__(self, rng: random.Random, now: Callable[[], float], first_number: int = 0) -> None:
        self._rng, self._now, self._number = rng, now, first_number
        self.budget = self.spent = 0.0
        """For drawing new buffers."""
        self._drawn = 0

    def _take_turns(self, turns: list[tuple[int, Series]], executor: Executor, visit: int) -> None:
        start = self._now()
        batches = executor.batches([series.line for _, series in turns])
        # Waking the worker is time too, and the budget is a promise about how long the user waits.
        overhead = max(0, self._now() - start - sum(batch.cost for batch in batches if batch))
        for (number, series), batch in zip(turns, batches, strict=True):
            if batch is None:
                series.failed = True
            else:
                series.samples.append(Sample(self._number, number, batch.calls, batch.seconds, visit, batch.faults))
                series.spent += batch.cost + overhead / len(turns)
                series.turns += 1

    def _take_block(self, rounds: dict[Series, int], executor: Executor, visit: int) -> None:
        start = self._now()
        for series in _shuffled(list(rounds), self._rng):
            series.failed = not executor.reallocate(series.line, self._number)
        self.spent += self._now() - start
        for _, group in itertools.groupby(_turns(rounds, self._rng), lambda turn: turn[1].worker):
            self._take_turns([turn for turn in group if not turn[1].failed], executor, visit)
        self._number, self._drawn = self._number + 1, self._drawn + 1

    @property
    def seconds_each(self) -> float:
        """What drawing a block's buffers has cost."""
        return self.spent / max(self._drawn, 1)

    def _affordable(self) -> float:
        return (self.budget - self.spent) * self._drawn / max(self.spent, 1e-9)

    def take_one(self, all_series: list[Series], executor: Executor, visit: int) -> None:
        """Of one round, which shows what a block and each turn cost."""
        if all_series:
            self._take_block(dict.fromkeys(all_series, 1), executor, visit)

    def take(self, all_series: list[Series], executor: Executor, visit: int, least: int) -> None:
        """Spend each series' budget. All of them share `least` blocks, whatever those cost."""
        seconds, lap = max(series.budget - series.spent for series in all_series), _STRIDES[-1]
        wanted = min(_MOST_BLOCKS, seconds * _BLOCKS_PER_SECOND) / lap
        # Every line is in the first block of each lap, and in the last block of all.
        affordable = min(self._affordable(), *(series.turns_left for series in all_series)) - 1
        for blocks_left in range(max(least - 1, int(min(wanted, affordable))) * lap, -1, -1):
            least_stride = _stride(self._affordable(), blocks_left)
            rounds = {each: _rounds(each, blocks_left, least_stride) for each in all_series if not each.failed}
            if due := {each: count for each, count in rounds.items() if count}:
                self._take_block(due, executor, visit)
