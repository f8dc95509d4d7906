"""Lines against one swept axis, with a small panel for each combination of the others."""

import itertools
import math
from typing import Any, NamedTuple

from ..analysis.stats import Estimate
from ..common import units
from ..common.cases import CASE, Grid
from ..common.units import Params
from . import plotting
from .plotting import Scale, Trace

MOST_PANELS = 12
_MOST_COLUMNS = 3
# Of the height of the axis: about the width of a line.
_COINCIDES = 0.01
_ROW_PIXELS = 190
_LONGEST_PANEL_TITLE = 24
_GAP_ACROSS, _GAP_DOWN_PIXELS = 0.03, 70


class Mark(NamedTuple):
    params: Params
    value: Estimate
    hover: str


class Plotted(NamedTuple):
    name: str
    look: Trace
    marks: list[Mark]


class Drawn(NamedTuple):
    traces: list[Trace]
    layout: dict[str, Any]
    remark: str
    """Says so when there are more panels than fit."""
    coinciding: list[str]
    """Names the lines that hide each other."""


def usual_axis(grid: Grid) -> str:
    return CASE if grid.by_name else next(iter(grid.axes), "")


def _page(grid: Grid, others: list[str], focus: Params | None) -> tuple[list[tuple], str]:
    """The panels to draw: those around the case in focus."""
    panels = list(itertools.product(*(grid.axes[axis] for axis in others)))
    if len(panels) <= MOST_PANELS:
        return panels, ""
    position = panels.index(tuple(focus[axis] for axis in others)) if focus else 0
    start = position - position % MOST_PANELS
    shown = panels[start : start + MOST_PANELS]
    return shown, f"panels {start + 1} to {start + len(shown)} of {len(panels)}"


def _places(count: int) -> tuple[list[tuple[list[float], list[float]]], int, int]:
    """Each panel's share of the width and of the height, and the numbers of columns and rows."""
    rows = math.ceil(count / _MOST_COLUMNS)
    columns, down = math.ceil(count / rows), _GAP_DOWN_PIXELS / (rows * _ROW_PIXELS)
    width, height = (1 + _GAP_ACROSS) / columns, (1 + down) / rows
    places = []
    for row, column in (divmod(number, columns) for number in range(count)):
        across = [column * width, min(1, (column + 1) * width - _GAP_ACROSS)]
        places.append((across, [max(0, 1 - (row + 1) * height + down), 1 - row * height]))
    return places, columns, rows


def _heading(words: str, panel: str) -> dict[str, Any]:
    place = {"xref": f"x{panel} domain", "yref": f"y{panel} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
    return {"text": f"<b>{plotting.wrapped(words, 26)}</b>", "showarrow": False, **place}


def _coinciding(lines: list[Plotted], decades: float) -> list[list[Plotted]]:
    def hides(one: Plotted, other: Plotted) -> bool:
        return len(one.marks) == len(other.marks) and all(
            mine.params == theirs.params
            and abs(math.log10(mine.value.value / theirs.value.value)) < _COINCIDES * decades
            for mine, theirs in zip(one.marks, other.marks, strict=True)
        )

    groups: list[list[Plotted]] = []
    for line in lines:
        if group := next((group for group in groups if hides(group[0], line)), None):
            group.append(line)
        else:
            groups.append([line])
    return [group for group in groups if len(group) > 1]


def _nested(look: Trace, depth: int) -> Trace:
    """Hollow and larger, so that the markers under it show."""
    hollow = {"symbol": f"{look['marker']['symbol']}-open", "size": min(24, 10 + 4 * depth)}
    return look | {"marker": look["marker"] | hollow} if depth else look


def draw(
    grid: Grid,
    along: str,
    title: str,
    lines: list[Plotted],
    scale: Scale,
    focus: Params | None = None,
    guide: float | None = None,
    zero: float | None = None,
) -> Drawn:
    """`title` is that of the axis `along`. A level line is drawn at `guide`, and zeros have been put at `zero`."""
    values, others = grid.axes.get(along, [""]), [axis for axis in grid.axes if axis != along]
    panels, remark = _page(grid, others, focus)
    places, columns, rows = _places(len(panels))
    numbers = {panel: str(number) if number > 1 else "" for number, panel in enumerate(panels, 1)}

    def panel_of(mark: Mark) -> tuple:
        return tuple(mark.params[axis] for axis in others)

    lines = [line._replace(marks=own) for line in lines if (own := [m for m in line.marks if panel_of(m) in numbers])]
    shown = [end for line in lines for mark in line.marks for end in mark.value] + ([guide] if guide else [])
    y_axis, is_curve = plotting.log_axis(scale, shown, zero, 4 if rows > 1 else 7), plotting.is_curve(values)
    groups = _coinciding(lines, y_axis["range"][1] - y_axis["range"][0]) if is_curve else []
    depths = {line.name: depth for group in groups for depth, line in enumerate(group)}
    # The legend lists curves as their right ends lie, from the top.
    order = sorted(lines, key=lambda line: -line.marks[-1].value.value) if is_curve and not others else lines
    traces = []
    for line in lines:
        look = _nested(line.look, depths.get(line.name, 0))
        look = look | {"offsetgroup": look["legendgroup"], "legendrank": order.index(line)}
        for position, panel in enumerate(dict.fromkeys(map(panel_of, line.marks))):
            own = [mark for mark in line.marks if panel_of(mark) == panel]
            xs, ys, hover = [m.params.get(along, "") for m in own], [m.value for m in own], [m.hover for m in own]
            on_axes = {"xaxis": f"x{numbers[panel]}", "yaxis": f"y{numbers[panel]}"}
            drawn = plotting.series(look | {"showlegend": position == 0}, xs, ys, hover, is_curve)
            traces += [each | on_axes for each in drawn]

    if along == CASE and grid.by_name:
        title = ""
    elif columns > 1 and len(title) > _LONGEST_PANEL_TITLE:
        title = along
    x_axis = plotting.size_axis(title, values, max(3, 9 // columns))
    if rows > 1:
        y_axis["title"]["text"] = scale.title.partition(" (")[0]
    layout: dict[str, Any] = {"annotations": [], "shapes": []}
    for position, (panel, (across, down)) in enumerate(zip(panels, places, strict=True)):
        number = numbers[panel]
        x, y = x_axis | {"domain": across, "anchor": f"y{number}"}, y_axis | {"domain": down, "anchor": f"x{number}"}
        if position:  # One zoom for all, and so one scale to compare them by.
            x, y = x | {"matches": "x"}, y | {"matches": "y"}
        if position % columns:
            y |= {"title": {}, "showticklabels": False}
        if position + columns < len(panels):
            x["title"] = {}
        layout |= {f"xaxis{number}": x, f"yaxis{number}": y}
        if others:
            layout["annotations"].append(_heading(", ".join(map(grid.setting, others, panel)), number))
        if guide:
            layout["shapes"].append(plotting.guide(guide, number))
    if rows > 1:
        layout["height"] = 150 + rows * _ROW_PIXELS
    sets = "; ".join(units.joined([line.name for line in group]) for group in groups)
    told = [f"These lie on top of each other: {sets}."] if sets else []
    return Drawn(traces, layout, remark, told)
