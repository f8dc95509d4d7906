"""What every chart shares. A chart is a plotly figure as a plain dict, which costs a page next to nothing to draw."""

import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..analysis.result import Result
from ..analysis.stats import Estimate
from ..common import units
from ..common.axes import is_number
from ..common.units import Value
from ..schema.request import Line
from . import text
from .frame import summary_cell

Chart = dict[str, Any]
Trace = dict[str, Any]

# From the colour-blind-safe sets of Okabe and Ito and of Paul Tol: the mid tones, which show on light and dark.
COLOURS = ("#2b83c6", "#e69f00", "#009e73", "#cc79a7", "#8f6bd1", "#d55e00", "#56b4e9", "#999933", "#44aa99", "#a6761d")
GUIDE = "#8a8f98"
# Each marker with the character that stands for it in a text. The three lists' lengths share no factor.
_MARKERS = {
    "circle": "●",
    "square": "■",
    "triangle-up": "▲",
    "diamond": "◆",
    "triangle-down": "▼",
    "star": "★",
    "cross": "✚",
    "triangle-left": "◀",
    "triangle-right": "▶",
    "x": "✖",
    "hourglass": "⧗",
}
_DASHES = ("solid", "8px,4px", "2px,3px", "10px,3px,2px,3px", "15px,5px", "4px,7px", "8px,2px,2px,2px,2px,2px")
_STEPS = {
    10: ((1, 1.2, 1.4, 1.7, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)),
    2: ((1, 1.25, 1.5, 1.75), (1, 1.5), (1,)),
}
_MOST_TICKS = 9
_NAME_WIDTH = 34


class Scale(NamedTuple):
    """How an axis of measured values reads. Every one is logarithmic."""

    title: str
    show: Callable[[float], str] = units.three_digits
    base: int = 10
    """Its ticks are round in this base."""
    least_span: float = 1.6
    """So that what a table rounds away does not look like a gap."""


TIME = Scale("time per call (lower is faster)", units.duration)


def slots(result: Result) -> dict[Line, int]:
    """Each line's look, by number. A variant keeps its own from run to run where it can."""
    palette, found = result.header.palette[: len(COLOURS)], dict[Line, int]()
    for line in result.lines:
        if line.variant in palette and palette.index(line.variant) not in found.values():
            found[line] = palette.index(line.variant)
    free = (slot for slot in itertools.count() if slot not in found.values())
    return {line: found[line] if line in found else next(free) for line in result.lines}


def colour(slot: int) -> str:
    return COLOURS[slot % len(COLOURS)]


def glyph(slot: int) -> str:
    return list(_MARKERS.values())[slot % len(_MARKERS)]


def wrapped(name: str, width: int = _NAME_WIDTH) -> str:
    return "<br>".join(map(text.plotly, textwrap.wrap(name, width)))


def look(slot: int, name: str, summary: str = "") -> Trace:
    """Lines differ in marker and dash as well as in colour, so that they can be told apart in grey."""
    symbol = list(_MARKERS)[slot % len(_MARKERS)]
    return {
        "name": wrapped(name),
        "meta": text.plotly(summary.replace("`", "")),
        "legendgroup": str(slot),
        "line": {"color": colour(slot), "dash": _DASHES[slot % len(_DASHES)], "width": 2},
        "marker": {
            "color": colour(slot),
            "symbol": symbol,
            "size": 11 if symbol.startswith(("triangle", "star")) else 9,
        },
    }


def looks(result: Result) -> dict[Line, Trace]:
    told = {point.line: summary_cell(result, point) for point in {each.line: each for each in result.timed}.values()}
    return {line: look(slot, result.label(line), told.get(line, "")) for line, slot in slots(result).items()}


def times(factor: float) -> str:
    return f"{units.three_digits(factor)}×"


def is_curve(values: Sequence[Value]) -> bool:
    """Names, and a single size, are shown as dots side by side."""
    return len(values) > 1 and all(is_number(value) and abs(value) < 1e300 for value in values)  # type: ignore[arg-type]


def category(value: Value) -> str:
    return wrapped(units.axis_value(value), 24)


def series(look: Trace, xs: list[Value], ys: list[Estimate], hover: list[str], curve: bool) -> list[Trace]:
    """Values with their intervals: a band along a curve, or whiskers on dots."""
    shown = xs if curve else list(map(category, xs))
    trace = {"type": "scatter", **look, "x": shown, "y": [y.value for y in ys], "hoverinfo": "text", "hovertext": hover}
    if not curve:
        whiskers = {"array": [y.high - y.value for y in ys], "arrayminus": [y.value - y.low for y in ys]}
        marker = look["marker"] | {"size": 12}
        return [trace | {"mode": "markers", "marker": marker, "error_y": {**whiskers, "color": marker["color"]}}]
    band = {
        "type": "scatter",
        "mode": "lines",
        "x": xs + xs[::-1],
        "y": [y.high for y in ys] + [y.low for y in reversed(ys)],
        "fill": "toself",
        "fillcolor": look["line"]["color"],
        "opacity": 0.18,
        "line": {"width": 0},
        "hoverinfo": "skip",
        "showlegend": False,
        "legendgroup": look["legendgroup"],
    }
    return [band, trace | {"mode": "lines+markers"}]


