"""One stored run at its own URL: to label, run again, delete, present or compare."""

import streamlit as st

from kernels import links
from kernels.analysis.compare import Compared
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.model import units
from kernels.model.errors import Refused
from kernels.model.records import Header
from kernels.model.request import Request
from kernels.report import charts, compared_charts, sortable, tables, text
from kernels.runner import plan
from kernels.storage import store
from kernels.storage.drafts import Draft
from kernels.subjects import subject_of
from pages.parts import frame, result_view, runs, widgets
from pages.parts.chart import chart


def _run_again(request: Request) -> None:
    with frame.refusals_as_notices():
        st.query_params.from_dict({"run": runs.start(request).id})


@st.dialog("Delete for good?")
def confirm_delete(run_ids: list[str]) -> None:
    st.markdown(f"This removes {units.counted(len(run_ids), 'run')}, samples and all. It cannot be undone.")
    if st.button("Yes, delete", type="primary", icon=":material/delete:"):
        with frame.refusals_as_notices():
            for folder in filter(None, map(store.find, run_ids)):
                if not folder.is_example:
                    folder.delete()
        st.query_params.clear()
        st.rerun()


def _notes_editor(folder: store.RunFolder) -> None:
    notes = folder.notes()

    def save(field: str, value: str) -> None:
        folder.set_notes(folder.notes().model_copy(update={field: value}))

    with st.popover("Label and note", icon=":material/edit:"):
        widgets.bound(st.text_input, "Label", f"label-{folder.id}", notes.label, lambda value: save("label", value))
        widgets.bound(st.text_area, "Note", f"note-{folder.id}", notes.note, lambda value: save("note", value))


def _actions(folder: store.RunFolder, header: Header) -> None:
    request = header.request
    if request.comparison:
        if st.button("Open in Playground", icon=":material/code:"):
            st.session_state.draft = Draft.of(request.comparison, request)
            st.switch_page(frame.page("playground"))
    else:
        try:
            query = links.to_query(plan.complete(request)) | {"run": [folder.id]}
            st.page_link(frame.page("explore"), label="Open in Explore", icon=":material/speed:", query_params=query)
        except Refused:
            pass  # From a version with other experiments. It can still be read.
    if not (subject_of(request).own_code and folder.notes().imported):  # Someone else's code is read before it is run.
        st.button("Run again", icon=":material/replay:", on_click=_run_again, args=[request])
    if not folder.is_example:
        _notes_editor(folder)


def show_run(folder: store.RunFolder) -> None:
    with widgets.row():
        st.page_link(frame.page("history"), label="All runs", icon=":material/arrow_back:")
        st.space("stretch")
        header = None
        try:
            header = folder.header()
            _actions(folder, header)
        except Refused as refusal:
            frame.notify(str(refusal))
        if not folder.is_example and st.button("Delete", icon=":material/delete:"):
            confirm_delete([folder.id])
    with st.container():
        frame.show_notices()
        notes = folder.notes()
        if header and (notes.imported or folder.is_example):
            machine = ", ".join([*header.machine.gpus, header.machine.cpu, f"{header.machine.cores} cores"])
            widgets.caption(f"{'An example' if folder.is_example else 'Imported'}, measured on {machine}.")
        if notes.note:
            st.text(notes.note)
    if header:
        result_view.show(folder)


def present(folder: store.RunFolder) -> None:
    result = Result(folder.read())
    st.html("<style>html { font-size: 19px !important }</style>")  # The theme has one size for all pages.
    st.subheader(widgets.prose(headline(result)), anchor=False)
    if result.ok:
        chart(charts.opening(result), "presented", folder.id, height=460, scale=1.3)
        widgets.table(tables.means(result) or tables.timings(result, result.ok[-1].case, placed=True))
    result_view.show_caveats(result)


def show_comparison(first: store.RunFolder, second: store.RunFolder) -> None:
    compared = Compared(Result(first.read()), Result(second.read()))
    with widgets.row():
        st.page_link(frame.page("history"), label="All runs", icon=":material/arrow_back:")
        st.page_link(
            frame.page("history"),
            label="Swap",
            icon=":material/swap_horiz:",
            query_params={"run": second.id, "versus": first.id},
        )
    st.subheader(text.markdown(compared.finding()), anchor=False)
    widgets.table(tables.changed_outcomes(compared))
    if compared.can_overlay:
        view = st.segmented_control(
            "View",
            ["Latency", "Ratio"] if compared.matches else ["Latency"],
            default="Latency",
            required=True,
            label_visibility="collapsed",
        )
        figure = compared_charts.overlay(compared) if view == "Latency" else compared_charts.ratio_of_runs(compared)
        chart(figure, "compared", f"{first.id}/{second.id}/{view}", height=440)
    widgets.table(tables.differences(compared))
    if not compared.differences:
        st.caption("Nothing that a run records differs between these two.")
    if compared.matches:
        st.dataframe(sortable.matches(compared), hide_index=True)
