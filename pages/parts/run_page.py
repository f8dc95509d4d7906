"""One stored run at its own URL: to label, run again, delete or compare."""

import contextlib
import functools
from collections.abc import Callable

import streamlit as st

from kernels.analysis.compare import Compared
from kernels.analysis.result import Result
from kernels.commands import links
from kernels.common.errors import Refused
from kernels.report import compared_charts, sortable, tables, text
from kernels.runner.planning import plan
from kernels.schema.request import Request
from kernels.storage import drafts, history, store
from kernels.storage.drafts import Draft
from kernels.subjects import runs_code, subject_of
from pages.parts import fields, frame, result_view, runs, widgets
from pages.parts.chart import chart
from pages.parts.deleting import Deleting
from pages.parts.editor import editor
from pages.parts.tab import Tab
from pages.parts.view import Seen, View


class _Repeats(dict[str, str]):
    """The last repeat of each run, so that a double click starts only one."""

    def start(self, tab: Tab, run_id: str, request: Request) -> None:
        if not ((last := store.find(self.get(run_id, ""))) and last.state().active):
            self[run_id] = runs.start(request).id
        tab.go("history", {"run": [self[run_id]]})


def _notes_editor(folder: store.RunFolder) -> None:
    def save(name: str, value: str) -> None:
        folder.set_notes(folder.notes().model_copy(update={name: value}))

    notes = folder.notes()
    # Not a popover: Escape would close it before its fields have reported.
    with st.expander("Label and note", icon=":material/edit:", type="compact"):
        fields.line("Label", f"label-{folder.id}", notes.label, functools.partial(save, "label"), width=360)
        editor("Note", f"note-{folder.id}", notes.note, functools.partial(save, "note"), "text", owner=folder.id)


def _again(tab: Tab, seen: Seen) -> Callable[[], None] | None:
    """None for someone else's code, which is read before it is run."""
    folder, request = seen.folder, seen.result.request
    if subject_of(request).why_not_again or (runs_code(request) and folder.notes().imported):
        return None
    return functools.partial(tab.state(_Repeats).start, tab, folder.id, request)


def _actions(tab: Tab, seen: Seen) -> None:
    request = seen.result.request

    def open_in_playground() -> None:
        drafts.save(draft := Draft.of_a_run(request))
        tab.go("playground", {"draft": [draft.id], **seen.link()})

    if subject_of(request).why_not_again:
        return
    if request.comparison:
        fields.button("Open in Playground", open_in_playground, icon=":material/code:")
    elif request.model:
        frame.link("model", "Open in Model", seen.link(), icon=":material/rocket_launch:")
    else:
        with contextlib.suppress(Refused):  # From a version with other experiments. It can still be read.
            query = links.to_query(plan.complete(request)) | seen.link()
            frame.link("explore", "Open in Explore", query, icon=":material/speed:")
    if again := _again(tab, seen):
        fields.button("Run again", again, icon=":material/replay:", disabled=seen.result.run.state.active)


def show_run(tab: Tab, folder: store.RunFolder, view: View, deleting: Deleting) -> None:
    seen = None
    with widgets.row():
        frame.link("history", "All runs", icon=":material/arrow_back:")
        st.space("stretch")
        with tab.refusals_as_notices():
            seen = Seen(folder, view)
            _actions(tab, seen)
        if not folder.is_example:
            fields.button("Delete", lambda: deleting.ask([folder.id]), icon=":material/delete:", key=folder.id)
    with st.container():
        frame.show_notices()
        notes = folder.notes()
        if seen and (notes.imported or folder.is_example):
            machine = seen.result.header.machine
            named = ", ".join([*machine.gpus, machine.cpu, f"{machine.cores} cores"])
            widgets.caption(f"{'An example' if folder.is_example else 'Imported'}, measured on {named}.")
        if seen and not folder.is_example:
            _notes_editor(folder)
        if notes.note:
            st.text(notes.note)
    if seen:
        result_view.show(seen, _again(tab, seen))


def show_comparison(first: store.RunFolder, second: store.RunFolder, view: View) -> None:
    with widgets.row():
        frame.link("history", "All runs", icon=":material/arrow_back:")
        frame.link("history", "Swap", {"run": [second.id], "versus": [first.id]}, icon=":material/swap_horiz:")
        for place, entry in zip(("First", "Second"), map(history.entry, (first.id, second.id)), strict=True):
            name = text.markdown(f"{entry.name} · {entry.started}")
            frame.link("history", f"**{place}:** {name}", {"run": [entry.run]}, help=text.markdown(entry.raced))
    compared = Compared(Result(first.read()), Result(second.read()))
    st.subheader(widgets.prose(compared.finding()), anchor=False)
    widgets.table(tables.changed_outcomes(compared))
    if compared.can_overlay:
        views = ["Latency", "Ratio"] if compared.matches else ["Latency"]
        chosen, pick = view.chart if view.chart in views else views[0], functools.partial(setattr, view, "chart")
        fields.switch("View", "compared-view", chosen, pick, views)
        figure = compared_charts.overlay(compared) if chosen == "Latency" else compared_charts.ratio_of_runs(compared)
        chart(figure, "compared", f"{first.id}-versus-{second.id}-{chosen.lower()}", height=440)
    widgets.table(tables.differences(compared))
    if not compared.differences:
        st.caption("These two runs had the same code, settings, versions and machine.")
    if compared.matches:
        st.dataframe(sortable.matches(compared), hide_index=True)
