"""Speed-ups over named cases, summed up as geometric means."""

from statistics import geometric_mean
from typing import NamedTuple

from ..common.cases import CASE
from ..common.units import Params
from ..schema.request import Line
from .result import Result
from .stats import Estimate


class MeanSpeedUp(NamedTuple):
    line: Line
    within: Params
    """The values of the other swept axes. Empty for the mean over the whole run."""
    cases: int
    speed_up: Estimate
    """Its ends are the means of the cases' ends, which allows for errors that all lean one way."""


def _means(result: Result, cases: list[int], within: Params) -> list[MeanSpeedUp]:
    # A line that ran nowhere would leave no case in common.
    lines = {point.line for case in cases for point in result.ranked(case)}
    ratios = ({point.line: point.ratio for point in result.at(case) if point.ratio} for case in cases)
    shared = [each for each in ratios if each.keys() == lines]
    found = []
    for line in result.lines if shared else ():
        if line in lines and line != result.base_of(line):
            ratio = Estimate(*map(geometric_mean, zip(*(each[line] for each in shared), strict=True)))
            found.append(MeanSpeedUp(line, within, len(shared), ratio.inverse()))
    return sorted(found, key=lambda mean: -mean.speed_up.value)


def mean_speed_ups(result: Result) -> list[MeanSpeedUp]:
    """Over the baseline, in the cases that all lines ran: for the whole run, then for each value of the other axes."""
    if not result.grid.by_name or len(result.cases) < 2:
        return []
    groups: dict[tuple, list[int]] = {(): result.measured_cases}
    if others := [axis for axis in result.grid.axes if axis != CASE]:
        for case in result.measured_cases:
            groups.setdefault(tuple((axis, result.cases[case][axis]) for axis in others), []).append(case)
    return [mean for within, cases in groups.items() for mean in _means(result, cases, dict(within))]
