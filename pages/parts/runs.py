"""Starting runs from a page, and following them."""

from collections.abc import Callable

import streamlit as st

from kernels.model.request import Request
from kernels.report import text
from kernels.runner.launcher import Launcher, code_refusal
from kernels.storage import store
from pages.parts import frame, widgets
from pages.parts.waker import redraw_on_change

# In a module rather than in Streamlit's cache, so that "Clear cache" cannot lose the runner.
_launcher = Launcher()


def _address() -> str | None:
    address: str | None = st.get_option("server.address")
    return address


def why_code_is_off() -> str | None:
    return code_refusal(_address())


def start(request: Request, replaces: str = "", label: str = "") -> store.RunFolder:
    return _launcher.start(request, _address(), replaces, label)


def add_to(folder: store.RunFolder, task: store.Task) -> None:
    with frame.refusals_as_notices():
        _launcher.add_to(folder, task, _address())


def stop(*folders: store.RunFolder) -> None:
    with frame.refusals_as_notices():
        for folder in folders:
            folder.ask_to_stop()


def shown_run(page: str) -> store.RunFolder | None:
    """The run that a page shows: this tab's last one, or after a reload the one in the URL."""
    if page not in st.session_state.setdefault("shown", {}):
        show_run(page, st.query_params.get("run", ""))
    run_id = st.session_state.shown[page]
    folder = store.find(run_id)
    if run_id and not folder:
        frame.notify(f"There is no run {run_id[:80]!r} any more. Press Run for a new one.")
        show_run(page, "")
    return folder


def show_run(page: str, run_id: str) -> None:
    st.session_state.setdefault("shown", {})[page] = run_id


def start_and_show(page: str, request: Request, replaces: str = "") -> str | None:
    """The new run's id, or None if it was refused."""
    with frame.refusals_as_notices():
        run_id = start(request, replaces).id
        show_run(page, run_id)
        return run_id
    return None


def follow(
    subject: str,
    version: Callable[[], object],
    drawn: object,
    progress: tuple[float, str],
    on_stop: Callable[[], None] | None = None,
) -> None:
    """A progress bar. The page is drawn again once `version` differs from `drawn`."""
    share, message = progress
    with widgets.row():
        st.progress(min(1.0, max(0.0, share)), text.markdown(message))
        if on_stop:
            st.button("Stop", icon=":material/stop:", on_click=on_stop)
        redraw_on_change(subject, version, drawn)
