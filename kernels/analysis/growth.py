"""How each line's peak memory grows along a numeric axis, where that differs between the lines."""

import math

from ..common import units
from .point import Point
from .result import Result

_POWERS = {0: "does not grow with {}", 1: "grows in step with {}", 2: "grows with the square of {}"}
# Fixed buffers bend a curve, so a slope may be this far from a whole power.
_SLACK = 0.3
_LEAST_BYTES = 2**20


def _power(result: Result, points: list[Point], axis: str) -> int | None:
    """From the two largest sizes, if the one before them does not contradict it."""
    if len(points) < 3 or not all(point.measured.peak_bytes for point in points[-3:]):
        return None
    sizes = [float(result.cases[point.case][axis]) for point in points[-3:]]  # type: ignore[arg-type]
    peaks = [point.measured.peak_bytes or 0 for point in points[-3:]]
    if sizes[0] <= 0 or sizes[2] < 1.5 * sizes[1]:
        return None
    last, wider = (math.log(peaks[2] / peaks[start]) / math.log(sizes[2] / sizes[start]) for start in (1, 0))
    power = round(last)
    return power if power in _POWERS and abs(last - power) <= _SLACK and round(wider) == power else None


def memory_growth(result: Result) -> str:
    axis = result.grid.numeric_axis
    if not axis or max((point.measured.peak_bytes or 0 for point in result.timed), default=0) < _LEAST_BYTES:
        return ""
    names: dict[int, list[str]] = {}
    for line in result.lines:
        if (power := _power(result, [point for point in result.timed if point.line == line], axis)) is not None:
            names.setdefault(power, []).append(result.name(line))
    if len(names) < 2 or 2 not in names:
        return ""
    parts = [f"{_POWERS[power].format(axis)} for {units.joined(names[power])}" for power in sorted(names)]
    return f"At the largest sizes, peak memory {', and '.join(parts)}."
