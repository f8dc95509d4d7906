"""The charts of one run."""

import functools
from collections.abc import Callable
from typing import Any

from ..analysis import before_after, limits, rates, recipes, roofline
from ..analysis.point import Point
from ..analysis.result import Result
from ..analysis.stats import Estimate, per_call
from ..common import units
from ..schema.request import Line
from . import example_charts, model_charts, panels, plotting, text, tuning_view, why_view
from .naming import axis_title, captions, chart_title, question
from .panels import Mark, Plotted
from .plotting import TIME, Chart, Scale, Trace
from .strip import add_strip
from .winners import winners_map

_MOST_DOTS = 300
_ROW_PIXELS = 30
_ERROR = Scale("relative error (lower is better)", units.error, least_span=12)
_MEMORY = Scale("peak memory (lower is better)", units.memory, base=2)


def hover(result: Result, point: Point, shown: str) -> str:
    return "<br>".join(map(text.plotly, [result.label(point.line), result.grid.name(point.case), shown]))


def plotted(
    result: Result, value_of: Callable[[Point], Estimate | None], show: Callable[[float], str]
) -> list[Plotted]:
    lines = {line: Plotted(result.label(line), look, []) for line, look in plotting.looks(result).items()}
    for point in result.timed:
        if value := value_of(point):
            shown = "{} (95% range: {} to {})".format(*map(show, value))
            lines[point.line].marks.append(Mark(point.params, value, hover(result, point, shown)))
    return list(lines.values())


def _left_out(result: Result, traces: list[Trace], why_not: Callable[[Point], str], case: int | None) -> list[str]:
    """Names the lines that the chart lacks. `why_not` gives the cause for a point that has a time."""
    drawn, causes = {trace.get("legendgroup") for trace in traces}, dict[str, list[Line]]()
    for line, slot in plotting.slots(result).items():
        points = [point for point in (result.points if case is None else result.at(case)) if point.line == line]
        if points and str(slot) not in drawn:
            timed = next((point for point in points if point.latency), None)
            causes.setdefault(why_not(timed) if timed else points[0].outcome_in_words, []).append(line)
    told = [f"{units.joined(list(map(result.label, lines)))} ({cause})" for cause, lines in causes.items()]
    return [f"Not shown: {'; '.join(told)}."] if told else []


def _elsewhere(_: Point) -> str:
    return "timed only at other sizes"


def _framed(
    result: Result,
    heading: str,
    traces: list[Trace],
    case: int | None = None,
    why_not: Callable[[Point], str] = _elsewhere,
    **layout: Any,
) -> Chart:
    """Of one case, or with None of all."""
    place = f" at {result.grid.name(case)}" if case is not None and result.grid.axes else ""
    told = [*captions(result, case), *_left_out(result, traces, why_not, case)]
    return plotting.chart(chart_title(result, heading + place), told, traces, question=question(result), **layout)


def _against_axis(
    result: Result,
    heading: str,
    lines: list[Plotted],
    scale: Scale,
    case: int | None,
    why_not: Callable[[Point], str] = _elsewhere,
    along: str = "",
    with_strip: bool = False,
    **marks: float | None,
) -> Chart:
    focus = None if case is None else result.cases[case]
    along = along or panels.usual_axis(result.grid)
    drawn = panels.draw(result.grid, along, axis_title(result, along), lines, scale, focus, **marks)
    of_all = drawn.coinciding + (add_strip(result, drawn.layout) if with_strip and not result.request.model else [])
    heading = ", ".join(filter(None, [heading, drawn.remark]))
    return _framed(result, heading, drawn.traces, None, why_not, of_all=of_all, **drawn.layout)


def latency(result: Result, case: int | None = None, along: str = "") -> Chart:
    lines = plotted(result, lambda point: point.latency, units.duration)
    return _against_axis(result, "median time, with its 95% range", lines, TIME, case, along=along, with_strip=True)


