"""A tuned line's search, as a chart and tables."""

import itertools
from collections import defaultdict
from typing import Any

from ..analysis import memory_limit, places, tuning
from ..analysis.point import in_words
from ..analysis.result import Result
from ..analysis.tuned import Configuration, Tuned
from ..common import units
from ..common.cases import is_ordered
from ..common.units import Value
from ..schema.request import Line
from . import plotting, text
from .naming import captions, chart_title
from .plotting import Chart, Trace
from .tables import Row
from .winners import INK, cell_axis

VIEW = "Tuning"
_MOST_TIED_NAMED, _MOST_ROOMY = 4, 10
_BEST, _TIED, _OVER = "★", "●", "▲"
# Pale in both themes, so that dark text shows. Twice the best's time and more look alike.
_SHADES, _WORST_SHADE = [[0, "#7fc4f0"], [0.25, "#d5e6f0"], [1, "#f0b35a"]], 2


def views(result: Result) -> dict[str, Line]:
    found = [line for line in tuning.lines(result) if tuning.searches(result, line)]
    return {VIEW + (f": {result.short_label(line)}" if found[1:] else ""): line for line in found}


def _values_of(tuned: Tuned) -> dict[str, list[Value]]:
    """The parameters that vary, in the order written."""
    found: dict[str, list[Value]] = {}
    for name in tuned.values(0):
        values = list(dict.fromkeys(each.values[name] for each in tuned.configurations))
        found[name] = sorted(values) if is_ordered(values) else values
    return {name: values for name, values in found.items() if values[1:]} or dict([next(iter(found.items()))])


def _mark(tuned: Tuned, number: int) -> str:
    if number in tuned.over_the_limit:
        return _OVER
    return _BEST if number == tuned.chosen else _TIED if number in tuned.tied else ""


def _times(tuned: Tuned) -> dict[int, float]:
    return tuned.seconds | tuned.over_the_limit


def _memory(tuned: Tuned, number: int) -> str:
    return units.memory(tuned.peaks[number]) if number in tuned.peaks else ""


def _hover(tuned: Tuned, number: int) -> str:
    figures = ", ".join(filter(None, [units.duration(_times(tuned)[number]), _memory(tuned, number)]))
    return text.plotly(f"{units.settings(tuned.values(number))}: {figures}")


def _over_one(tuned: Tuned, name: str, values: list[Value]) -> tuple[list[Trace], dict[str, Any]]:
    times = _times(tuned)
    numbers = sorted(times, key=lambda number: values.index(tuned.values(number)[name]))
    looks = {"": ("slower", "circle-open", 9), _TIED: ("tied", "circle", 9), _BEST: ("best", "star", 16)}
    looks = {_OVER: ("over the memory limit", "triangle-up", 11)} | looks

    def dots(own: list[int]) -> Trace:
        xs = [plotting.category(tuned.values(number)[name]) for number in own]
        return {"type": "scatter", "x": xs, "y": [times[number] for number in own], "hoverinfo": "skip"}

    traces = [dots(numbers) | {"mode": "lines", "line": {"color": plotting.GUIDE, "width": 1}, "showlegend": False}]
    for mark, (label, symbol, size) in reversed(looks.items()):
        if own := [number for number in numbers if _mark(tuned, number) == mark]:
            colour = plotting.colour(int(mark == _OVER))
            marker = {"color": colour, "symbol": symbol, "size": size, "line": {"width": 2 * (not mark)}}
            hover = {"hoverinfo": "text", "hovertext": [_hover(tuned, number) for number in own]}
            traces.append(dots(own) | {"mode": "markers", "name": label, "marker": marker, **hover})
    xaxis = plotting.size_axis(name, list(map(units.axis_value, values)))
    xaxis["categoryarray"] = list(map(plotting.category, values))
    if tuned.peaks and len(values) <= 2 * _MOST_ROOMY:
        peaks = {tuned.values(number)[name]: _memory(tuned, number) for number in numbers}
        labels = [f"{plotting.category(value)}<br>{peaks.get(value, '')}" for value in values]
        xaxis |= {"tickvals": xaxis["categoryarray"], "ticktext": labels}
        xaxis["title"]["text"] += ", with its peak memory"
    yaxis = plotting.log_axis(plotting.TIME, list(times.values()))
    return traces, {"xaxis": xaxis, "yaxis": yaxis, "scattermode": "overlay"}


