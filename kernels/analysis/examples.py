"""A model's samples, example by example."""

from collections.abc import Sequence
from statistics import fmean, median

from ..schema.records import Measured, Sample
from . import stats


def on_one_scale(points: list[Measured]) -> list[Measured]:
    """Of one case. Heats time only the first few examples, so their times are scaled to the mean of all.

    Every line gets the same factor, so no ratio changes.
    """
    most = max((len(sample.each) for point in points for sample in point.samples), default=0)
    if not most:
        return points
    whole = next(found for point in points if (found := [s.each for s in point.samples if len(s.each) == most]))
    counts = {len(sample.each) for point in points for sample in point.samples}
    factors = {count: median(fmean(each) / fmean(each[: count or 1]) for each in whole) for count in counts}

    def scaled(sample: Sample) -> Sample:
        return sample._replace(seconds=sample.seconds * factors[len(sample.each)])

    return [point.model_copy(update={"samples": list(map(scaled, point.samples))}) for point in points]


def _on(samples: Sequence[Sample], position: int, count: int) -> list[Sample]:
    whole = (sample for sample in samples if len(sample.each) == count)
    return [sample._replace(seconds=sample.each[position] * count) for sample in whole]


def ratios(point: Measured, baseline: Measured) -> list[stats.Estimate]:
    """Its time over the baseline's on each example that it was timed on, in the order of their record."""
    count = max((len(sample.each) for sample in point.samples), default=0)
    pairs = ([_on(each.samples, position, count) for each in (point, baseline)] for position in range(count))
    found = [stats.paired_ratio(*pair) for pair in pairs] or [stats.paired_ratio(point.samples, baseline.samples)]
    return list(filter(None, found))
