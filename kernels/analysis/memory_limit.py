"""What a run's memory limit rules out, in sentences."""

from collections.abc import Callable

from ..common import units
from ..schema.request import Line
from . import places
from .point import Point
from .result import Result


def limit(result: Result) -> str:
    return units.memory(result.request.max_memory or 0)


def remark(point: Point) -> str:
    """For a table or a chart. Empty if it fits."""
    return "" if point.fits else "memory unknown" if point.measured.peak_bytes is None else "over the memory limit"


def nothing_fits(result: Result, name: Callable[[Line], str]) -> str:
    """With the least at the last such case. Empty if something fits at every case."""
    cases = [
        case for case in result.measured_cases if result.ranked(case) and not any(p.fits for p in result.ranked(case))
    ]
    if not cases:
        return ""
    place = places.counted(result, cases)
    known = [point for point in result.ranked(cases[-1]) if point.measured.peak_bytes is not None]
    if not known:
        return (
            f"Nothing is known to fit in {limit(result)} {place}".strip() + ", since no peak memory could be measured."
        )
    least = min(known, key=lambda point: (point.is_approximate, point.measured.peak_bytes))
    values = least.measured.configuration
    who = name(least.line) + (f" with {units.settings(values)}" if least.tuned and values else "")
    there = f" at {result.grid.name(least.case)}" if result.cases[1:] else ""
    peak = units.memory(least.measured.peak_bytes or 0)
    return f"Nothing fits in {limit(result)} {place}".strip() + f". The least{there} is {who}, at {peak}."
