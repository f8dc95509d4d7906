"""A plotly chart that is updated in place. st.plotly_chart rebuilds its chart, and drops the zoom, on new data."""

import functools
from typing import Any

import streamlit as st
import streamlit.components.v1 as components

from kernels.report.document import chart_js, plotly_js
from kernels.report.plotting import Figure

_MOUNT = """
export default function ({ parentElement, data }) {
  window.plotlyLoaded ??= new Promise((onload, onerror) => {
    document.head.appendChild(Object.assign(document.createElement("script"), { src: data.library, onload, onerror }));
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


@functools.cache
def _component(runtime: object) -> tuple[Any, str]:
    # Declaring a folder is how Streamlit is asked to serve it: here, the plotly.js that plotly ships.
    library = components.declare_component("plotly", path=plotly_js().parent)
    mount = st.components.v2.component(
        "race_chart", html='<div class="race-chart"></div>', js=chart_js() + _MOUNT, isolate_styles=False
    )
    return mount, f"component/{library.name}/{plotly_js().name}"


def chart(figure: Figure | None, key: str, revision: str = "", height: int = 380, scale: float = 1) -> None:
    """Without a figure it only loads plotly, ready for the first point."""
    mount, library = _component(st.runtime.get_instance())
    options = {"height": height, "scale": scale, "revision": revision, "fileName": "kernel-race"}
    mount(key=key, data={"figure": figure, "library": library, **options})
