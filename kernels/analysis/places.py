"""A set of a run's cases, in words."""

import itertools
import math

from ..model import units
from ..model.cases import CASE, is_ordered
from ..model.units import Value
from .result import Result


def _spans(result: Result, axis: str, chosen: set[Value]) -> str:
    values, spans = result.grid.axes[axis], []
    if axis == CASE and result.grid.by_name:
        return units.joined([result.grid.setting(axis, value) for value in values if value in chosen])
    for is_chosen, group in itertools.groupby(values, chosen.__contains__):
        if is_chosen:
            shown = list(map(units.axis_value, group))
            spans += [f"{shown[0]} to {shown[-1]}"] if len(shown) > 2 and is_ordered(values) else shown
    return f"{axis} = {units.joined(spans)}"


def where(result: Result, cases: list[int]) -> str:
    """These cases in words: by their values if they form a block of the grid, and else by their number."""
    axes = result.grid.axes
    chosen = {axis: {result.cases[case][axis] for case in cases} for axis in axes}
    if len(axes) < 2:
        return "".join(f"at {_spans(result, axis, values)}" for axis, values in chosen.items())
    if len(cases) == len(result.cases):
        return f"in all {len(cases)} cases"
    if math.prod(map(len, chosen.values())) != len(cases):
        return f"in {len(cases)} of {len(result.cases)} cases"
    partly = [_spans(result, axis, values) for axis, values in chosen.items() if len(values) < len(axes[axis])]
    return f"at {' with '.join(partly)}"


def stretch(result: Result, cases: list[int]) -> str:
    """As `where`, but shorter for all of the cases, or for those at one end of a numeric axis."""
    count, axis = len(result.cases), result.grid.numeric_axis
    if len(cases) == count:
        if count == 1 or not axis:
            return "" if count == 1 else f"in all {count} cases"
        return f"at every value of {axis}" if axis.endswith("s") else f"at every {axis}"
    if axis and len(cases) > 1 and cases == list(range(cases[0], cases[-1] + 1)):
        if cases[-1] == count - 1:
            return f"from {result.grid.name(cases[0])} up"
        if cases[0] == 0:
            return f"up to {result.grid.name(cases[-1])}"
    return where(result, cases)


def counted(result: Result, cases: list[int]) -> str:
    return "" if len(result.cases) == 1 else f"in {len(cases)} of {len(result.cases)} cases"
