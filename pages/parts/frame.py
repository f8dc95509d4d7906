"""Navigation, and what happens around every page."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from kernels.links import Query
from kernels.model.errors import Refused
from kernels.report import text

_ICONS = {
    "explore": ":material/speed:",
    "playground": ":material/code:",
    "claims": ":material/fact_check:",
    "history": ":material/history:",
    "machine": ":material/memory:",
}


def query() -> Query:
    return {key: st.query_params.get_all(key) for key in st.query_params}


def notify(message: str) -> None:
    """Show a notice on the next draw. For callbacks, which run before the page."""
    st.session_state.setdefault("notices", []).append(message)


def show_notices() -> None:
    with st.container():  # Always there, so that what follows keeps its place and is not rebuilt.
        for message in st.session_state.pop("notices", [])[:5]:
            st.warning(text.markdown(message), icon=":material/info:")


@contextmanager
def refusals_as_notices() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        notify(str(refusal))


def show_refusal(refusal: Refused) -> None:
    st.error(text.markdown(str(refusal)), icon=":material/block:")


def page(name: str) -> Any:
    def render() -> None:
        try:
            importlib.import_module(f"pages.{name}").render()
        except Refused as refusal:
            show_refusal(refusal)

    is_home = name == "explore"
    return st.Page(
        render, title=name.capitalize(), icon=_ICONS[name], url_path="home" if is_home else name, default=is_home
    )


def _to_home() -> None:
    st.switch_page(page("explore"), query_params=query())


def presenting() -> bool:
    return st.query_params.get("present") == "1" and "run" in st.query_params


def navigate() -> None:
    st.set_page_config(page_title="Kernel Race", page_icon="🏁", layout="wide")
    home_by_name = st.Page(_to_home, title="Explore", url_path="explore", visibility="hidden")
    st.navigation([*map(page, _ICONS), home_by_name], position="hidden" if presenting() else "top").run()
