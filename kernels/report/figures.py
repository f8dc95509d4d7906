"""Any chart as a plotly Figure. plotly is imported on first use: a run, and a page that follows one, do without."""

from typing import TYPE_CHECKING

from ..analysis.result import Result
from ..common.errors import Refused, unknown
from . import charts
from .plotting import Chart

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def as_figure(chart: Chart) -> "Figure":
    try:
        from plotly.graph_objects import Figure
    except ImportError:
        raise Refused("A chart needs plotly. Run pip install plotly, or export JSON and import it elsewhere.") from None
    return Figure(chart).update_layout(template="none").update_xaxes(automargin=True).update_yaxes(automargin=True)


def figure(result: Result, name: str = "", case: int | None = None) -> "Figure":
    """A view by its name in any case, or else the opening one. On a grid, "latency" is against the first axis."""
    if not result.timed:
        raise Refused("No variant was timed, so there is nothing to chart.")
    views = charts.views(result)
    wanted = name.lower()
    found = next((view for view in views if wanted in ("", view.lower(), view.lower().partition(" by ")[0])), None)
    if found is None:
        raise unknown("chart", name, views)
    return as_figure(views[found](result.timed[-1].case if case is None else case))
