"""The charts of two runs compared."""

from ..analysis.compare import Compared
from ..model import units
from ..model.cases import Grid, is_ordered
from . import charts, panels, plotting, text
from .naming import axis_title
from .panels import Mark, Plotted, Scale
from .plotting import Chart


def _grid(compared: Compared) -> Grid:
    """Both runs' values where they sweep the same axes, and else the first's."""
    first, second = compared.first.grid, compared.second.grid
    if not compared.same_axes:
        return first
    merged = {axis: list(dict.fromkeys(values + second.sweep[axis])) for axis, values in first.sweep.items()}
    sweep = {axis: sorted(values) if is_ordered(values) else values for axis, values in merged.items()}
    return Grid(sweep, first.fixed, second.named | first.named)


def _chart(compared: Compared, heading: str, lines: list[Plotted], scale: Scale) -> Chart:
    runs, grid = {"first": compared.first, "second": compared.second}, _grid(compared)
    captions = [f"{name}: {run.title} · {run.what_ran()} · {run.how_it_ran()}" for name, run in runs.items()]
    focus = compared.matches[0].first.params if compared.matches else None
    along = panels.usual_axis(grid)
    drawn = panels.draw(grid, along, axis_title(compared.first, along), lines, scale, focus)
    title = ", ".join(filter(None, [f"{heading} (not alike)" if compared.unlike else heading, drawn.remark]))
    return plotting.chart(title, captions, drawn.traces, **drawn.layout)


def overlay(compared: Compared) -> Chart:
    shared = {id(match.second) for match in compared.matches}
    first = charts.plotted(compared.first, lambda point: point.latency, units.duration)
    # On the first run's axes, only the shared points of the second have a place.
    second = charts.plotted(
        compared.second,
        lambda point: point.latency if compared.same_axes or id(point) in shared else None,
        units.duration,
    )
    lines = []
    for name, own, opacity in (("first", first, 0.45), ("second", second, 1)):
        for look, marks in own:
            renamed = {key: f"{name}: {look[key]}" for key in ("name", "legendgroup")}
            placed = [mark._replace(params={"dtype": compared.second.request.dtype} | mark.params) for mark in marks]
            lines.append(Plotted(look | renamed | {"opacity": opacity}, placed))
    return _chart(compared, "Median latency of two runs", lines, charts.LATENCY)


def ratio_of_runs(compared: Compared) -> Chart:
    lines, first = [], compared.first
    for line in first.lines:
        if found := [match for match in compared.matches if match.first.line == line]:
            look = plotting.style(first, line) | {"name": text.plotly(compared.label(found[0]))}
            marks = [
                Mark(m.first.params, m.allowed, charts.hover(first, m.first, units.factor(m.ratio.value)))
                for m in found
            ]
            lines.append(Plotted(look, marks))
    scale = Scale("second ÷ first", charts.times, guide=1)
    return _chart(
        compared,
        f"Time of the second run over the first, unpaired, with an allowance of {compared.allowance:.0%}",
        lines,
        scale,
    )
