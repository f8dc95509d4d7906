"""What every chart shares. A chart is a plotly figure as a plain dict, which costs a page next to nothing to draw."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from .. import frameworks
from ..analysis.result import Result
from ..analysis.stats import Estimate
from ..model import units
from ..model.axes import is_number
from ..model.units import Value
from ..request import Line
from . import text

Chart = dict[str, Any]
Trace = dict[str, Any]

# From the colour-blind-safe sets of Okabe and Ito and of Paul Tol: the mid tones, which show on light and dark.
COLOURS = ("#2b83c6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#999933", "#aa4499", "#44aa99", "#888888")
GUIDE = "#8a8f98"
_SYMBOLS = {
    "cpu": "circle",
    "cuda": "square",
    "vulkan": "diamond",
    "opengl": "triangle-up",
    "xpu": "hexagon",
    "mps": "star",
    "metal": "star",
}
_LATER_ENVIRONMENTS = (("x", "12px,5px"), ("cross", "6px,8px"), ("hourglass", "16px,4px,4px,4px"))
_MOST_TICKS = 11
_DECIMAL_STEPS = ((1, 1.2, 1.4, 1.7, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))
_BINARY_STEPS = ((1, 1.25, 1.5, 1.75), (1, 1.5), (1,))


def colour(result: Result, line: Line) -> str:
    palette = result.header.palette
    return COLOURS[(palette.index(line.variant) if line.variant in palette else len(palette)) % len(COLOURS)]


def style(result: Result, line: Line) -> Trace:
    """A variant has a colour, a framework a dash, and a device a marker. A further environment has both of its own."""
    framework = frameworks.registry().get(line.backend.family)  # A stored run may name one that has since been removed.
    symbol = _SYMBOLS.get(line.backend.device, "circle")
    dash = framework.dash if framework else "solid"
    if position := line.backend.python in result.environments and list(result.environments).index(line.backend.python):
        symbol, dash = _LATER_ENVIRONMENTS[(position - 1) % len(_LATER_ENVIRONMENTS)]
    elif framework and framework.open_markers:
        symbol += "-open"
    return {
        "name": text.plotly(result.label(line)),
        "legendgroup": str(result.lines.index(line)),
        "line": {"color": colour(result, line), "dash": dash, "width": 2.5},
        "marker": {"color": colour(result, line), "symbol": symbol, "size": 7},
    }


def is_curve(values: Sequence[Value]) -> bool:
    """Names, and a single size, are shown as dots side by side."""
    return len(values) > 1 and all(is_number(value) and abs(value) < 1e300 for value in values)  # type: ignore[arg-type]


def series(look: Trace, xs: list[Value], ys: list[Estimate], hover: list[str], curve: bool) -> list[Trace]:
    """Values with their intervals: a band along a curve, or whiskers on dots."""
    shown = xs if curve else [text.plotly(units.axis_value(x)) for x in xs]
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
        names = [text.plotly(units.axis_value(value)) for value in values]
        return axis | {"type": "category", "categoryarray": names, "range": [-0.5, len(names) - 0.5]}
    are_shares = max(values) <= 1 and min(values) >= 0.01
    is_log = min(values) > 0 and max(values) / min(values) >= 4 and not are_shares
    places = [math.log10(value) if is_log else float(value) for value in values]
    ticks, slack = [values[position] for position in _spread(places, most_ticks)], (places[-1] - places[0]) / 30
    return axis | {
        "type": "log" if is_log else "linear",
        "tickvals": ticks,
        "ticktext": [units.axis_value(tick) for tick in ticks],
        "range": [places[0] - slack, places[-1] + slack],
    }


def _log_ticks(low: float, high: float, most: int, binary: bool) -> list[float]:
    """The finest round values between the two of which there are no more than `most`."""
    base, ladders = (2, _BINARY_STEPS) if binary else (10, _DECIMAL_STEPS)
    powers = range(math.floor(math.log(low, base)), math.ceil(math.log(high, base)) + 1)
    ticks: list[float] = []
    for steps in ladders:
        ticks = [tick for power in powers for step in steps if low <= (tick := step * float(base) ** power) <= high]
        if len(ticks) <= most:
            return ticks
    every = -(-len(ticks) // most)
    return [tick for tick in ticks if round(math.log(tick, base)) % every == 0]


def log_axis(
    title: str,
    values: Sequence[float],
    show: Callable[[float], str] = units.three_digits,
    sparse: bool = False,
    zero: float | None = None,
    binary: bool = False,
) -> dict[str, Any]:
    """`values` are all that must show, the ends of intervals too.

    Ticks are spelt out, because plotly leaves the unit off a log axis's minor ones.
    """
    shown = [value for value in values if 0 < value < math.inf] or [1]
    # Never so tight that a tie looks like a gap, or that no tick shows.
    slack = max(1.2, (max(shown) / min(shown)) ** 0.04)
    low, high = min(shown) / slack, max(shown) * slack
    ticks = _log_ticks(low, high, 5 if sparse else 8, binary)
    if zero is not None:
        ticks = [zero, *(tick for tick in ticks if tick > 3 * zero)]
    return {
        "title": {"text": title, "standoff": 8},
        "type": "log",
        "tickvals": ticks,
        "ticktext": [show(0 if tick == zero else tick) for tick in ticks],
        "ticklabelstandoff": 4,
        # Not as a range, since a new range would undo the user's zoom.
        "autorangeoptions": {"minallowed": math.log10(low), "maxallowed": math.log10(high)},
    }


def place_for_zero(values: Sequence[float]) -> float | None:
    """On a log axis: well below the least of the others."""
    return min((value for value in values if value), default=10) / 10 if 0 in values else None


def guide(value: float, panel: str = "") -> dict[str, Any]:
    place = {"xref": f"x{panel} domain", "yref": f"y{panel}", "x0": 0, "x1": 1, "y0": value, "y1": value}
    return {"type": "line", "line": {"color": GUIDE, "width": 1}, **place}


def chart(title: str, captions: Sequence[str], traces: list[Trace], **layout: Any) -> Chart:
    """`meta` holds the headings unbroken, for a page to wrap to its own width."""
    lines = [text.plotly(line) for caption in captions for line in textwrap.wrap(caption, 110)[:3]]
    has_panel_headings = "xaxis2" in layout
    margin = {"l": 64, "r": 12, "t": 48 + 17 * len(lines) + (16 if has_panel_headings else 0), "b": 44}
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
                "pad": {"t": 22},
            },
            "meta": {"title": text.plotly(title), "captions": list(map(text.plotly, captions))},
            "showlegend": True,
            "legend": {"itemwidth": 44, "tracegroupgap": 0},
            "scattermode": "group" if layout["xaxis"].get("type") == "category" else "overlay",
            "scattergap": 0.5,
            "hovermode": "closest",
            **layout,
            "margin": margin | layout.get("margin", {}),
        },
    }