def speed_up(result: Result, case: int | None = None) -> Chart:
    lines = plotted(result, lambda point: point.ratio and point.ratio.inverse(), units.factor)
    over = result.label(result.baseline) if result.baseline and not result.base_environment else result.baseline_name()
    heading, scale = f"speed-up over {over}, with its 95% range", Scale("speed-up (higher is faster)", plotting.times)
    return _against_axis(
        result, heading, lines, scale, case, lambda _: "not timed beside the baseline", with_strip=True, guide=1
    )


def per_second(result: Result, unit: str, case: int | None = None) -> Chart:
    """A model's samples or tokens a second, by which people choose a batch size."""

    def rate(point: Point) -> Estimate | None:
        found, timing = rates.rate(result, point), point.timing
        return Estimate(*(found.per_second * timing.value * each for each in timing.inverse())) if found else None

    lines = plotted(result, rate, lambda value: f"{units.three_digits(value)} {unit} a second")
    scale = Scale(f"{unit} a second (higher is faster)")
    return _against_axis(result, f"{unit} a second, with the 95% range", lines, scale, case)


def _why_no_rate(point: Point) -> str:
    return "a view moves no data" if point.is_view else "its work is not known"


def throughput(result: Result, case: int | None = None, of_flops: bool = False) -> Chart:
    def rate(point: Point) -> Estimate | None:
        moved, flops = roofline.work_of(result, point)
        amount = (flops if of_flops else moved) / 1e9
        return Estimate(*(amount * value for value in point.timing.inverse())) if amount and not point.is_view else None

    unit, heading = ("GFLOP/s", "arithmetic speed") if of_flops else ("GB/s", "bytes of input and result per second")
    lines = plotted(result, rate, lambda value: f"{units.three_digits(value)} {unit}")
    return _against_axis(result, heading, lines, Scale(f"{unit} (higher is faster)"), case, _why_no_rate)


def _plain_figures(
    result: Result, figure_of: Callable[[Point], float | None], show: Callable[[float], str]
) -> tuple[list[Plotted], float | None]:
    """Of figures that have no interval, and where their zeros are put. A wrong point may have one too."""
    found = [(point, value) for point in result.points if (value := figure_of(point)) is not None]
    zero = plotting.place_for_zero([value for _, value in found])
    lines = {line: Plotted(result.label(line), look, []) for line, look in plotting.looks(result).items()}
    for point, value in found:
        shown = show(value) if point.latency else f"{show(value)}, {point.outcome_in_words}"
        place = Estimate(*[value or zero or 0] * 3)
        lines[point.line].marks.append(Mark(point.params, place, hover(result, point, shown)))
    return list(lines.values()), zero


def peak_memory(result: Result, case: int | None = None) -> Chart:
    lines, zero = _plain_figures(result, lambda point: point.measured.peak_bytes, units.memory)
    heading = "peak memory that one call allocates"
    return _against_axis(result, heading, lines, _MEMORY, case, lambda _: "memory cannot be measured", zero=zero)


def _no_error(_: Point) -> str:
    return "no error was measured"


def error(result: Result, case: int | None = None) -> Chart:
    lines, zero = _plain_figures(result, lambda point: point.measured.error, units.error)
    return _against_axis(result, "how far each result is off", lines, _ERROR, case, _no_error, zero=zero)


def error_against_time(result: Result, case: int) -> Chart:
    found = [(point, point.measured.error) for point in result.ranked(case) if point.measured.error is not None]
    zero, traces, looks = plotting.place_for_zero([size for _, size in found]), [], plotting.looks(result)
    for point, size in found:
        look, (value, low, high) = looks[point.line], point.timing
        whiskers = {"array": [high - value], "arrayminus": [value - low], "color": look["marker"]["color"]}
        told = hover(result, point, f"{units.duration(value)}, error {units.error(size)}")
        # Hollow, since dots may lie on each other.
        marker = look["marker"] | {"size": 14, "symbol": f"{look['marker']['symbol']}-open", "line": {"width": 2.5}}
        dot = {"type": "scatter", "mode": "markers", "x": [value], "y": [size or zero], "error_x": whiskers}
        traces.append(dot | look | {"marker": marker, "hoverinfo": "text", "hovertext": told})
    xaxis = plotting.log_axis(TIME, [end for point, _ in found for end in point.timing], most=6)
    yaxis = plotting.log_axis(_ERROR, [size or zero or 0 for _, size in found], zero)
    return _framed(result, "error against time", traces, case, _no_error, xaxis=xaxis, yaxis=yaxis)


