"""Medians, paired ratios and verdicts.

The unit of evidence is the block: rounds within one block share their buffers, so they are not
independent. Intervals come from the order of the blocks' medians and assume no distribution.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple

from ..model.records import Sample

Verdict = Literal["faster", "slower", "tie", "unresolved"]
# The fewest values whose range is a 95% interval for their median.
MIN_BLOCKS = 6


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


def _over_blocks(values: Iterable[tuple[int, float]], confidence: float) -> Estimate | None:
    blocks = defaultdict(list)
    for block, value in values:
        blocks[block].append(math.log(value))  # In logs, so that swapping a pair inverts its ratio exactly.
    medians = sorted(map(median, blocks.values()))
    cut = trimmed(len(medians), confidence)
    return None if cut is None else Estimate(*map(math.exp, (median(medians), medians[cut], medians[-1 - cut])))


def per_call(sample: Sample) -> float:
    return sample.seconds / sample.calls


def latency(samples: Sequence[Sample], confidence: float = 0.95) -> Estimate | None:
    """None when there are too few blocks for this confidence."""
    return _over_blocks(((sample.block, per_call(sample)) for sample in samples), confidence)


def paired_ratio(samples: Sequence[Sample], baseline: Sequence[Sample], confidence: float = 0.95) -> Estimate | None:
    """Time over the baseline's, from the rounds in which both ran."""
    theirs = {(sample.block, sample.round): per_call(sample) for sample in baseline}
    pairs = ((s.block, per_call(s) / theirs[s.block, s.round]) for s in samples if (s.block, s.round) in theirs)
    return _over_blocks(pairs, confidence)


def verdict(ratio: Estimate | None, margin: float) -> Verdict:
    """A difference counts only when its whole interval clears the margin."""
    if ratio is None:
        return "unresolved"
    if ratio.low > 1 + margin:
        return "slower"
    if ratio.high < 1 / (1 + margin):
        return "faster"
    return "tie" if ratio.low >= 1 / (1 + margin) and ratio.high <= 1 + margin else "unresolved"
