"""History: find, reopen, compare and import runs."""

import streamlit as st

from kernels.model import units
from kernels.report import text
from kernels.storage import archive, history, store
from pages.parts import frame, run_page, widgets

_PER_PAGE = 15
_STATUS_COLOURS = {"running": "blue", "waiting": "blue", "stopped": "orange", "interrupted": "orange", "failed": "red"}
state = st.session_state


def _import() -> None:
    if state.imported:
        with frame.refusals_as_notices():
            folder, is_new = archive.import_run(state.imported.getvalue())
            st.query_params.from_dict({"run": folder.id})
            if not is_new:
                frame.notify("This run was already here, so nothing was added.")


def _show_entry(entry: history.Entry, picked: list[str]) -> None:
    def pick(wanted: bool) -> None:
        others = [run for run in state.get("picked", []) if run != entry.run]
        state.picked = [*others, entry.run] if wanted else others

    tick, name, about, when = st.columns([0.3, 4, 6, 2.2], vertical_alignment="center")
    widgets.bound(
        tick.checkbox, f"Pick {entry.run}", f"pick-{entry.run}", entry.run in picked, pick, label_visibility="collapsed"
    )
    title = text.markdown(entry.label or entry.title) or "untitled"
    name.page_link(frame.page("history"), label=f"**{title}**", query_params={"run": entry.run})
    badges = f":{_STATUS_COLOURS[entry.status]}-badge[{entry.status}] " if entry.status in _STATUS_COLOURS else ""
    details = [entry.title if entry.label else "", entry.note[:160] or entry.raced[:160]]
    if entry.origin:
        badges += f":violet-badge[{entry.origin}] "
        details.append(entry.machine)
    about.caption(badges + text.markdown(" · ".join(filter(None, details))))
    when.caption(entry.started)


def _show_list() -> None:
    own = store.run_ids()
    run_ids = list(dict.fromkeys(own + store.example_ids()))
    picked = sorted(run for run in state.get("picked", []) if run in run_ids)
    with widgets.row():
        query = st.text_input(
            "Search",
            placeholder="Search operations, variants, labels, notes and machines",
            icon=":material/search:",
            label_visibility="collapsed",
        )
        if st.button("Compare", icon=":material/compare_arrows:", disabled=len(picked) != 2, help="Tick two runs."):
            st.query_params.from_dict({"run": picked[0], "versus": picked[1]})
            st.rerun()
        deletable = [run for run in picked if run in own]
        if st.button("Delete", icon=":material/delete:", disabled=not deletable):
            run_page.confirm_delete(deletable)
        with st.popover("Import", icon=":material/upload:"):
            st.file_uploader("A run exported as JSON", type="json", key="imported", on_change=_import)
    frame.show_notices()
    found = history.search(run_ids, query)
    pages = max(1, -(-len(found) // _PER_PAGE))
    rows = st.container(gap="xsmall")
    with widgets.row():
        st.caption(f"{units.counted(len(found), 'run')}, newest first. Every run that you start appears here.")
        page = st.number_input(f"Page, of {pages}", 1, pages, width=140) if pages > 1 else 1
    with rows:
        for run_id in found[(page - 1) * _PER_PAGE : page * _PER_PAGE]:
            _show_entry(history.entry(run_id), picked)


def render() -> None:
    asked = [st.query_params[key] for key in ("run", "versus") if key in st.query_params]
    folders = []
    with frame.refusals_as_notices():
        folders = [store.folder(run_id) for run_id in asked]
    if len(folders) == 2:
        run_page.show_comparison(*folders)
    elif folders:
        (run_page.present if frame.presenting() else run_page.show_run)(folders[0])
    else:
        _show_list()


if __name__ == "__main__":
    frame.navigate()
