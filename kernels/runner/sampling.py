"""The order and number of timed batches at one case. It knows nothing of processes or frameworks.

A case is sampled in visits. A visit is a series of blocks, each with buffers of its own. A block is a few shuffled
rounds, and in a round each line takes a turn, which is one timed batch of calls.
"""

import itertools
import random
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Protocol

from ..analysis.stopping import Need, Pair
from ..common import method
from ..common.messages import Batch
from ..schema.records import Sample
from ..schema.request import Line

# A line takes part in every block, or in every second, fourth or eighth, as its budget allows. So its blocks are
# spread over the whole visit, and any two lines share those of the slower.
_STRIDES = (1, 2, 4, 8)
_REMEMBERED_TURNS = 15


class Pace:
    """How many calls a line's batch has.

    It follows the latest turns. Caches go on warming during a batch, so a line whose batches were left longer than
    its rival's by one noisy warm-up would read faster throughout.
    """

    def __init__(
        self, batch_seconds: float = 0, call_seconds: float = 1, most_calls: int = 1, examples: int = 1
    ) -> None:
        """With several examples, a turn has such a batch on each."""
        self._batch_seconds, self._most_calls, self.examples = batch_seconds, most_calls, examples
        self._seen = deque([call_seconds], _REMEMBERED_TURNS)
        self.call_seconds = call_seconds
        """The wall time that one call takes up, with whatever is done for it untimed."""

    @property
    def calls(self) -> int:
        return max(1, min(self._most_calls, round(self._batch_seconds / self.call_seconds)))

    @property
    def lead_in(self) -> int:
        return 0 if self.call_seconds > method.LONG_CALL_SECONDS else max(1, self.calls // 4)

    @property
    def turn_seconds(self) -> float:
        return (self.calls + self.lead_in) * self.call_seconds * self.examples

    def follow(self, call_seconds: float) -> None:
        self._seen.append(max(call_seconds, 1e-9))
        self.call_seconds = median(self._seen)


@dataclass(eq=False)
class Series:
    """One line's samples, and what they have cost."""

    line: Line
    samples: list[Sample] = field(default_factory=list)
    pace: Pace = field(default_factory=Pace)
    worker: Hashable = None
    """Equal for lines that share a worker."""
    turns: int = 0
    spent: float = 0.0
    spent_on_buffers: float = 0.0
    allowed: float = 0.0
    """What it may have spent by the end of this visit."""
    failed: bool = False

    @property
    def turn_seconds(self) -> float:
        return (self.spent + self.pace.turn_seconds) / (self.turns + 1)

    @property
    def turns_left(self) -> float:
        return (self.allowed - self.spent) / self.turn_seconds


class Executor(Protocol):
    """Reports a failure by returning False or None, and is then not asked about that line again."""

    def reallocate(self, line: Line, block: int) -> bool: ...

    def batches(self, turns: list[Series]) -> Sequence[Batch | None]:
        """Consecutive turns of one worker, which takes them without a pause between."""


def _shuffled(all_series: list[Series], rng: random.Random) -> list[Series]:
    """A worker's lines stay together, since changing workers disturbs the machine more than changing lines."""
    places = {worker: rng.random() for worker in dict.fromkeys(series.worker for series in all_series)}
    return sorted(all_series, key=lambda series: (places[series.worker], rng.random()))


def _share_for_buffers(due: list[Series]) -> float:
    """New buffers may take as long again as the calls. Several workers make a block dearer, so they get fewer."""
    return 1 if len({series.worker for series in due}) == 1 else 0.4


def _stride(affordable: float, blocks_left: int) -> int:
    """The smallest that needs no more blocks than are affordable. The last block, number 0, suits every stride."""
    return next((stride for stride in _STRIDES if blocks_left // stride + 1 <= affordable), _STRIDES[-1])


def _rounds(series: Series, blocks_left: int, least_stride: int) -> int:
    stride = max(least_stride, _stride(series.turns_left, blocks_left))
    if blocks_left % stride:
        return 0
    return max(1, min(method.MOST_ROUNDS_IN_A_BLOCK, round(series.turns_left / (blocks_left // stride + 1))))


def _turns(rounds: dict[Series, int], rng: random.Random) -> list[tuple[int, Series]]:
    """A line with few turns has them spread evenly among the rounds of the line with the most."""
    most = max(rounds.values())
    numbers = {each: {int((turn + 0.5) * most / count) for turn in range(count)} for each, count in rounds.items()}
    return [
        (number, series)
        for number in range(most)
        for series in _shuffled([each for each in rounds if number in numbers[each]], rng)
    ]


class Sampler:
    def __init__(
        self,
        budget: float,
        rng: random.Random,
        earlier: Sequence[Sample] = (),
        now: Callable[[], float] | None = None,
    ) -> None:
        """`budget` is for each line. New samples are numbered after the `earlier` ones, so none pairs with those."""
        self.budget, self._rng, self._now = budget, rng, now or time.perf_counter
        self.block = max((sample.block + 1 for sample in earlier), default=0)
        self._visit = max((sample.visit + 1 for sample in earlier), default=0)
        self.parts_spent = 0
        """Of the budget, which has one part for each of its visits."""
        self._blocks_drawn, self._spent_on_buffers, self._budget_for_buffers = 0, 0.0, 0.0

    def affordable(self, needs: Mapping[Pair, Need], series: Mapping[Line, Series], overtime: bool) -> list[Line]:
        """The lines of those open pairs that there is still time for."""
        has_visits = self.parts_spent < method.VISITS and self._spent_on_buffers < self._budget_for_buffers

        def has_time(each: Series, need: Need) -> bool:
            if need is Need.OVERTIME and overtime:
                return each.spent + each.spent_on_buffers < method.OVERTIME_BUDGETS * self.budget
            return has_visits and each.spent + method.BLOCKS_IN_A_LATER_VISIT * each.turn_seconds <= self.budget

        pairs = [pair for pair, need in needs.items() if all(has_time(series[line], need) for line in pair)]
        return [line for line in series if any(line in pair for pair in pairs)]

    def visit(self, due: list[Series], executor: Executor) -> None:
        """Spends the next part of the budget. The first visit gives every line an interval, whatever that costs."""
        for_buffers = _share_for_buffers(due)
        least = method.BLOCKS_IN_A_LATER_VISIT if 0 < self.parts_spent < method.VISITS else method.MIN_BLOCKS
        parts, spent_on_buffers = 1, self._spent_on_buffers
        if not self.parts_spent:
            self._take_block(dict.fromkeys(due, 1), executor)  # It shows what a block and each turn cost.
            least, self._budget_for_buffers = least - 1, for_buffers * self.budget * len(due)
            if method.MIN_BLOCKS * self._spent_on_buffers > self._budget_for_buffers:
                parts = method.VISITS  # No later visit could afford a block.
        self.parts_spent += parts
        part = self.budget / method.VISITS
        for series in due:
            series.allowed = part * self.parts_spent if self.parts_spent <= method.VISITS else series.spent + part
        self._take_blocks(due, executor, least, spent_on_buffers + for_buffers * parts * part * len(due))
        self._visit += 1

    def _take_blocks(self, due: list[Series], executor: Executor, least: int, allowed_for_buffers: float) -> None:
        """Until each line has spent what it is allowed. All of them share `least` blocks, whatever those cost."""

        def blocks_affordable() -> float:
            return (
                (allowed_for_buffers - self._spent_on_buffers) * self._blocks_drawn / max(self._spent_on_buffers, 1e-9)
            )

        seconds, longest_stride = max(series.allowed - series.spent for series in due), _STRIDES[-1]
        wanted = (
            min(method.MOST_BLOCKS_IN_A_VISIT, seconds * _share_for_buffers(due) * method.BLOCKS_PER_SECOND)
            / longest_stride
        )
        affordable = min(blocks_affordable(), *(series.turns_left for series in due)) - 1
        # Counted down to 0. Every line is in each block whose number the longest stride divides.
        for blocks_left in range(max(least - 1, int(min(wanted, affordable))) * longest_stride, -1, -1):
            least_stride = _stride(blocks_affordable(), blocks_left)
            rounds = {each: _rounds(each, blocks_left, least_stride) for each in due if not each.failed}
            if any(rounds.values()):
                self._take_block({each: count for each, count in rounds.items() if count}, executor)

    def _take_block(self, rounds: dict[Series, int], executor: Executor) -> None:
        start = self._now()
        for series in _shuffled(list(rounds), self._rng):
            series.failed = not executor.reallocate(series.line, self.block)
        seconds = self._now() - start
        self._blocks_drawn, self._spent_on_buffers = self._blocks_drawn + 1, self._spent_on_buffers + seconds
        for series in rounds:
            series.spent_on_buffers += seconds / len(rounds)
        for _, group in itertools.groupby(_turns(rounds, self._rng), lambda turn: turn[1].worker):
            self._take_turns([turn for turn in group if not turn[1].failed], executor)
        self.block += 1

    def _take_turns(self, turns: list[tuple[int, Series]], executor: Executor) -> None:
        start, lead_ins = self._now(), {series: series.pace.lead_in * series.pace.examples for _, series in turns}
        batches = executor.batches([series for _, series in turns])
        # Waking the worker is time too, and the budget is a promise about how long the user waits.
        overhead = max(0, self._now() - start - sum(batch.cost for batch in batches if batch))
        for (number, series), batch in zip(turns, batches, strict=True):
            if batch is None:
                series.failed = True
                continue
            sample = Sample(self.block, number, batch.calls, batch.seconds, self._visit, batch.faults, batch.each)
            series.samples.append(sample)
            series.pace.follow(batch.cost / (batch.calls + lead_ins[series]))
            series.spent += batch.cost + overhead / len(turns)
            series.turns += 1
