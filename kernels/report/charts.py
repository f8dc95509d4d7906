"""The charts of one run, and of two runs compared."""

from collections.abc import Callable

from ..analysis import roofline
from ..analysis.compare import Compared
from ..analysis.result import Point, Result
from ..analysis.stats import Estimate, per_call
from ..model import units
from ..model.units import Value
from . import plotting, text
from .plotting import Chart, Trace

_MOST_DOTS = 300


def _times(factor: float) -> str:
    return f"{units.three_digits(factor)}×"


def _sweep(result: Result) -> list[Value]:
    return result.request.sweep or [""]


def _hover(result: Result, point: Point, shown: str) -> str:
    return "<br>".join(map(text.plotly, [result.label(point.line), result.size_name(point.size), shown]))


def _traces(
    result: Result, figure_of: Callable[[Point], Estimate | None], show: Callable[[float], str], curve: bool
) -> tuple[list[Trace], list[float]]:
    traces, values = [], []
    for line in result.lines:
        found = [(point, y) for point in result.ok if point.line == line and (y := figure_of(point))]
        if found:
            hover = [_hover(result, point, "{} ({} to {})".format(*map(show, y))) for point, y in found]
            xs = [_sweep(result)[point.size] for point, _ in found]
            traces += plotting.series(plotting.style(result, line), xs, [y for _, y in found], hover, curve)
            values += [y.value for _, y in found]
    return traces, values


def _framed(result: Result, heading: str, traces: list[Trace], **layout: object) -> Chart:
    layout.setdefault("xaxis", plotting.size_axis(result.request.sweep_axis, _sweep(result)))
    return plotting.figure(f"{result.title} · {heading}", [result.what_ran(), result.how_it_ran()], traces, **layout)


def latency(result: Result) -> Chart:
    traces, values = _traces(result, lambda point: point.latency, units.duration, plotting.is_curve(_sweep(result)))
    yaxis = plotting.log_axis("time per call", values, units.duration)
    return _framed(result, "median latency, with 95% intervals", traces, yaxis=yaxis)


def speed_up(result: Result) -> Chart:
    curve = plotting.is_curve(_sweep(result))
    traces, values = _traces(result, lambda point: point.ratio and point.ratio.inverse(), units.factor, curve)
    yaxis = plotting.log_axis("speed-up", values, _times)
    over = result.label(result.baseline) if result.baseline else "the baseline"
    return _framed(result, f"speed-up over {over}", traces, yaxis=yaxis, shapes=[plotting.guide(1)])


def throughput(result: Result, flops: bool = False) -> Chart:
    def rate(point: Point) -> Estimate | None:
        amount = 0 if point.is_view else roofline.work_of(result, point)[flops] / 1e9
        return Estimate(*(amount * value for value in point.timing.inverse())) if amount else None

    unit = "GFLOP/s" if flops else "GB/s"
    curve = plotting.is_curve(_sweep(result))
    traces, values = _traces(result, rate, lambda value: f"{units.three_digits(value)} {unit}", curve)
    yaxis = plotting.log_axis(f"{unit} of necessary work", values)
    return _framed(result, "arithmetic rate" if flops else "bandwidth (a view has none)", traces, yaxis=yaxis)


def distribution(result: Result, size: int) -> Chart:
    traces, values = [], []
    for point in reversed(result.ranked(size)):
        times = sorted(map(per_call, point.measured.samples))
        times = times[:: -(-len(times) // _MOST_DOTS)]
        look = plotting.style(result, point.line)
        dots = {"boxpoints": "all", "pointpos": 0, "jitter": 0.7, "marker": look["marker"] | {"size": 4}}
        traces.append({"type": "box", "name": look["name"], "x": times, "line": {"width": 1}, **dots})
        values += times
    xaxis = plotting.log_axis("time per call in each batch", values, units.duration)
    heading = f"samples at {result.size_name(size)}"
    return _framed(result, heading, traces, xaxis=xaxis, yaxis={"automargin": True}, showlegend=False)


def _roofs(result: Result, intensities: list[float]) -> list[Trace]:
    traces = []
    backends = {result.backends[name].device: name for name in result.ceilings if name in result.backends}
    for device, backend in backends.items():
        ceilings = roofline.device_ceilings(result, backend)
        peak = roofline.flop_rate(ceilings, result.request.dtype)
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
                    "name": text.plotly(f"{name} roof, {device}{' (software renderer)' * result.is_software(backend)}"),
                    "x": xs,
                    "y": [min(x * rate, peak or x * rate) / 1e9 for x in xs],
                    "line": {"color": plotting.GUIDE, "dash": dash},
                }
            )
    return traces


