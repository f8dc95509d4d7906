"""The tabs under a result. Only the open one is computed."""

import functools
from collections.abc import Sequence

import streamlit as st

from kernels.analysis.result import Result
from kernels.analysis.why import why
from kernels.report import exports, naming, sortable, tables, text
from kernels.schema.backend import Backend
from kernels.schema.records import Source
from kernels.schema.request import Request
from kernels.storage import store
from kernels.subjects import subject_of
from pages.parts import fields, frame, runs, widgets
from pages.parts.view import Seen


def _why(folder: store.RunFolder, result: Result, case: int) -> None:
    if sentence := why(result, case):
        st.markdown(widgets.prose(f"At {result.grid.name(case)}: {sentence}"))
    due = [point for point in result.timed if point.line == result.reference or not result.request.model]
    if any(point.profile is None for point in due) and not folder.is_example and not result.run.notes.imported:
        explaining = folder.state("explain")
        with widgets.row():
            busy = bool(folder.active_task())
            fields.button(
                "Explain this run",
                lambda: runs.add_to(folder, "explain"),
                icon=":material/troubleshoot:",
                disabled=busy,
            )
            about = "Profiles each variant for its operators and copies, and measures the device's limits."
            widgets.caption(
                "Explaining…" if explaining.active else explaining.message if explaining.status == "failed" else about
            )
    widgets.table(tables.explanations(result, case))
    widgets.table(tables.profiles(result, case))
    widgets.table(tables.ceilings(result))
    for backend, reason in result.no_ceilings.items():
        widgets.caption(f"The limits of {backend.full_title} could not be measured. {reason}")


def show_sources(sources: Sequence[Source], request: Request) -> None:
    """Each variant with its other frameworks' forms beside it, for whoever is porting code."""
    for name in dict.fromkeys(source.variant for source in sources):
        forms: dict[tuple[str, str], list[str]] = {}
        for source in sources:
            if source.variant == name:
                support = "\n\n".join(part for part in source.support if part != "import numpy as np")
                forms.setdefault((source.code, support), []).append(source.framework)
        for column, ((code, support), frameworks) in zip(st.columns(len(forms)), forms.items(), strict=True):
            with column:
                titles = ", ".join(Backend(each).family_title for each in frameworks)
                st.markdown(f"**{text.markdown(name)}** · {text.markdown(titles)}")
                st.code(code, wrap_lines=True)
                if support:
                    st.expander("What it relies on").code(support)
    if note := subject_of(request).source_note:
        st.caption(note)


def _export(seen: Seen) -> None:
    def content(name: str) -> bytes:
        now = Seen(seen.folder, seen.chosen)
        return exports.export(now.result.run, name, now.view.baseline, now.view.chart, now.view.case)

    is_repeatable = seen.result.timed and not subject_of(seen.result.request).why_not_again
    with widgets.row():
        for name, kind in exports.FORMATS.items():
            st.download_button(
                kind.description,
                functools.partial(content, name),
                f"{naming.file_stem(seen.result)}.{kind.extension}",
                kind.mime,
                key=f"export-{name}",
                icon=":material/download:",
                on_click="ignore",
                disabled=name == "script" and not is_repeatable,
            )
    frame.link("history", "This run's own page", seen.link(), icon=":material/link:")


def show(seen: Seen) -> None:
    result = seen.result
    reasons, points, source, setup, export = st.tabs(
        ["Why", "All times", "Source", "Set-up", "Export"], key="details", on_change="rerun"
    )
    if reasons.open:
        with reasons:
            _why(seen.folder, result, seen.case)
    if points.open:
        with points:
            st.dataframe(sortable.timings(result), hide_index=True, placeholder="")
    if source.open:
        with source:
            if result.header.inputs_code:
                st.code(result.header.inputs_code)
            show_sources(result.header.sources, result.request)
    if setup.open:
        with setup:
            widgets.table(tables.provenance(result))
    if export.open:
        with export:
            _export(seen)