def distribution(result: Result, case: int) -> Chart:
    traces, values, looks = [], [], plotting.looks(result)
    for point in reversed(result.ranked(case)):
        taken = sorted(map(per_call, point.measured.samples))
        taken = taken[:: -(-len(taken) // _MOST_DOTS)]
        look = looks[point.line]
        dots = {"boxpoints": "all", "pointpos": 0, "jitter": 0.7, "marker": look["marker"] | {"size": 5}}
        traces.append({"type": "box", **look, "x": taken, "line": {"width": 1}, **dots})
        values += taken
    axes: dict[str, Any] = {
        "xaxis": plotting.log_axis(TIME, values, most=6),
        "yaxis": {"type": "category", "dtick": 1},
    }
    height = 150 + _ROW_PIXELS * len(traces)
    return _framed(result, "every time that was measured", traces, case, showlegend=False, height=height, **axes)


def _roofs(result: Result, intensities: list[float]) -> list[Trace]:
    traces = []
    backends = {result.backends[name].device: name for name in result.ceilings if name in result.backends}
    for backend in backends.values():
        if roofline.beaten_limits(result, backend) - {"launch"}:
            continue
        ceilings = roofline.device_ceilings(result, backend)
        peaks = (limits.flop_rate(ceilings, dtype) for dtype in result.request.dtypes())
        peak = max(filter(None, peaks), default=None)
        where = f" on {backend.device_title}" if len(backends) > 1 else ""
        where += " (software renderer)" if result.is_software(backend) else ""
        for name, dash, rate in (
            ("memory", "solid", limits.copy_rate(ceilings)),
            ("cache", "dot", limits.copy_rate(ceilings, 0)),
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
                    "name": plotting.wrapped(f"limit with data in {name}{where}"),
                    "x": xs,
                    "y": [min(x * rate, peak or x * rate) / 1e9 for x in xs],
                    "line": {"color": plotting.GUIDE, "dash": dash},
                }
            )
    return traces


def roofline_chart(result: Result) -> Chart:
    traces, intensities, rates = [], [], []
    for line, look in plotting.looks(result).items():
        limits = [(point, roofline.throughput(result, point)) for point in result.timed if point.line == line]
        if found := [(p, t.flops_per_s, t.bytes_per_s) for p, t in limits if t.flops_per_s and t.bytes_per_s]:
            xs, ys = [flops / moved for _, flops, moved in found], [flops / 1e9 for _, flops, _ in found]
            told = [hover(result, point, units.flop_rate(flops)) for point, flops, _ in found]
            dots = {"type": "scatter", "mode": "markers", "x": xs, "y": ys, "hoverinfo": "text", "hovertext": told}
            traces.append(dots | look)
            intensities += xs
            rates += ys
    roofs = _roofs(result, intensities or [1])
    xaxis = plotting.log_axis(Scale("FLOPs per byte"), intensities + [x for roof in roofs for x in roof["x"]], most=6)
    yaxis = plotting.log_axis(Scale("GFLOP/s (higher is faster)"), rates + [y for roof in roofs for y in roof["y"]])
    heading = f"roofline, with a dot for each {result.case_noun}"
    told = [] if roofs else ["No limit is drawn, since this run beat the limits that were measured."]
    return _framed(result, heading, traces + roofs, None, _why_no_rate, of_all=told, xaxis=xaxis, yaxis=yaxis)


def side_by_side(title: str, rows: dict[str, tuple[Result, Point]]) -> Chart:
    """A few chosen points, perhaps of several runs with one clock, each under its own name."""
    traces = []
    for name, (result, point) in rows.items():
        value, low, high = point.timing
        marker = {"color": plotting.colour(plotting.slots(result)[point.line]), "size": 12}
        whiskers = {"array": [high - value], "arrayminus": [value - low], "color": marker["color"]}
        label = text.plotly(f"{name}: {units.duration(value)}")
        dot = {"type": "scatter", "mode": "markers", "x": [value], "y": [label], "marker": marker, "error_x": whiskers}
        traces.append(dot | {"hoverinfo": "text", "hovertext": hover(result, point, result.what_ran(point.case))})
    shapes = dict.fromkeys(units.shapes(result.work[point.case].shapes) for result, point in rows.values())
    dtypes = dict.fromkeys(result.request.dtype for result, _ in rows.values())
    told = [f"inputs: {'; '.join(shapes)} · {', '.join(dtypes)}" if any(shapes) else "no inputs"]
    told += dict.fromkeys(result.how_it_ran() for result, _ in rows.values())
    ends = [end for _, point in rows.values() for end in point.timing]
    xaxis = plotting.log_axis(TIME._replace(title="median time, with its 95% range"), ends, most=3)
    yaxis = {"type": "category", "range": [len(rows) - 0.5, -0.5], "dtick": 1}
    return plotting.chart(title, told, traces, xaxis=xaxis, yaxis=yaxis, showlegend=False)


def _why(result: Result) -> dict[str, Callable[[int], Chart]]:
    has_pairs = any(before_after.pairs(result, case) for case in reversed(result.measured_cases))
    return {why_view.NAME: functools.partial(why_view.chart, result)} if has_pairs else {}


def _views_of_a_model(result: Result) -> dict[str, Callable[[int], Chart]]:
    found: dict[str, Callable[[int], Chart]] = {"Ranking": functools.partial(model_charts.ranked, result)}
    found |= _why(result)
    if len(result.cases) > 1:
        # Every speed-up at once would be a tangle, so only those that were the best somewhere.
        best = {result.ranked(case)[0].line for case in result.measured_cases if result.ranked(case)}
        best |= {point.line for case in result.measured_cases for point in result.ranked(case)[:3] if result.candidates}
        lines = best | {recipe.point.line for recipe in recipes.recipes(result)} | {result.baseline}
        found["Speed-up"] = functools.partial(speed_up, result.only(lines))
        found["Latency"] = functools.partial(latency, result.only(lines))
        if unit := next(filter(None, (rates.of_the_model(result, case).unit for case in result.measured_cases)), None):
            found[f"{unit.capitalize()}/s"] = functools.partial(per_second, result.only(lines), unit)
    if any(example_charts.on_all_examples(result, case) for case in result.measured_cases):
        found["Examples"] = functools.partial(example_charts.by_size, result)
    if any(example_charts.scored(result, case)[1:] for case in result.measured_cases):
        found["Score"] = functools.partial(example_charts.against_score, result)
    if any(recipes.layers(result, case) for case in result.measured_cases):
        found["Layers"] = functools.partial(model_charts.layers, result)
    return found


def views(result: Result) -> dict[str, Callable[[int], Chart]]:
    """The charts that this run has something for, the opening one first. Each takes the case in focus."""
    if result.request.model:
        return _views_of_a_model(result)
    found: dict[str, Callable[[int], Chart]] = {}
    if len(result.grid.axes) > 1:
        found["Map"] = lambda _: winners_map(result)
        for axis in result.grid.axes:
            found[f"Latency by {axis}"] = functools.partial(latency, result, along=axis)
    else:
        found["Latency"] = functools.partial(latency, result)
    found["Speed-up"] = functools.partial(speed_up, result)
    found |= _why(result)
    for name, line in tuning_view.views(result).items():
        found[name] = functools.partial(tuning_view.chart, result, line)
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
