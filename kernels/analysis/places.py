"""A set of a run's cases, in words."""

import itertools
import math
import re

from ..common import units
from ..common.axes import Size
from ..common.cases import CASE, is_ordered
from ..common.units import Value
from .result import Result


def _with_unit(result: Result, name: str, values: str) -> str:
    """Such as 4,096 elements, batch size 8 or n = 64."""
    label = axis.label if isinstance(axis := result.axes.get(name), Size) else ""
    if re.fullmatch("[a-z]+s", label) and values != "1":
        return f"{values} {label}"
    return f"{label} {values}" if label.endswith(" size") else f"{name} = {values}"


def _spans(result: Result, axis: str, chosen: set[Value]) -> str:
    values, spans = result.grid.axes[axis], []
    if axis == CASE and result.grid.by_name:
        return units.joined([result.grid.setting(axis, value) for value in values if value in chosen])
    for is_chosen, group in itertools.groupby(values, chosen.__contains__):
        if is_chosen:
            shown = list(map(units.axis_value, group))
            spans += [f"{shown[0]} to {shown[-1]}"] if len(shown) > 2 and is_ordered(values) else shown
    return _with_unit(result, axis, units.joined(spans))


def where(result: Result, cases: list[int]) -> str:
    """These cases in words: by their values if they form a block of the grid, and else by their number."""
    axes = result.grid.axes
    chosen = {axis: {result.cases[case][axis] for case in cases} for axis in axes}
    if len(axes) < 2:
        return "".join(f"at {_spans(result, axis, values)}" for axis, values in chosen.items())
    if len(cases) == len(result.cases) or math.prod(map(len, chosen.values())) != len(cases):
        return counted(result, cases)
    partly = [_spans(result, axis, values) for axis, values in chosen.items() if len(values) < len(axes[axis])]
    return f"at {' with '.join(partly)}"


def stretch(result: Result, cases: list[int]) -> str:
    """As `where`, but shorter for all of the cases, or for neighbours on a numeric axis."""
    if len(cases) == len(result.cases):
        return counted(result, cases)
    if (axis := result.grid.numeric_axis) and len(cases) > 1 and cases == list(range(cases[0], cases[-1] + 1)):
        first, last = (units.axis_value(result.cases[case][axis]) for case in (cases[0], cases[-1]))
        if cases[-1] == len(result.cases) - 1:
            return f"at {_with_unit(result, axis, first)} and above"
        if cases[0] == 0:
            return f"at {_with_unit(result, axis, last)} and below"
        return f"from {_with_unit(result, axis, f'{first} to {last}')}"
    return where(result, cases)


def counted(result: Result, cases: list[int]) -> str:
    count, noun = len(result.cases), result.case_noun
    if len(cases) == count:
        return "" if count == 1 else f"at {f'both {noun}s' if count == 2 else f'all {count} {noun}s'}"
    return f"at {len(cases)} of {count} {noun}s"
