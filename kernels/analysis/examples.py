"""A model's samples, example by example."""

from collections.abc import Sequence
from statistics import fmean, median

from ..schema.records import Measured, Sample
from . import stats


def on_one_scale(points: list[Measured]) -> list[Measured]:
    """Of one case. Heats time only the first few examples, so their times are scaled to the mean of all.

    Every line gets the same factor, so no ratio changes.
    """
    most = max(map(count, points))
    if most == 1:
        return points
    whole = next(found for point in points if (found := [s.each for s in point.samples if len(s.each) == most]))
    lengths = {len(sample.each) for point in points for sample in point.samples}
    factors = {length: median(fmean(each) / fmean(each[: length or 1]) for each in whole) for length in lengths}

    def scaled(sample: Sample) -> Sample:
        return sample._replace(seconds=sample.seconds * factors[len(sample.each)])

    return [point.model_copy(update={"samples": list(map(scaled, point.samples))}) for point in points]


def count(point: Measured) -> int:
    """The most examples that it was timed on."""
    return max((len(sample.each) for sample in point.samples), default=0) or 1


def _on(samples: Sequence[Sample], position: int, total: int) -> list[Sample]:
    whole = (sample for sample in samples if len(sample.each) == total)
    return [sample._replace(seconds=sample.each[position] * total) for sample in whole]


def ratios(point: Measured, baseline: Measured) -> list[stats.Estimate]:
    """Its time over the baseline's on each example that it was timed on, in the order of their record."""
    total = count(point)
    pairs = ([_on(each.samples, position, total) for each in (point, baseline)] for position in range(total))
    found = [stats.paired_ratio(*pair) for pair in pairs]
    return list(filter(None, found if all(found) else [stats.paired_ratio(point.samples, baseline.samples)]))
