"""The charts of one run."""

import functools
from collections.abc import Callable
from typing import Any

from ..analysis import roofline
from ..analysis.point import Point
from ..analysis.result import Result
from ..analysis.stats import Estimate, per_call
from ..model import units
from . import panels, plotting, text
from .naming import axis_title
from .panels import Mark, Plotted, Scale
from .plotting import Chart, Trace
from .strip import add_strip
from .winners import winners_map

_MOST_DOTS = 300
LATENCY = Scale("time per call", units.duration, shows_leaders=True)


def times(factor: float) -> str:
    return f"{units.three_digits(factor)}×"


def hover(result: Result, point: Point, shown: str) -> str:
    return "<br>".join(map(text.plotly, [result.label(point.line), result.grid.name(point.case), shown]))


def plotted(
    result: Result, value_of: Callable[[Point], Estimate | None], show: Callable[[float], str]
) -> list[Plotted]:
    lines = {line: Plotted(plotting.style(result, line), []) for line in result.lines}
    for point in result.timed:
        if value := value_of(point):
            shown = "{} ({} to {})".format(*map(show, value))
            lines[point.line].marks.append(Mark(point.params, value, hover(result, point, shown)))
    return list(lines.values())


def _framed(result: Result, heading: str, traces: list[Trace], case: int | None = None, **layout: Any) -> Chart:
    return plotting.chart(f"{result.title} · {heading}", [result.what_ran(case), result.how_it_ran()], traces, **layout)


def _against_axis(
    result: Result, heading: str, lines: list[Plotted], scale: Scale, case: int | None, along: str = ""
) -> Chart:
    focus = None if case is None else result.cases[case]
    along = along or panels.usual_axis(result.grid)
    drawn = panels.draw(result.grid, along, axis_title(result, along), lines, scale, focus)
    if scale.shows_leaders:
        add_strip(result, drawn.layout)
    return _framed(result, ", ".join(filter(None, [heading, drawn.remark])), drawn.traces, **drawn.layout)


def latency(result: Result, case: int | None = None, along: str = "") -> Chart:
    lines = plotted(result, lambda point: point.latency, units.duration)
    return _against_axis(result, "median latency, with 95% intervals", lines, LATENCY, case, along)


def speed_up(result: Result, case: int | None = None) -> Chart:
    lines = plotted(result, lambda point: point.ratio and point.ratio.inverse(), units.factor)
    over = result.label(result.baseline) if result.baseline and not result.base_environment else result.baseline_name()
    return _against_axis(
        result, f"speed-up over {over}", lines, Scale("speed-up", times, guide=1, shows_leaders=True), case
    )


def throughput(result: Result, case: int | None = None, of_flops: bool = False) -> Chart:
    def rate(point: Point) -> Estimate | None:
        moved, flops = roofline.work_of(result, point)
        amount = (flops if of_flops else moved) / 1e9
        return Estimate(*(amount * value for value in point.timing.inverse())) if amount and not point.is_view else None

    unit, heading = ("GFLOP/s", "arithmetic rate") if of_flops else ("GB/s", "bandwidth (a view has none)")
    lines = plotted(result, rate, lambda value: f"{units.three_digits(value)} {unit}")
    return _against_axis(result, heading, lines, Scale(f"{unit} of necessary work"), case)


def _plain_figures(
    result: Result, heading: str, scale: Scale, figure_of: Callable[[Point], float | None], case: int | None
) -> Chart:
    """Of figures that have no interval. A wrong point may have one too."""
    found = [(point, value) for point in result.points if (value := figure_of(point)) is not None]
    zero = plotting.place_for_zero([value for _, value in found])
    lines = {line: Plotted(plotting.style(result, line), []) for line in result.lines}
    for point, value in found:
        shown = scale.show(value) if point.latency else f"{scale.show(value)}, {point.outcome}"
        lines[point.line].marks.append(
            Mark(point.params, Estimate(*[value or zero or 0] * 3), hover(result, point, shown))
        )
    return _against_axis(result, heading, list(lines.values()), scale._replace(zero=zero), case)


