"""Navigation, and what happens around every page."""

import importlib
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from kernels.commands.links import Query
from kernels.common.errors import Refused
from kernels.hardware import nvidia
from kernels.report import text
from kernels.runner.processes import probes
from kernels.schema.backend import Backend
from pages.parts import browser, tab

_ICONS = {
    "explore": ":material/speed:",
    "model": ":material/rocket_launch:",
    "suites": ":material/leaderboard:",
    "playground": ":material/code:",
    "claims": ":material/fact_check:",
    "history": ":material/history:",
    "machine": ":material/memory:",
}


def query() -> Query:
    return {key: st.query_params.get_all(key) for key in st.query_params}


def write_url(wanted: Query) -> None:
    if wanted != query():
        st.query_params.from_dict(wanted)


def show_notices() -> None:
    with st.container():  # Always there, so that what follows keeps its place and is not rebuilt.
        for message in tab.current().notices[:5]:
            st.warning(text.prose(message), icon=":material/info:")


def show_refusal(refusal: Refused) -> None:
    st.error(text.markdown(str(refusal)), icon=":material/block:")


def _stepped_through_history() -> bool:
    """Streamlit has no public name for this. Without it, Back and Forward would only leave the controls as they are."""
    return bool(getattr(get_script_run_ctx(), "is_history_navigation", False))


def _show_unused_gpu(name: str) -> None:
    if presenting() or not nvidia.is_present():
        return
    with st.container():  # Always there on such a machine, so that what follows keeps its place.
        if told := probes.unused_gpu([Backend("torch")] + [Backend("taichi")] * (name != "model"), tab.current().card):
            st.warning("  \n".join(map(text.prose, told)), icon=":material/memory:")


def _draw(name: str) -> None:
    here, reported = tab.current(), query()
    # At any other time the browser may report a URL that it has been told to replace.
    if here.page not in ("", name) and not _stepped_through_history():
        st.query_params.from_dict(reported)  # The last page's draw may have written its own query after the click.
    if here.page != name or _stepped_through_history():
        here.page, here.link, here.notices = name, reported, []
        here.retire(*here.widgets)
    _show_unused_gpu(name)
    try:
        importlib.import_module(f"pages.{name}").render(here)
    except Refused as refusal:
        show_refusal(refusal)
    notices = len(here.notices)
    here.forget_undrawn()
    if len(here.notices) > notices:  # Their place on the page has been drawn already.
        st.rerun()


def _explore_by_name() -> None:
    if _stepped_through_history():  # Sending the user forward again would trap them.
        _draw("explore")
    else:
        st.switch_page(_in_menu("explore"), query_params=query())


def _in_menu(name: str) -> Any:
    is_home = name == "explore"
    return st.Page(
        lambda: _draw(name),
        title=name.capitalize(),
        icon=_ICONS[name],
        url_path="home" if is_home else name,
        default=is_home,
    )


def page(name: str) -> Any:
    """To link to. A link to the home page has no path, so a new tab would open the page that it stands on."""
    if name == "explore":
        return st.Page(_explore_by_name, title="Explore", url_path="explore", visibility="hidden")
    return _in_menu(name)


def link(name: str, label: str, wanted: Query | None = None, **options: Any) -> None:
    st.page_link(page(name), label=label, query_params=wanted, **options)


def presenting() -> bool:
    return st.query_params.get("present") == "1" and "run" in st.query_params


def navigate() -> None:
    here = tab.current()
    here.catch_up(st.session_state.to_dict())
    if here.destination and here.destination[0] == here.page:
        st.query_params.from_dict(here.destination[1])
        here.destination = None
    st.set_page_config(page_title="Kernel Race", page_icon="🏁", layout="wide")
    chosen = st.navigation([*map(_in_menu, _ICONS), page("explore")], position="hidden" if presenting() else "top")
    if here.destination:
        (name, wanted), here.destination = here.destination, None
        st.switch_page(_in_menu(name), query_params=wanted)
    browser.prepare()
    chosen.run()