def _spread(places: list[float], most: int) -> list[int]:
    """Which ticks to label: both ends, and those between that leave room for their neighbours."""
    room, kept = (places[-1] - places[0]) / most, [0]
    for position, place in enumerate(places[1:-1], 1):
        if min(place - places[kept[-1]], places[-1] - place) >= room:
            kept.append(position)
    return [*kept, len(places) - 1]


def size_axis(name: str, values: Sequence[Any], most_ticks: int = _MOST_TICKS) -> dict[str, Any]:
    """It spans the whole sweep from the start, so that it stands still while points arrive."""
    axis = {"title": {"text": text.plotly(name), "standoff": 6}}
    if not is_curve(values):
        names = list(map(category, values))
        return axis | {"type": "category", "categoryarray": names, "range": [-0.5, len(names) - 0.5]}
    are_shares = max(values) <= 1 and min(values) >= 0.01
    is_log = min(values) > 0 and max(values) / min(values) >= 4 and not are_shares
    places = [math.log10(value) if is_log else float(value) for value in values]
    ticks = [values[position] for position in _spread(places, most_ticks)]
    # Half a step, so that the first and the last size get a whole block of the strip.
    slack = (places[-1] - places[0]) / min(30, max(8, 2 * len(values) - 2))
    return axis | {
        "type": "log" if is_log else "linear",
        "tickvals": ticks,
        "ticktext": [units.axis_value(tick) for tick in ticks],
        "range": [places[0] - slack, places[-1] + slack],
    }


def _round_values(low: float, high: float, most: int, base: int) -> list[float]:
    """The finest between the two of which there are no more than `most`."""
    powers = range(math.floor(math.log(low, base)), math.ceil(math.log(high, base)) + 1)
    for steps in _STEPS[base]:
        ticks = [tick for power in powers for step in steps if low <= (tick := step * float(base) ** power) <= high]
        if len(ticks) <= most:
            break
    return ticks[:: -(-len(ticks) // most)]


def log_axis(scale: Scale, values: Sequence[float], zero: float | None = None, most: int = 7) -> dict[str, Any]:
    """`values` are all that must show, the ends of intervals too. Zeros are drawn at `zero`.

    Ticks are spelt out, because plotly leaves the unit off a log axis's minor ones, and 50m reads as minutes.
    """
    logs = [math.log10(value) for value in [*values, 20 * (zero or 0)] if 0 < value < math.inf] or [0]
    spread = max(logs) - min(logs)
    slack = max(spread * 0.06, (math.log10(scale.least_span) - spread) / 2)
    low, high = min(logs) - slack, max(logs) + slack
    ticks = _round_values(10**low, 10**high, most, scale.base)
    if zero:
        ticks = [zero, *(tick for tick in ticks if math.log10(tick / zero) > max(0.7, (high - low) / most))]
    return {
        "title": {"text": scale.title, "standoff": 8},
        "type": "log",
        "range": [low, high],
        "tickvals": ticks,
        "ticktext": [scale.show(0 if tick == zero else tick) for tick in ticks],
        "ticklabelstandoff": 4,
    }


def place_for_zero(values: Sequence[float]) -> float | None:
    """On a log axis: well below the least of the others."""
    return min((value for value in values if value), default=10) / 20 if 0 in values else None


def guide(value: float, panel: str = "") -> dict[str, Any]:
    place = {"xref": f"x{panel} domain", "yref": f"y{panel}", "x0": 0, "x1": 1, "y0": value, "y1": value}
    return {"type": "line", "line": {"color": GUIDE, "width": 1}, **place}


def chart(
    title: str,
    captions: Sequence[str],
    traces: list[Trace],
    of_all: Sequence[str] = (),
    question: str = "",
    **layout: Any,
) -> Chart:
    """`of_all` are captions that hold only while no line is hidden, and `question` is for a chart on its own.

    `meta` keeps them all unbroken, for a page to wrap.
    """
    captions = list(filter(None, captions))
    lines = [text.plotly(line) for caption in [*captions, *of_all] for line in textwrap.wrap(caption, 110)]
    has_panel_headings = "xaxis2" in layout
    margin = {"l": 64, "r": 12, "t": 52 + 15 * len(lines) + (16 if has_panel_headings else 0), "b": 44}
    return {
        "data": traces,
        "layout": {
            "title": {
                "text": text.plotly(textwrap.shorten(title, 110, placeholder="…")),
                "subtitle": {"text": "<br>".join(lines), "font": {"size": 11}},
                "font": {"size": 15, "weight": 600},
                "x": 0.005,
                "y": 1,
                "yanchor": "top",
                "pad": {"t": 20},
            },
            "meta": {
                "title": text.plotly(title),
                "captions": list(map(text.plotly, captions)),
                "question": text.plotly(question),
                "of_all": list(map(text.plotly, of_all)),
            },
            "showlegend": True,
            "legend": {"itemwidth": 48, "tracegroupgap": 0, "valign": "top"},
            "scattermode": "group" if layout["xaxis"].get("type") == "category" else "overlay",
            "scattergap": 0.5,
            "hovermode": "closest",
            **layout,
            "margin": margin | layout.get("margin", {}),
        },
    }
