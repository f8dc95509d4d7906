"""A plotly chart that is updated in place. st.plotly_chart rebuilds its chart, and drops the zoom, on new data."""

from kernels.report.document import chart_js, plotly_js
from kernels.report.plotting import Chart
from pages.parts.browser import component, served

_MOUNT = """
export default function ({ parentElement, data }) {
  window.plotlyLoaded ??= new Promise((onload, onerror) => {
    const script = Object.assign(document.createElement("script"), { src: data.library, onload, onerror });
    setTimeout(() => document.head.appendChild(script), data.figure ? 0 : 500); // The controls come first.
  });
  const host = parentElement.querySelector(".race-chart");
  host.style.minHeight = data.figure ? `${data.height}px` : "0";
  host.style.display = data.figure ? "block" : "none";
  const app = document.querySelector(".stApp");
  const theme = () => ({ background: getComputedStyle(app).backgroundColor, text: getComputedStyle(app).color });
  host.draw = () => {
    const options = { ...data, colours: theme() };
    const state = JSON.stringify(options);
    if (data.figure && state !== host.state) drawChart(host, data.figure, options);
    host.state = state;
  };
  window.plotlyLoaded.then(() => {
    host.draw();
    host.themeWatch ??= new MutationObserver(() => (host.isConnected ? host.draw() : host.themeWatch.disconnect()));
    host.themeWatch.observe(app, { attributeFilter: ["class"] });
  });
}
"""


def chart(figure: Chart | None, key: str, revision: str = "", height: int = 380, scale: float = 1) -> None:
    """Without a figure it only loads plotly, ready for the first point."""
    mount, library = component("race-chart", chart_js() + _MOUNT), served(plotly_js())
    options = {"height": height, "scale": scale, "revision": revision, "fileName": "kernel-race"}
    mount(key=key, data={"figure": figure, "library": library, **options})
