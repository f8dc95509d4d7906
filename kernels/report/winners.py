"""The map of who wins where: a cell for each case of a grid."""

import itertools
from typing import Any

from ..analysis.result import Result
from ..analysis.standing import Standing, standing
from ..model import units
from ..model.cases import CASE
from ..request import Line
from . import plotting, text
from .naming import axis_title
from .plotting import Chart, Trace

# What a cell without a winner is called, and its colour. Light in both themes, so that its dark text shows.
NO_WINNER = {"tie": "#b9bec8", "unresolved": "#e4e7ec", "not timed": "#f6e3e1"}
_EMPTY_CELL = {"z": None, "text": "", "hovertext": ""}
_ROOMY_ROWS, _ROOMY_COLUMNS = 8, 8
_MOST_TICKS = 25
INK = "#10141c"


def tinted(colour: str, steps: int) -> str:
    """Lines of one variant share a colour, so its further backends get paler ones."""
    channels = (int(colour[start : start + 2], 16) for start in (1, 3, 5))
    return "#" + "".join(f"{round(255 - (255 - channel) * 0.55**steps):02x}" for channel in channels)


def line_colour(result: Result, line: Line) -> str:
    siblings = [other for other in result.lines if other.variant == line.variant]
    return tinted(plotting.colour(result, line), siblings.index(line))


def _short(name: str) -> str:
    return text.plotly(name if len(name) <= 28 else f"{name[:27]}…")


def _words(result: Result, lead: Standing | None, roomy: bool) -> str:
    if lead is None:
        return "not timed" if roomy else "none"
    if lead.kind == "unresolved" and not roomy:
        return "?"
    verdict = units.factor(min(lead.beaten.values())) if lead.kind == "win" else lead.kind
    if not roomy:
        return verdict
    names = list(dict.fromkeys(line.variant for line in lead.front))
    who = units.joined(names) if len(names) == len(lead.front) < 3 else f"{len(lead.front)} lines"
    return f"<b>{verdict}</b><br>{_short(who)}"


def _hover(result: Result, case: int) -> str:
    timed = [f"{result.label(point.line)}: {units.duration(point.timing.value)}" for point in result.ranked(case)]
    others = [f"{result.label(p.line)}: {p.outcome.replace('_', ' ')}" for p in result.at(case) if not p.latency]
    return "<br>".join(map(text.plotly, [result.grid.name(case), *timed, *others]))


def _axis(title: str, labels: list[str], downward: bool = False) -> dict[str, Any]:
    """It spans the whole grid from the start, so that cells appear in their places."""
    ticks = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    ends = [-0.5, len(labels) - 0.5]
    return {
        "title": {"text": text.plotly(title), "standoff": 8},
        "tickvals": list(ticks),
        "ticktext": [text.plotly(labels[tick]) for tick in ticks],
        "range": ends[::-1] if downward else ends,
        "showgrid": False,
        "ticks": "",
        "ticklabelstandoff": 4,
    }


def winners_map(result: Result) -> Chart:
    """The first axis runs across. Named cases, and every further axis, run down the side."""
    grid = result.grid
    across = next(axis for axis in grid.axes if axis != CASE or not grid.by_name)
    down = [axis for axis in grid.axes if axis != across]
    columns = {value: position for position, value in enumerate(grid.axes[across])}
    rows = {key: position for position, key in enumerate(itertools.product(*(grid.axes[axis] for axis in down)))}
    roomy = len(rows) <= _ROOMY_ROWS and len(columns) <= _ROOMY_COLUMNS

    def layer(name: str, colour: str) -> Trace:
        cells = {part: [[empty] * len(columns) for _ in rows] for part, empty in _EMPTY_CELL.items()}
        look = {"colorscale": [[0, colour], [1, colour]], "showscale": False, "xgap": 3, "ygap": 3}
        words = {"texttemplate": "%{text}", "textfont": {"color": INK}, "hoverinfo": "text", "hoverongaps": False}
        return {"type": "heatmap", "name": text.plotly(name), "showlegend": True, **look, **words, **cells}

    layers: dict[Line | str, Trace] = {}
    for case in result.measured_cases:
        lead = standing(result, case)
        if lead and lead.kind in ("win", "alone"):
            key: Line | str = lead.front[0]
            name, colour = result.label(lead.front[0]), line_colour(result, lead.front[0])
        else:
            key = name = lead.kind if lead else "not timed"
            colour = NO_WINNER[name]
        if key not in layers:
            layers[key] = layer(name, colour)
        row, column = rows[tuple(result.cases[case][axis] for axis in down)], columns[result.cases[case][across]]
        for part, cell in (("z", 1), ("text", _words(result, lead, roomy)), ("hovertext", _hover(result, case))):
            layers[key][part][row][column] = cell

    by_name = grid.by_name
    named = [axis for axis in down if axis != CASE or not by_name]
    layout: dict[str, Any] = {
        "xaxis": _axis(axis_title(result, across), list(map(units.axis_value, columns))),
        "yaxis": _axis(
            axis_title(result, named[0]) if len(named) == 1 else " · ".join(named),
            [" · ".join(map(units.axis_value, key)) for key in rows],
            downward=by_name or not all(map(plotting.is_curve, (grid.axes[axis] for axis in down))),
        ),
    }
    if len(rows) > 6:
        layout["height"] = min(900, 140 + len(rows) * (40 if roomy else 26))
    exact = " exact line" if result.approximate_lines else ""
    title = f"{result.title} · the fastest{exact} at each case, and its lead over the runner-up"
    traces = [layers[key] for key in [*result.lines, *NO_WINNER] if key in layers]
    return plotting.chart(title, [result.what_ran(), result.how_it_ran()], traces, **layout)
