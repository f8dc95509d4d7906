"""The strip along the top of a chart that shows who leads where, and the marks where the lead changes."""

import itertools
import math
from typing import Any

from ..analysis.crossovers import crossovers
from ..analysis.result import Result
from ..analysis.standing import Standing, standings
from . import plotting, text
from .winners import INK, NO_WINNER, line_colour, tinted

_PLOT_TOP, _STRIP_BOTTOM = 0.895, 0.915
# About as many as fit across the narrowest plot that is drawn.
_CHARACTERS_ACROSS = 84


def _look(result: Result, lead: Standing) -> tuple[tuple[str, ...], str]:
    """Its names, from the longest to the shortest, and its colour."""
    if lead.kind in ("win", "alone"):
        has_rivals = len(result.ranked(lead.case)) > 1
        only = "" if lead.kind == "win" else "the only exact line: " if has_rivals else "only "
        names = (f"{only}{result.label(lead.leader)}", f"{only}{lead.leader.variant}")
        return names, tinted(line_colour(result, lead.leader), 1)
    return ("tie", "=") if lead.kind == "tie" else ("no clear winner", "unresolved", "?"), NO_WINNER[lead.kind]


def add_strip(result: Result, layout: dict[str, Any]) -> None:
    """For a chart of one panel, in which lines race."""
    if len(result.grid.axes) != 1 or len(result.lines) < 2:
        return
    (values,), axis = result.grid.axes.values(), layout["xaxis"]
    is_log, (start, end) = axis["type"] == "log", axis["range"]
    numbers: list[Any] = list(range(len(values))) if axis["type"] == "category" else values
    places = [math.log10(each) if is_log else each for each in numbers]
    edges = [start, *((one + other) / 2 for one, other in itertools.pairwise(places)), end]
    looks = {lead.case: _look(result, lead) for lead in standings(result)}
    for look, group in itertools.groupby(range(len(values)), looks.get):
        if look:
            (names, colour), cases = look, list(group)
            ends = edges[cases[0]], edges[cases[-1] + 1]
            room = _CHARACTERS_ACROSS * (ends[1] - ends[0]) / (end - start)
            words = next((name for name in names if len(name) <= room), "")
            x0, x1 = (10**each if is_log else each for each in ends)
            place = {"xref": "x", "yref": "paper", "x0": x0, "x1": x1, "y0": _STRIP_BOTTOM, "y1": 1}
            label = {"text": text.plotly(words), "font": {"color": INK}}
            layout["shapes"].append(
                {"type": "rect", "fillcolor": colour, "line": {"width": 0}, "label": label, **place}
            )
    for each in crossovers(result):
        place = {"xref": "x", "yref": "y domain", "x0": numbers[each.low], "x1": numbers[each.high], "y0": 0, "y1": 1}
        label = {"text": "crossover", "textposition": "bottom center", "font": {"color": plotting.GUIDE}}
        look_of_band = {
            "fillcolor": "rgba(128,128,128,0.1)",
            "line": {"width": 1, "dash": "dot", "color": plotting.GUIDE},
        }
        layout["shapes"].append(
            {"type": "rect", "layer": "below", "name": "crossover", "label": label, **look_of_band, **place}
        )
    layout["yaxis"]["domain"] = [0, _PLOT_TOP]
