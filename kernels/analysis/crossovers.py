"""Where the lead changes along one numeric axis, and which value would narrow that down."""

import math
from dataclasses import dataclass, replace

from ..schema.request import Line
from . import stats
from .result import Result
from .standing import lead_over, standings

NARROW = 1.5
# A round value may lie this far from the middle, as a share of the gap.
_OFF_MIDDLE = 0.1


@dataclass(frozen=True)
class Crossover:
    axis: str
    low: int
    """The last case at which `before` is surely ahead of `after`."""
    high: int
    """The first at which it has lost the lead to it."""
    before: Line
    after: Line
    tie: tuple[int, int] | None = None
    """The first and the last case around it at which the two are within the margin."""


def _beats(result: Result, case: int, line: Line, other: Line) -> bool:
    points = {point.line: point for point in result.ranked(case)}
    return line in points and other in points and bool(lead_over(result, points[line], points[other]))


def _through_the_tie(result: Result, found: Crossover) -> Crossover:
    """Two lines may tie over many sizes. Where one is surely ahead within the margin, that narrows the gap."""
    ratios = {}
    for case in range(found.low + 1, found.high):
        points = {point.line: point for point in result.ranked(case)}
        ratio = (
            found.before in points and found.after in points and result.ratio(points[found.before], points[found.after])
        )
        if ratio and stats.verdict(ratio, result.request.margin) == "tie":
            ratios[case] = ratio
    if not ratios:
        return found
    low = max((case for case, ratio in ratios.items() if ratio.high < 1), default=found.low)
    high = min((case for case, ratio in ratios.items() if ratio.low > 1), default=found.high)
    found = replace(found, tie=(min(ratios), max(ratios)))
    return replace(found, low=low, high=high) if low < high else found  # Otherwise they cross more than once.


def crossovers(result: Result) -> list[Crossover]:
    if not (axis := result.grid.numeric_axis):
        return []
    found: list[Crossover] = []
    holders: list[Line] = []  # The lines that have been in front ever since the last change.
    since, last = 0, {point.line: point.case for point in result.timed}
    for lead in standings(result):
        if still := [line for line in holders if line in lead.front]:
            holders = still
            continue
        if not any(line in lead.beaten for line in holders) and any(last[line] > lead.case for line in holders):
            continue  # The leader failed at this one size.
        # A leader that stopped running was not overtaken.
        earlier = (
            Crossover(axis, case, lead.case, line, lead.leader)
            for case in range(lead.case - 1, since - 1, -1)
            for line in (point.line for point in result.ranked(case))
            if line in holders and line in lead.beaten and _beats(result, case, line, lead.leader)
        )
        if crossover := next(earlier, None):
            found.append(_through_the_tie(result, crossover))
        holders, since = list(lead.front), lead.case
    return found


def value_between(low: float, high: float) -> float | None:
    """A round value near the middle, or None where the two are close enough."""
    if (low > 0 and high <= NARROW * low) or (high < 0 and low >= NARROW * high):
        return None
    shares = (0.5 - _OFF_MIDDLE, 0.5, 0.5 + _OFF_MIDDLE)
    least, middle, most = (low * (high / low) ** each if low > 0 else low + (high - low) * each for each in shares)
    if isinstance(low, float) or isinstance(high, float):
        value = float(f"{middle:.2g}")
    else:  # Kernels like sizes that a power of two divides, and the sweep's own usually are.
        steps = (2**power for power in range(int(math.log2(high - low)), -1, -1))
        value = next((near for step in steps if least <= (near := round(middle / step) * step) <= most), round(middle))
    return value if low < value < high else None


def values_to_try(result: Result) -> list[float]:
    """Between the two ends lie only ties and close calls, so it is the gap beside each end that may hide more."""
    values = []
    for each in crossovers(result):
        axis: list = result.grid.axes[each.axis]
        values += [value_between(axis[case], axis[case + 1]) for case in (each.low, each.high - 1)]
    return list(dict.fromkeys(value for value in values if value is not None))


def cases_within(result: Result) -> list[int]:
    """Those between the two ends of a crossover that is still wide. Only ties and close calls lie there."""
    cases: list[int] = []
    for each in crossovers(result):
        axis: list = result.grid.axes[each.axis]
        if value_between(axis[each.low], axis[each.high]) is not None:
            cases += range(each.low + 1, each.high)
    return cases
