"""The tabs under a result. Only the open one is computed."""

from collections.abc import Sequence

import streamlit as st

from kernels.analysis.before_after import due_for_a_profile
from kernels.analysis.why import why
from kernels.report import exports, naming, sortable, tables, text, why_view
from kernels.report.trace import has_trace
from kernels.schema.backend import Backend
from kernels.schema.records import Source
from kernels.schema.request import Request
from kernels.subjects import subject_of
from pages.parts import fields, frame, runs, widgets
from pages.parts.view import Seen


def explain_button(seen: Seen, label: str, key: str) -> bool:
    """False where there is nothing left to profile, or the run's code cannot be run here."""
    folder, result = seen.folder, seen.result
    is_closed = folder.is_example or result.run.notes.imported or subject_of(result.request).why_not_again
    if is_closed or not any(due_for_a_profile(result, case) for case in result.measured_cases):
        return False
    explain, is_busy = lambda: runs.add_to(folder, "explain"), bool(folder.active_task())
    fields.button(label, explain, icon=":material/troubleshoot:", disabled=is_busy, key=key)
    return True


def _why(seen: Seen) -> None:
    result, case, explaining = seen.result, seen.case, seen.folder.state("explain")
    if sentence := why(result, case):
        st.markdown(widgets.prose(f"At {result.grid.name(case)}: {sentence}"))
    is_explained = result.request.model and any(point.profile for point in result.timed)
    with widgets.row():
        if not is_explained and explain_button(seen, "Explain this run", "explain"):
            about = "Profiles each variant for its operators and copies, and measures the device's limits."
            widgets.caption(
                "Explaining…" if explaining.active else explaining.message if explaining.status == "failed" else about
            )
    if seen.view.chart != why_view.NAME:
        widgets.table(why_view.stops(result, case))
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


def download(seen: Seen, name: str, place: str = "beside") -> None:
    def content() -> bytes:
        now = Seen(seen.folder, seen.chosen)
        return exports.export(now.result.run, name, now.view.baseline, now.view.chart, now.view.case)

    kind, result = exports.FORMATS[name], seen.result
    is_possible = {"script": result.timed and not subject_of(result.request).why_not_again, "trace": has_trace(result)}
    st.download_button(
        kind.description,
        content,
        f"{naming.file_stem(result)}.{kind.extension}",
        kind.mime,
        key=f"{place}-{name}",
        icon=":material/download:",
        on_click="ignore",
        disabled=not is_possible.get(name, True),
    )


def _export(seen: Seen) -> None:
    with widgets.row():
        for name in exports.FORMATS:
            download(seen, name, "export")
    frame.link("history", "This run's own page", seen.link(), icon=":material/link:")


def show(seen: Seen) -> None:
    result = seen.result
    reasons, points, source, setup, export = st.tabs(
        ["Profile" if result.request.model else "Why", "All times", "Source", "Set-up", "Export"],
        key="details",
        on_change="rerun",
    )
    if reasons.open:
        with reasons:
            _why(seen)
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
