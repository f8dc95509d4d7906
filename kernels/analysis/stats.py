"""Medians, paired ratios and verdicts.

The unit of evidence is the block: rounds within one block share their buffers, so they are not
independent. Intervals come from the order of the blocks' medians and assume no distribution. Blocks of one visit may
share a state of the machine, so an interval must also hold with any one visit left out.
"""

import bisect
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Literal, NamedTuple

from ..records import Sample

Verdict = Literal["faster", "slower", "tie", "unresolved"]
# The fewest values whose range is a 95% interval for their median.
MIN_BLOCKS = 6

Figures = Iterable[tuple[Sample, float]]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def spread(self) -> float:
        """The wider side of the interval, relative to the value."""
        return max(self.high / self.value, self.value / self.low) - 1

    def inverse(self) -> "Estimate":
        return Estimate(1 / self.value, 1 / self.high, 1 / self.low)


@functools.cache
def trimmed(count: int, confidence: float) -> int | None:
    """How many values may be cut from each end while the rest still cover the median (the sign test)."""
    cut, tail, term = None, 0, 1
    for below in range(count // 2):
        tail += term
        if 2 * tail / 2**count > 1 - confidence:
            break
        cut, term = below, term * (count - below) // (below + 1)
    return cut


def _block_medians(figures: Figures) -> dict[int, list[float]]:
    """By visit. In logs, so that swapping a pair inverts its ratio exactly."""
    blocks, visits = defaultdict(list), defaultdict(list)
    for sample, value in figures:
        blocks[sample.visit, sample.block].append(math.log(value))
    for (visit, _), values in blocks.items():
        visits[visit].append(median(values))
    return visits


def _sign_interval(values: list[float], confidence: float) -> list[float]:
    cut, ordered = trimmed(len(values), confidence), sorted(values)
    return [] if cut is None else [ordered[cut], ordered[-1 - cut]]


def _over_blocks(figures: Figures, confidence: float) -> Estimate | None:
    visits = _block_medians(figures)
    medians = list(itertools.chain(*visits.values()))
    if not (ends := _sign_interval(medians, confidence)):
        return None
    for left_out in visits:
        ends += _sign_interval([each for visit in visits if visit != left_out for each in visits[visit]], confidence)
    return Estimate(*map(math.exp, (median(medians), min(ends), max(ends))))


def faults_per_call(samples: Sequence[Sample]) -> float | None:
    counts = [sample.faults[0] / sample.calls for sample in samples if sample.faults]
    return median(counts) if counts else None


def per_call(sample: Sample) -> float:
    return sample.seconds / sample.calls


def latency(samples: Sequence[Sample], confidence: float = 0.95) -> Estimate | None:
    """None when there are too few blocks for this confidence."""
    return _over_blocks(((sample, per_call(sample)) for sample in samples), confidence)


def _by_block(samples: Sequence[Sample]) -> dict[int, list[Sample]]:
    blocks = defaultdict(list)
    for sample in sorted(samples):
        blocks[sample.block].append(sample)
    return blocks


def _block_ratios(few: list[Sample], many: list[Sample]) -> list[float]:
    """Each turn of the line with fewer, over the other line's turns around it. Those reach as far before it as
    after it, so that a steady drift cancels."""
    if len(few) > len(many):
        return [1 / ratio for ratio in _block_ratios(many, few)]
    if len(few) == len(many):
        return [per_call(one) / per_call(other) for one, other in zip(few, many, strict=True)]
    rounds = [-1 - few[0].round, *(sample.round for sample in few), 2 * many[-1].round + 1 - few[-1].round]
    theirs, ratios = [sample.round for sample in many], []
    for before, sample, after in zip(rounds, few, rounds[2:], strict=False):
        place = bisect.bisect(theirs, sample.round)
        nearest = min(abs(each - sample.round) for each in theirs[max(0, place - 1) : place + 1])
        reach = max(nearest, min(sample.round - before, after - sample.round) / 2)
        around = many[bisect.bisect_left(theirs, sample.round - reach) : bisect.bisect(theirs, sample.round + reach)]
        ratios.append(per_call(sample) / math.exp(median(math.log(per_call(other)) for other in around)))
    return ratios


def _ratios(samples: Sequence[Sample], baseline: Sequence[Sample]) -> Iterator[tuple[Sample, float]]:
    theirs = _by_block(baseline)
    for block, ours in _by_block(samples).items():
        if block in theirs:
            yield from ((ours[0], ratio) for ratio in _block_ratios(ours, theirs[block]))


def paired_ratio(samples: Sequence[Sample], baseline: Sequence[Sample], confidence: float = 0.95) -> Estimate | None:
    """Time over the baseline's, from the blocks in which both ran."""
    return _over_blocks(_ratios(samples, baseline), confidence)


def paired_median(samples: Sequence[Sample], baseline: Sequence[Sample]) -> float | None:
    """The same without an interval, from however few blocks."""
    medians = list(itertools.chain(*_block_medians(_ratios(samples, baseline)).values()))
    return math.exp(median(medians)) if medians else None


def verdict(ratio: Estimate | None, margin: float) -> Verdict:
    """A difference counts only when its whole interval clears the margin."""
    if ratio is None:
        return "unresolved"
    if ratio.low > 1 + margin:
        return "slower"
    if ratio.high < 1 / (1 + margin):
        return "faster"
    return "tie" if ratio.low >= 1 / (1 + margin) and ratio.high <= 1 + margin else "unresolved"


def ranking(samples: Sequence[Sequence[Sample]], anchor: int) -> list[int]:
    """The lines' positions, fastest first, by their paired ratios to one of them. Medians are not paired, so on a
    machine whose speed shifts they can put two lines in the wrong order."""

    def relative_time(position: int) -> float:
        own, other = samples[position], samples[anchor]
        return paired_median(own, other) or median(map(per_call, own)) / median(map(per_call, other))

    return sorted(range(len(samples)), key=relative_time)