def roofline_chart(result: Result) -> Chart:
    traces, intensities, rates = [], [], []
    for line in result.lines:
        limits = [(point, roofline.throughput(result, point)) for point in result.ok if point.line == line]
        found = [(p, t.flops_per_s, t.bytes_per_s) for p, t in limits if t.flops_per_s and t.bytes_per_s]
        xs, ys = [flops / moved for _, flops, moved in found], [flops / 1e9 for _, flops, _ in found]
        hover = [_hover(result, point, units.flop_rate(flops)) for point, flops, _ in found]
        look = plotting.style(result, line)
        traces.append(
            {"type": "scatter", "mode": "markers", **look, "x": xs, "y": ys, "hoverinfo": "text", "hovertext": hover}
        )
        intensities += xs
        rates += ys
    roofs = _roofs(result, intensities or [1])
    xaxis = plotting.log_axis("FLOPs per byte", [x for roof in roofs for x in roof["x"]])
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
        traces.append(dot | {"hoverinfo": "text", "hovertext": _hover(result, point, result.what_ran())})
    shapes = dict.fromkeys(result.header.sizes[point.size].shapes for result, point in rows.values())
    dtypes = dict.fromkeys(result.request.dtype for result, _ in rows.values())
    captions = [f"inputs {'; '.join(shapes)} · {', '.join(dtypes)}" if any(shapes) else "no inputs"]
    captions += dict.fromkeys(result.how_it_ran() for result, _ in rows.values())
    times = [point.timing.value for _, point in rows.values()]
    xaxis = plotting.log_axis("median, 95% interval", times, units.duration)
    yaxis = {"type": "category", "range": [len(rows) - 0.5, -0.5]}
    return plotting.figure(title, captions, traces, xaxis=xaxis, yaxis=yaxis, showlegend=False)


def views(result: Result) -> dict[str, Callable[[int], Chart]]:
    """The charts that this run has something for, each a function of the size in focus."""
    found: dict[str, Callable[[int], Chart]] = {
        "Latency": lambda _: latency(result),
        "Speed-up": lambda _: speed_up(result),
        "Samples": lambda size: distribution(result, size),
    }
    work = [roofline.work_of(result, point) for point in result.ok if not point.is_view]
    if any(moved for moved, _ in work):
        found["GB/s"] = lambda _: throughput(result)
    if any(flops for _, flops in work):
        found["FLOP/s"] = lambda _: throughput(result, flops=True)
        if result.ceilings:
            found["Roofline"] = lambda _: roofline_chart(result)
    return found


def _compared_figure(compared: Compared, heading: str, traces: list[Trace], **layout: object) -> Chart:
    runs = {"first": compared.first, "second": compared.second}
    captions = [f"{name}: {run.title} · {run.what_ran()} · {run.how_it_ran()}" for name, run in runs.items()]
    xaxis = plotting.size_axis(compared.first.request.sweep_axis, _both_sweeps(compared))
    return plotting.figure(heading + " (not alike)" * bool(compared.unlike), captions, traces, xaxis=xaxis, **layout)


def _both_sweeps(compared: Compared) -> list[Value]:
    values = list(dict.fromkeys(_sweep(compared.first) + _sweep(compared.second)))
    return sorted(values) if plotting.is_curve(values) else values


def overlay(compared: Compared) -> Chart:
    traces, values = [], []
    for name, result in (("first", compared.first), ("second", compared.second)):
        own, times = _traces(result, lambda p: p.latency, units.duration, plotting.is_curve(_both_sweeps(compared)))
        faded = {"opacity": 0.45} if name == "first" else {}
        traces += [trace | {"name": f"{name}: {trace['name']}"} | faded if "name" in trace else trace for trace in own]
        values += times
    yaxis = plotting.log_axis("time per call", values, units.duration)
    return _compared_figure(compared, "Median latency of two runs", traces, yaxis=yaxis)


def ratio_of_runs(compared: Compared) -> Chart:
    traces, first = [], compared.first
    for line in first.lines:
        if found := [match for match in compared.matches if match.first.line == line]:
            look = plotting.style(first, line) | {"name": text.plotly(compared.label(found[0]))}
            xs = [_sweep(first)[match.first.size] for match in found]
            hover = [_hover(first, match.first, units.factor(match.ratio.value)) for match in found]
            traces += plotting.series(
                look, xs, [m.ratio for m in found], hover, plotting.is_curve(_both_sweeps(compared))
            )
    yaxis = plotting.log_axis("second ÷ first", [m.ratio.value for m in compared.matches], _times)
    heading = "Time of the second run over the first, unpaired"
    return _compared_figure(compared, heading, traces, yaxis=yaxis, shapes=[plotting.guide(1)])
