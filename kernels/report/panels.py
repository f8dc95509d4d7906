"""Lines against one swept axis, with a small panel for each combination of the others."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..analysis.stats import Estimate
from ..model import units
from ..model.cases import CASE, Grid
from ..model.units import Params
from . import plotting, text
from .plotting import Trace

MOST_PANELS = 12
_MOST_COLUMNS = 4
_ROW_PIXELS = 190
_LONGEST_PANEL_TITLE = 24
_GAP_ACROSS, _GAP_DOWN_PIXELS = 0.03, 62


class Mark(NamedTuple):
    params: Params
    value: Estimate
    hover: str


class Plotted(NamedTuple):
    look: Trace
    marks: list[Mark]


class Scale(NamedTuple):
    title: str
    show: Callable[[float], str] = units.three_digits
    guide: float | None = None
    binary: bool = False
    """Its ticks are at powers of two."""
    zero: float | None = None
    """Where zeros are drawn, which have no place on a log axis."""
    shows_leaders: bool = False


class Drawn(NamedTuple):
    traces: list[Trace]
    layout: dict[str, Any]
    remark: str
    """Says so when there are more panels than fit."""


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
    return {"text": f"<b>{text.plotly(words)}</b>", "showarrow": False, **place}


def draw(grid: Grid, along: str, title: str, lines: list[Plotted], scale: Scale, focus: Params | None = None) -> Drawn:
    """`title` is that of the axis `along`."""
    values, others = grid.axes.get(along, [""]), [axis for axis in grid.axes if axis != along]
    panels, remark = _page(grid, others, focus)
    places, columns, rows = _places(len(panels))
    numbers = {panel: str(number) if number > 1 else "" for number, panel in enumerate(panels, 1)}
    traces, shown = [], []
    for look, marks in lines:
        by_panel: dict[tuple, list[Mark]] = {}
        for mark in marks:
            if (panel := tuple(mark.params[axis] for axis in others)) in numbers:
                by_panel.setdefault(panel, []).append(mark)
        for position, (panel, own) in enumerate(by_panel.items()):
            xs, ys, hover = [m.params.get(along, "") for m in own], [m.value for m in own], [m.hover for m in own]
            own_look = look | {"showlegend": position == 0, "offsetgroup": look["legendgroup"]}
            on_axes = {"xaxis": f"x{numbers[panel]}", "yaxis": f"y{numbers[panel]}"}
            traces += [each | on_axes for each in plotting.series(own_look, xs, ys, hover, plotting.is_curve(values))]
            shown += [end for y in ys for end in y]

    if along == CASE and grid.by_name:
        title = ""
    elif columns > 1 and len(title) > _LONGEST_PANEL_TITLE:
        title = along
    x_axis = plotting.size_axis(title, values, max(4, 11 // columns))
    shown += [] if scale.guide is None else [scale.guide]
    y_axis = plotting.log_axis(scale.title, shown, scale.show, sparse=rows > 1, zero=scale.zero, binary=scale.binary)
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
        if scale.guide is not None:
            layout["shapes"].append(plotting.guide(scale.guide, number))
    if rows > 1:
        layout["height"] = 130 + rows * _ROW_PIXELS
    return Drawn(traces, layout, remark)