def peak_memory(result: Result, case: int | None = None) -> Chart:
    scale = Scale("peak memory", units.memory, binary=True)
    return _plain_figures(result, "peak memory of one call", scale, lambda point: point.measured.peak_bytes, case)


def error(result: Result, case: int | None = None) -> Chart:
    scale = Scale("relative error", units.error)
    return _plain_figures(result, "error against the reference", scale, lambda point: point.measured.error, case)


def error_against_time(result: Result, case: int) -> Chart:
    found = [(point, point.measured.error) for point in result.ranked(case) if point.measured.error is not None]
    zero, traces = plotting.place_for_zero([size for _, size in found]), []
    for point, size in found:
        look, (value, low, high) = plotting.style(result, point.line), point.timing
        whiskers = {"array": [high - value], "arrayminus": [value - low], "color": look["marker"]["color"]}
        told = hover(result, point, f"{units.duration(value)}, error {units.error(size)}")
        dot = {"type": "scatter", "mode": "markers", "x": [value], "y": [size or zero], "error_x": whiskers}
        traces.append(dot | look | {"marker": look["marker"] | {"size": 12}, "hoverinfo": "text", "hovertext": told})
    xaxis = plotting.log_axis("time per call", [end for point, _ in found for end in point.timing], units.duration)
    yaxis = plotting.log_axis("relative error", [size or zero or 0 for _, size in found], units.error, zero=zero)
    return _framed(result, f"error against time at {result.grid.name(case)}", traces, case, xaxis=xaxis, yaxis=yaxis)


