"""The order and number of timed batches at one size. It knows nothing of processes or frameworks."""

import itertools
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from kernels.analysis import stats
from kernels.model.records import Sample
from kernels.model.request import Line, Request

_PLANNED_BLOCKS = 24
_MOST_ROUNDS_PER_BLOCK = 25
# Stopping early is tried at these block counts only, each at 99%. So these early looks together give a
# false verdict on one side at most 2.5% of the time, as a single look at 95% does.
_LOOKS = (8, 12, 18, 27, 40)
_LOOK_CONFIDENCE = 0.99


@dataclass
class Entrant:
    line: Line
    turn_seconds: float
    """The expected cost of one timed batch."""
    samples: list[Sample] = field(default_factory=list)
    spent: float = 0.0
    failed: bool = False


class Batch(NamedTuple):
    calls: int
    seconds: float
    cost: float
    """The wall time of the whole turn, with its untimed parts."""


class Track(Protocol):
    def redraw(self, line: Line, block: int) -> bool:
        """Give a line this block's buffers. False if it failed."""

    def batches(self, lines: list[Line]) -> list[Batch | None]:
        """Time a batch of each, all on one backend, with no pause between them. None where one failed."""


def _shuffled(entrants: list[Entrant], rng: random.Random) -> list[Entrant]:
    """A random order in which each worker takes its turns together, since a switch costs a wake-up."""
    order = rng.sample(entrants, len(entrants))
    places = {backend: rng.random() for backend in dict.fromkeys(entrant.line.backend for entrant in entrants)}
    return sorted(order, key=lambda entrant: places[entrant.line.backend])


def _precise(ratio: stats.Estimate, margin: float) -> bool:
    """Near 1 a ratio must be known to within half the margin. Far from it, 5% is plenty."""
    distance = max(ratio.value, 1 / ratio.value) - 1
    return ratio.spread <= max(margin / 2, min(0.05, distance / 4))


def _settled(running: list[Entrant], baseline: Line | None, margin: float) -> bool:
    medians = {entrant.line: stats.latency(entrant.samples) for entrant in running}
    ranked = sorted(running, key=lambda entrant: medians[entrant.line] or (0,))
    if len(ranked) == 1:
        return all(median is not None and median.spread <= margin for median in medians.values())
    base = next((entrant for entrant in running if entrant.line == baseline), running[0])
    for one, other in [(ranked[1], ranked[0]), *((entrant, base) for entrant in running if entrant is not base)]:
        strict = stats.paired_ratio(one.samples, other.samples, _LOOK_CONFIDENCE)
        reported = stats.paired_ratio(one.samples, other.samples)
        if stats.verdict(strict, margin) == "unresolved" or not (reported and _precise(reported, margin)):
            return False
    return True


def _take_turns(turns: list[tuple[int, Entrant]], block: int, track: Track, now: Callable[[], float]) -> None:
    """In one go: a worker that sleeps between two batches may wake on a core of another speed."""
    start = now()
    batches = track.batches([entrant.line for _, entrant in turns])
    overhead = now() - start - sum(batch.cost for batch in batches if batch)
    for (number, entrant), batch in zip(turns, batches, strict=True):
        if batch is None:
            entrant.failed = True
        else:
            entrant.samples.append(Sample(block, number, batch.calls, batch.seconds))
            entrant.spent += batch.cost + overhead / len(turns)


def sample(
    entrants: Sequence[Entrant],
    track: Track,
    request: Request,
    baseline: Line | None,
    rng: random.Random,
    now: Callable[[], float] = time.perf_counter,
) -> None:
    """Fill in the entrants' samples. Each gets six blocks whatever the budget."""
    running, block, redrawing = list(entrants), 0, 0.0
    # Drawing new buffers may take as long again as the timing itself.
    redraw_budget = request.budget * len(entrants)
    while running:
        start = now()
        for entrant in _shuffled(running, rng):
            entrant.failed = not track.redraw(entrant.line, block)
        redrawing += now() - start
        affordable = redraw_budget / max(redrawing / (block + 1), 1e-9)
        planned = max(stats.MIN_BLOCKS, min(_PLANNED_BLOCKS, affordable))
        rounds = {
            entrant.line: max(1, min(_MOST_ROUNDS_PER_BLOCK, int(request.budget / planned / entrant.turn_seconds)))
            for entrant in running
        }
        turns = [
            (number, entrant)
            for number in range(max(rounds.values()))
            for entrant in _shuffled([each for each in running if number < rounds[each.line]], rng)
        ]
        for _, group in itertools.groupby(turns, lambda turn: turn[1].line.backend):
            _take_turns([turn for turn in group if not turn[1].failed], block, track, now)
        block += 1
        running = [entrant for entrant in running if not entrant.failed]
        if block >= stats.MIN_BLOCKS:
            running = [entrant for entrant in running if entrant.spent < request.budget and redrawing < redraw_budget]
        if request.stop_early and running and block in _LOOKS and _settled(running, baseline, request.margin):
            return
