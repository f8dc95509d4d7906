"""A plotly chart that is updated in place. st.plotly_chart rebuilds its chart, and drops the zoom, on new data."""

import functools
from typing import Any

from kernels.report.document import chart_js, plotly_js
from kernels.report.plotting import Chart
from pages.parts import browser


@functools.cache
def drawing_script() -> str:
    return chart_js() + browser.script("plot")


def chart_data(figure: Chart | None, file_name: str) -> dict[str, Any]:
    """The zoom is kept for as long as the name of the file is the same."""
    return {"figure": figure, "library": browser.served(plotly_js()), "fileName": file_name}


def chart(figure: Chart | None, key: str, file_name: str = "", height: int = 380) -> None:
    """Without a figure it only loads plotly, ready for the first point."""
    browser.component("chart", drawing_script())(key=key, data=chart_data(figure, file_name) | {"height": height})