def distribution(result: Result, case: int) -> Chart:
    traces, values = [], []
    for point in reversed(result.ranked(case)):
        taken = sorted(map(per_call, point.measured.samples))
        taken = taken[:: -(-len(taken) // _MOST_DOTS)]
        look = plotting.style(result, point.line)
        dots = {"boxpoints": "all", "pointpos": 0, "jitter": 0.7, "marker": look["marker"] | {"size": 4}}
        traces.append({"type": "box", "name": look["name"], "x": taken, "line": {"width": 1}, **dots})
        values += taken
    xaxis = plotting.log_axis("time per call in each batch", values, units.duration)
    heading = f"samples at {result.grid.name(case)}"
    return _framed(result, heading, traces, case, xaxis=xaxis, yaxis={"automargin": True}, showlegend=False)


def _roofs(result: Result, intensities: list[float]) -> list[Trace]:
    traces = []
    backends = {result.backends[name].device: name for name in result.ceilings if name in result.backends}
    for device, backend in backends.items():
        if roofline.beaten_limits(result, backend) - {"launch"}:
            continue
        ceilings = roofline.device_ceilings(result, backend)
        peaks = (roofline.flop_rate(ceilings, dtype) for dtype in result.request.dtypes())
        peak = max(filter(None, peaks), default=None)
        for name, dash, rate in (
            ("memory", "solid", roofline.copy_rate(ceilings)),
            ("cache", "dot", roofline.copy_rate(ceilings, 0)),
        ):
            xs = sorted(
                [
                    min(intensities) / 4,
                    max(intensities) * 4,
                    *([peak / rate * step for step in (0.25, 1, 2)] if peak else []),
                ]
            )
            traces.append(
                {
                    "type": "scatter",
                    "mode": "lines",
                    "name": text.plotly(
                        f"{name} roof, {device}{' (software renderer)' if result.is_software(backend) else ''}"
                    ),
                    "x": xs,
                    "y": [min(x * rate, peak or x * rate) / 1e9 for x in xs],
                    "line": {"color": plotting.GUIDE, "dash": dash},
                }
            )
    return traces


def roofline_chart(result: Result) -> Chart:
    traces, intensities, rates = [], [], []
    for line in result.lines:
        limits = [(point, roofline.throughput(result, point)) for point in result.timed if point.line == line]
        found = [(p, t.flops_per_s, t.bytes_per_s) for p, t in limits if t.flops_per_s and t.bytes_per_s]
        xs, ys = [flops / moved for _, flops, moved in found], [flops / 1e9 for _, flops, _ in found]
        told = [hover(result, point, units.flop_rate(flops)) for point, flops, _ in found]
        look = plotting.style(result, line)
        traces.append(
            {"type": "scatter", "mode": "markers", **look, "x": xs, "y": ys, "hoverinfo": "text", "hovertext": told}
        )
        intensities += xs
        rates += ys
    roofs = _roofs(result, intensities or [1])
    xaxis = plotting.log_axis("FLOPs per byte", intensities + [x for roof in roofs for x in roof["x"]])
    yaxis = plotting.log_axis("GFLOP/s", rates + [y for roof in roofs for y in roof["y"]])
    return _framed(result, "roofline", traces + roofs, xaxis=xaxis, yaxis=yaxis)


def side_by_side(title: str, rows: dict[str, tuple[Result, Point]]) -> Chart:
    """A few chosen points, perhaps of several runs with one clock, each under its own name."""
    traces = []
    for name, (result, point) in rows.items():
        value, low, high = point.timing
        marker = {"color": plotting.colour(result, point.line), "size": 12}
        whiskers = {"array": [high - value], "arrayminus": [value - low], "color": marker["color"]}
        label = text.plotly(f"{name}: {units.duration(value)}")
        dot = {"type": "scatter", "mode": "markers", "x": [value], "y": [label], "marker": marker, "error_x": whiskers}
        traces.append(dot | {"hoverinfo": "text", "hovertext": hover(result, point, result.what_ran(point.case))})
    shapes = dict.fromkeys(result.work[point.case].shapes for result, point in rows.values())
    dtypes = dict.fromkeys(result.request.dtype for result, _ in rows.values())
    captions = [f"inputs {'; '.join(shapes)} · {', '.join(dtypes)}" if any(shapes) else "no inputs"]
    captions += dict.fromkeys(result.how_it_ran() for result, _ in rows.values())
    ends = [end for _, point in rows.values() for end in point.timing]
    xaxis = plotting.log_axis("median, 95% interval", ends, units.duration)
    yaxis = {"type": "category", "range": [len(rows) - 0.5, -0.5]}
    return plotting.chart(title, captions, traces, xaxis=xaxis, yaxis=yaxis, showlegend=False)


def views(result: Result) -> dict[str, Callable[[int], Chart]]:
    """The charts that this run has something for, the opening one first. Each takes the case in focus."""
    found: dict[str, Callable[[int], Chart]] = {}
    if len(result.grid.axes) > 1:
        found["Map"] = lambda _: winners_map(result)
        for axis in result.grid.axes:
            found[f"Latency by {axis}"] = functools.partial(latency, result, along=axis)
    else:
        found["Latency"] = functools.partial(latency, result)
    found["Speed-up"] = functools.partial(speed_up, result)
    found["Samples"] = functools.partial(distribution, result)
    if any(point.measured.peak_bytes is not None for point in result.timed):
        found["Memory"] = functools.partial(peak_memory, result)
    if any(point.measured.error for point in result.points):
        found["Error"] = functools.partial(error, result)
        found["Trade-off"] = functools.partial(error_against_time, result)
    work = [roofline.work_of(result, point) for point in result.timed if not point.is_view]
    if any(moved for moved, _ in work):
        found["GB/s"] = functools.partial(throughput, result)
    if any(flops for _, flops in work):
        found["FLOP/s"] = functools.partial(throughput, result, of_flops=True)
        if result.ceilings:
            found["Roofline"] = lambda _: roofline_chart(result)
    return found
