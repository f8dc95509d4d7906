"""The charts of two runs compared."""

from ..analysis.compare import Compared
from ..common import units
from ..common.cases import Grid, is_ordered
from . import charts, panels, plotting
from .naming import axis_title
from .panels import Mark, Plotted
from .plotting import TIME, Chart, Scale


def _grid(compared: Compared) -> Grid:
    """Both runs' values where they sweep the same axes, and else the first's."""
    first, second = compared.first.grid, compared.second.grid
    if not compared.same_axes:
        return first
    merged = {axis: list(dict.fromkeys(values + second.sweep[axis])) for axis, values in first.sweep.items()}
    sweep = {axis: sorted(values) if is_ordered(values) else values for axis, values in merged.items()}
    return Grid(sweep, first.fixed, second.named | first.named)


def _chart(compared: Compared, heading: str, lines: list[Plotted], scale: Scale, guide: float | None = None) -> Chart:
    runs, grid = {"first": compared.first, "second": compared.second}, _grid(compared)
    captions = [
        f"{name.capitalize()} run: {run.title} · {run.what_ran()} · {run.how_it_ran()}" for name, run in runs.items()
    ]
    focus = compared.matches[0].first.params if compared.matches else None
    along = panels.usual_axis(grid)
    drawn = panels.draw(grid, along, axis_title(compared.first, along), lines, scale, focus, guide)
    title = ", ".join(
        filter(None, [f"{heading} (they did different work)" if compared.unlike else heading, drawn.remark])
    )
    return plotting.chart(title, captions, drawn.traces, drawn.coinciding, **drawn.layout)


def overlay(compared: Compared) -> Chart:
    shared = {id(match.second) for match in compared.matches}
    first = charts.plotted(compared.first, lambda point: point.latency, units.duration)
    # On the first run's axes, only the shared points of the second have a place.
    second = charts.plotted(
        compared.second,
        lambda point: point.latency if compared.same_axes or id(point) in shared else None,
        units.duration,
    )
    lines: list[Plotted] = []
    for run, own in (("first", first), ("second", second)):
        for line in own:
            name, dtype = f"{line.name}, {run} run", {"dtype": compared.second.request.dtype}
            placed = [mark._replace(params=dtype | mark.params) for mark in line.marks]
            lines.append(Plotted(name, plotting.look(len(lines), name), placed))
    return _chart(compared, "Median time in two runs, with its 95% range", lines, TIME)


def ratio_of_runs(compared: Compared) -> Chart:
    lines, first = [], compared.first
    for line, slot in plotting.slots(first).items():
        if found := [match for match in compared.matches if match.first.line == line]:
            marks = [
                Mark(m.first.params, m.allowed, charts.hover(first, m.first, units.change(m.ratio.value)))
                for m in found
            ]
            lines.append(Plotted(name := compared.label(found[0]), plotting.look(slot, name), marks))
    heading = f"Second run's time over the first's. Ranges allow {compared.allowance:.0%} for run-to-run noise"
    return _chart(compared, heading, lines, Scale("time ratio (above 1× is slower)", plotting.times), guide=1)
