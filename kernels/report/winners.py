"""The map of who wins where: a cell for each case of a grid."""

import itertools
from typing import Any, NamedTuple

from ..analysis.result import Result
from ..analysis.standing import TOO_CLOSE, Standing, standing
from ..common import units
from ..common.cases import CASE
from ..schema.request import Line
from . import plotting, text
from .naming import axis_title, captions, chart_title, question
from .plotting import Chart, Trace


class NoWinner(NamedTuple):
    words: str
    colour: str
    """Light in both themes, so that its dark text shows."""


NO_WINNER = {
    "tie": NoWinner("tie", "#b9bec8"),
    "unresolved": NoWinner(TOO_CLOSE, "#e4e7ec"),
    "not timed": NoWinner("not timed", "#f6e3e1"),
}
_EMPTY_CELL = {"z": None, "text": "", "hovertext": ""}
_ROOMY_ROWS, _ROOMY_COLUMNS = 8, 7
# About as many as fit across the narrowest map that is drawn.
_CHARACTERS_ACROSS = 84
_MOST_TICKS = 16
INK = "#10141c"


def leader_look(result: Result, line: Line) -> tuple[str, str]:
    """Its marker as a character, and its colour, made pale enough for dark text."""
    slot = plotting.slots(result)[line]
    channels = (int(plotting.colour(slot)[start : start + 2], 16) for start in (1, 3, 5))
    return plotting.glyph(slot), "#" + "".join(f"{round(255 - (255 - channel) * 0.55):02x}" for channel in channels)


def _words(result: Result, lead: Standing | None, room: int, roomy: bool) -> str:
    """A winner's cell has its marker, so that the legend names it in grey too."""
    if lead is None or lead.kind in NO_WINNER:
        state = NO_WINNER[lead.kind if lead else "not timed"].words
        return plotting.wrapped(state, room) if roomy or len(state) <= room else ""
    glyph, name = leader_look(result, lead.leader)[0], result.short_label(lead.leader)
    by = units.factor(min(lead.beaten.values())) if lead.kind == "win" else "alone"
    if not roomy:
        return f"{glyph} {by}" if len(by) + 2 <= room else glyph
    return f"<b>{glyph} {by}</b>" + (f"<br>{text.plotly(name)}" if len(name) <= room else "")


def _hover(result: Result, case: int) -> str:
    timed = [f"{result.label(point.line)}: {units.duration(point.timing.value)}" for point in result.ranked(case)]
    others = [f"{result.label(p.line)}: {p.outcome_in_words}" for p in result.at(case) if not p.latency]
    return "<br>".join(map(text.plotly, [result.grid.name(case), *timed, *others]))


def cell_axis(title: str, labels: list[str], downward: bool = False) -> dict[str, Any]:
    """It spans the whole grid from the start, so that cells appear in their places."""
    ticks = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    ends = [-0.5, len(labels) - 0.5]
    return {
        "title": {"text": text.plotly(title), "standoff": 8},
        "tickvals": list(ticks),
        "ticktext": [plotting.wrapped(labels[tick], 24) for tick in ticks],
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
        words = {
            "texttemplate": "%{text}",
            "textfont": {"color": INK, "size": 11},
            "hoverinfo": "text",
            "hoverongaps": False,
        }
        return {"type": "heatmap", "name": plotting.wrapped(name), "showlegend": True, **look, **words, **cells}

    layers: dict[Line | str, Trace] = {}
    for case in result.measured_cases:
        lead = standing(result, case)
        if lead and lead.kind in ("win", "alone"):
            key: Line | str = lead.front[0]
            glyph, colour = leader_look(result, lead.front[0])
            name = f"{glyph} {result.label(lead.front[0])}"
        else:
            key = kind = lead.kind if lead else "not timed"
            name, colour = NO_WINNER[kind]
        if key not in layers:
            layers[key] = layer(name, colour)
        row, column = rows[tuple(result.cases[case][axis] for axis in down)], columns[result.cases[case][across]]
        words = _words(result, lead, max(1, _CHARACTERS_ACROSS // len(columns)), roomy)
        for part, cell in (("z", 1), ("text", words), ("hovertext", _hover(result, case))):
            layers[key][part][row][column] = cell

    by_name = grid.by_name
    named = [axis for axis in down if axis != CASE or not by_name]
    layout: dict[str, Any] = {
        "xaxis": cell_axis(axis_title(result, across), list(map(units.axis_value, columns))),
        "yaxis": cell_axis(
            axis_title(result, named[0]) if len(named) == 1 else " · ".join(named),
            [" · ".join(map(units.axis_value, key)) for key in rows],
            downward=by_name or not all(map(plotting.is_curve, (grid.axes[axis] for axis in down))),
        ),
    }
    layout["height"] = min(900, 170 + len(rows) * (44 if roomy else 26))
    layout["legend"] = {"itemclick": False, "itemdoubleclick": False}
    exact = " exact variant" if result.approximate_lines else ""
    title = chart_title(result, f"the fastest{exact} at each {result.case_noun}, and its lead over the next")
    traces = [layers[key] for key in [*result.lines, *NO_WINNER] if key in layers]
    return plotting.chart(title, captions(result), traces, question=question(result), **layout)
