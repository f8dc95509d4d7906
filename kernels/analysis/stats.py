"""Medians, paired ratios and verdicts.

The unit of evidence is the block: rounds within one block share their buffers, so they are not independent. An
interval comes from the order of the blocks' medians and assumes no distribution. It is one of a confidence sequence
for a median: the risk is that any interval of a pair ever misses, so looking again costs nothing.
"""

import bisect
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Literal, NamedTuple

from ..common.method import MIN_BLOCKS, RISK
from ..schema.records import Sample

Verdict = Literal["faster", "slower", "tie", "unresolved"]
Blocks = list[list[float]]
"""For each visit, the median of each of its blocks. In logs, so that swapping a pair inverts its ratio exactly."""
# The range of the first six blocks misses once in 32 times, which leaves this share of a 5% risk for all later counts.
_RISK_LEFT_AFTER_SIX = 3 / 8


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
def _cuts(most: int, risk: float) -> list[int]:
    """For each count up to `most`, the number of values to cut from each end. -1 where even their range is too narrow.

    Each value lies below the true median by the toss of a coin. `chances` holds the chance of each number of such
    values, over the runs in which no interval has missed yet. A cut is made when the misses that it adds fit in the
    risk that may be spent by then.
    """
    chances, cuts, spent = [1.0], [-1], 0.0
    for count in range(1, most + 1):
        chances = [(one + other) / 2 for one, other in itertools.pairwise([0, *chances, 0])]
        allowed = risk * (1 - _RISK_LEFT_AFTER_SIX * math.sqrt(MIN_BLOCKS / count)) if count >= MIN_BLOCKS else 0
        cut = cuts[-1]
        while spent + 2 * chances[0] <= allowed:
            spent, chances, cut = spent + 2 * chances[0], chances[1:-1], cut + 1
        cuts.append(cut)
    return cuts


def trimmed(count: int, risk: float = RISK) -> int | None:
    """How many of so many values may be cut from each end, so that the rest still hold their true median."""
    cut = _cuts(1 << count.bit_length(), risk)[count]
    return cut if cut >= 0 else None


def _independent_count(blocks: Blocks, middle: float) -> int:
    """Blocks of one visit may share a state of the machine. Where visits disagree, their blocks count as fewer."""
    count = sum(map(len, blocks))
    leanings = (sum((each > middle) - (each < middle) for each in visit) ** 2 / len(visit) for visit in blocks)
    # About 1 for independent blocks. With so few visits, chance alone often makes it 2.
    disagreement = sum(leanings) / max(1, len(blocks) - 1)
    return max(min(count, MIN_BLOCKS), round(count / max(1, disagreement - 1)))


def estimate(blocks: Blocks, risk: float = RISK) -> Estimate | None:
    """None when there are too few blocks for this risk."""
    if not (ordered := sorted(itertools.chain(*blocks))):
        return None
    middle = median(ordered)
    independent = _independent_count(blocks, middle)
    if trimmed(len(ordered), risk) is None:
        return None
    # The same quantile as that cut would give among the independent ones.
    cut = ((trimmed(independent, risk) or 0) + 1) * (len(ordered) + 1) // (independent + 1) - 1
    return Estimate(*map(math.exp, (middle, ordered[cut], ordered[-1 - cut])))


def _blocks(figures: Iterable[tuple[Sample, float]]) -> Blocks:
    blocks, visits = defaultdict(list), defaultdict(list)
    for sample, value in figures:
        blocks[sample.visit, sample.block].append(math.log(value))
    for (visit, _), values in blocks.items():
        visits[visit].append(median(values))
    return list(visits.values())


def faults_per_call(samples: Sequence[Sample]) -> float | None:
    counts = [sample.faults[0] / sample.calls for sample in samples if sample.faults]
    return median(counts) if counts else None


def per_call(sample: Sample) -> float:
    return sample.seconds / sample.calls


def alone(samples: Sequence[Sample]) -> Blocks:
    return _blocks((sample, per_call(sample)) for sample in samples)


def latency(samples: Sequence[Sample]) -> Estimate | None:
    return estimate(alone(samples))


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


def paired(samples: Sequence[Sample], baseline: Sequence[Sample]) -> Blocks:
    """Time over the baseline's, in the blocks in which both ran."""
    return _blocks(_ratios(samples, baseline))


def paired_ratio(samples: Sequence[Sample], baseline: Sequence[Sample]) -> Estimate | None:
    return estimate(paired(samples, baseline))


def paired_median(samples: Sequence[Sample], baseline: Sequence[Sample]) -> float | None:
    """The same without an interval, from however few blocks."""
    medians = list(itertools.chain(*paired(samples, baseline)))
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

    order = sorted(range(len(samples)), key=relative_time)
    # Two close lines may share many blocks that the anchor lacks, and those can show the second to be the faster.
    for position in order[1:]:
        if (
            order[0] != anchor != position
            and (direct := paired_ratio(samples[position], samples[order[0]]))
            and direct.high < 1
        ):
            order = [position, *(other for other in order if other != position)]
    return order