def _over_two(tuned: Tuned, varying: dict[str, list[Value]]) -> tuple[list[Trace], dict[str, Any]]:
    (across, columns), (down, rows) = sorted(list(varying.items())[:2], key=lambda each: -len(each[1]))
    cells: dict[str, list[list[Any]]] = {
        part: [[None] * len(columns) for _ in rows] for part in ("z", "text", "hovertext")
    }
    notes, found, times = [], tuned.configurations, _times(tuned)
    for row, column in itertools.product(range(len(rows)), range(len(columns))):
        here = [
            n
            for n, each in enumerate(found)
            if (each.values[down], each.values[across]) == (rows[row], columns[column])
        ]
        cells["text"][row][column] = cells["hovertext"][row][column] = ""
        if timed := [number for number in here if number in times]:
            number = min(timed, key=lambda each: (each != tuned.chosen, each not in tuned.seconds, times[each]))
            figures = "<br>".join(filter(None, [units.duration(times[number]), _memory(tuned, number)]))
            shade = min(tuned.behind(number), _WORST_SHADE) if number in tuned.seconds else _WORST_SHADE
            cell = shade, f"{_mark(tuned, number)} {figures * (len(columns) <= _MOST_ROOMY)}", _hover(tuned, number)
            for part, value in zip(cells, cell, strict=True):
                cells[part][row][column] = value
        elif any(found[number].reason for number in here):
            notes.append({"x": column, "y": row, "text": "✕", "showarrow": False})
    ticks = {"tickvals": [1, 1.5, 2], "ticktext": ["the best's time", "1.5× as long", "2× or longer"], "thickness": 12}
    look = {"colorscale": _SHADES, "zmin": 1, "zmax": _WORST_SHADE, "colorbar": ticks, "xgap": 3, "ygap": 3}
    words = {
        "texttemplate": "%{text}",
        "textfont": {"color": INK, "size": 11},
        "hoverinfo": "text",
        "hoverongaps": False,
    }
    return [{"type": "heatmap", **cells, **look, **words}], {
        "xaxis": cell_axis(across, list(map(units.axis_value, columns))),
        "yaxis": cell_axis(down, list(map(units.axis_value, rows))),
        "annotations": notes,
        "showlegend": False,
        "height": min(900, 200 + (38 if tuned.peaks else 30) * len(rows)),
    }


def chart(result: Result, line: Line, case: int) -> Chart:
    found = tuning.searches(result, line)
    case = case if case in found else max(found)
    tuned, varying = found[case], _values_of(found[case])
    told = [*captions(result, case), "These times are from the search, so they are rougher than those of the race."]
    if tuned.gain:
        told[-1] += f" The gain is over {units.settings(tuned.values(tuned.first or 0))}."
    if len(varying) == 1:
        traces, layout = _over_one(tuned, *next(iter(varying.items())))
        told += [f"Failed: {'; '.join(units.settings(each.values) for each in tuned.failed[:8])}." * bool(tuned.failed)]
    else:
        traces, layout = _over_two(tuned, varying)
        told += [
            f"{_BEST} is the best, {_TIED} cannot be told from it"
            + f", {_OVER} is over the memory limit" * bool(tuned.over_the_limit)
            + ", and ✕ failed" * bool(layout["annotations"])
            + "."
            + " Under each time is the peak memory."
            * bool(tuned.peaks and len(layout["xaxis"]["ticktext"]) <= _MOST_ROOMY)
        ]
        told += [f"Each cell has the best {units.joined(others)}." for others in [list(varying)[2:]] if others]
    place = f" at {result.grid.name(case)}" if result.grid.axes else ""
    return plotting.chart(
        chart_title(result, f"time of {result.label(line)} by configuration{place}"), told, traces, **layout
    )


def choices(result: Result, line: Line) -> list[Row]:
    rows = []
    for case, each in tuning.searches(result, line).items():
        tied = [units.settings(each.values(number)) for number in each.tied[:_MOST_TIED_NAMED]]
        tied += [f"and {len(each.tied) - len(tied)} more"] * (len(each.tied) > len(tied))
        is_first, count = each.first == each.chosen, len(each.configurations)
        gain = (
            "it is the first" + f" {tuning.first_that(result)}" * bool(each.first) if is_first else "none that is sure"
        )
        tried = f"{each.tried}" + f" of {count}" * (each.tried < count)
        rows.append(
            ({"At": result.grid.name(case)} if result.grid.axes else {})
            | {
                "Best configuration": units.settings(each.best or {}) + ", so far" * (not each.board.is_finished),
                "Peak memory": _memory(each, each.chosen or 0) or "unknown",
                "Gain over the first": units.factor_range(*each.gain) if each.gain else gain,
                "Tied with it": "; ".join(tied),
                "Tried": tried + f", of which {len(each.failed)} failed" * bool(each.failed),
            }
        )
    return rows


def _over_the_limit(result: Result, tuned: Tuned | None, number: int) -> Configuration:
    assert tuned
    peak, time = _memory(tuned, number) or "unknown", units.duration(tuned.over_the_limit[number])
    reason = f"It takes {time}. Its peak memory is {peak}, and the limit is {memory_limit.limit(result)}."
    return Configuration(tuned.values(number), None, reason)


def failures(result: Result, line: Line) -> list[Row]:
    """A row for each configuration, with its first reason."""
    met = defaultdict(list)
    for point in (each for each in result.points if each.line == line):
        for each in point.tuned.failed if point.tuned else ():
            met[units.settings(each.values)].append((point.case, each))
        for number in point.tuned.over_the_limit if point.tuned else ():
            each = _over_the_limit(result, point.tuned, number)
            met[units.settings(each.values)].append((point.case, each))
    rows = []
    for name, own in met.items():
        at = {"At": places.where(result, [case for case, _ in own]).partition(" ")[2]} if len(result.cases) > 1 else {}
        first = own[0][1]
        outcome = "in doubt" if first.outcome == "ok" else in_words(first.outcome) if first.outcome else "does not fit"
        rows.append({"Never chosen": name, **at, "Outcome": outcome, "Reason": first.reason or ""})
    return rows
