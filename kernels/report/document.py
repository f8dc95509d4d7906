"""The self-contained HTML report."""

import importlib.util
from dataclasses import dataclass, field
from pathlib import Path

from ..analysis import tuned_code, tuning
from ..analysis.account import finding
from ..analysis.cautions import warnings
from ..analysis.recipes import recipes
from ..analysis.result import Result
from ..analysis.why import why
from ..common.errors import Refused
from . import charts, figures, real_calls, recipe_captions, tables, tuning_view, why_view
from .plotting import Chart
from .text import printable, prose_html

_HERE = Path(__file__).parent


@dataclass
class Section:
    finding: str
    results: list[Result]
    heading: str = ""
    text: str = ""
    chart: Chart | None = None
    """Shown in place of its results' own charts."""
    rows: list[tables.Row] = field(default_factory=list)


def plotly_js() -> Path:
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise Refused("An HTML report needs plotly. Run pip install plotly, or export JSON and import it elsewhere.")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def chart_js() -> str:
    return (_HERE / "chart.js").read_text(encoding="utf-8")


def _printable(value: object) -> object:
    """Scripts and chart data come as Markup, and stay as they are."""
    return printable(value) if type(value) is str else value


def to_html(title: str, file_stem: str, sections: list[Section]) -> str:
    import jinja2  # Slow to import, and no run needs it.
    import markupsafe

    source = (_HERE / "report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, finalize=_printable)
    environment.filters["prose"] = lambda words: markupsafe.Markup(prose_html(words))
    template = environment.from_string(source)
    return template.render(
        title=title,
        file_stem=file_stem,
        sections=sections,
        plotly_js=plotly_js().read_text(encoding="utf-8"),
        chart_js=chart_js(),
        charts=charts,
        figures=figures,
        tables=tables,
        warnings=warnings,
        finding=finding,
        why=why,
        real_calls=real_calls,
        recipes=recipes,
        recipe_captions=recipe_captions,
        tuned_code=tuned_code,
        tuning=tuning,
        tuning_view=tuning_view,
        why_view=why_view,
    )
