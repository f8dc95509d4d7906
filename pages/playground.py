"""Playground: race your own code, or the forms of an einsum equation."""

import os
from typing import Any

import streamlit as st

from kernels.experiment import DTYPES
from kernels.model.errors import Refused
from kernels.model.request import Request
from kernels.report import text
from kernels.runner import plan
from kernels.storage import drafts
from kernels.storage.drafts import Draft, DraftVariant
from kernels.subjects.comparison import ComparisonSubject
from kernels.subjects.comparison_file import examples, read_comparison, write_comparison
from kernels.subjects.comparison_rules import FRAMEWORKS
from pages.parts import axis_controls, controls, editor, fitting, frame, result_view, runs, widgets

state = st.session_state


def _blank() -> Draft:
    variants = [DraftVariant(name="first"), DraftVariant(name="second")]
    return Draft(inputs="a = rng.random(n)", axes="n = [1024, 65536, 1048576]", variants=variants)


def _load_draft() -> Draft:
    if "draft" not in state:
        wanted = st.query_params.get("draft", "")
        found = drafts.load(wanted)
        if wanted and not found:
            frame.notify("The link's draft is not on this machine. To share a comparison, download it.")
        # Where others can visit, one person's draft is not the next one's start.
        latest = [] if runs.why_code_is_off() else drafts.recent(1)
        state.draft = found or next(iter(latest), None) or Draft.of(next(iter(examples().values())))
    draft: Draft = state.draft
    return draft


def _keep(draft: Draft) -> None:
    if state.get("saved-draft") != (current := draft.model_dump_json()):
        with frame.refusals_as_notices():
            drafts.save(draft)
        state["saved-draft"] = current


def _upload() -> None:
    if state.upload:
        with frame.refusals_as_notices():
            state.draft = Draft.of(read_comparison(state.upload.getvalue()))


def _open_menu() -> None:
    def offer(label: str, draft: Draft, key: str) -> None:
        st.button(text.markdown(label), key=key, type="tertiary", on_click=lambda: state.update(draft=draft))

    with st.popover("Examples and files", icon=":material/folder_open:"), st.container(gap=None):
        offer("A blank comparison", _blank(), "open-blank")
        for position, (title, comparison) in enumerate(examples().items()):
            offer(f"Example: {title}", Draft.of(comparison), f"open-example-{position}")
        for draft in [] if runs.why_code_is_off() else drafts.recent(6):
            if draft.id != state.draft.id:
                offer(f"Draft: {draft.title or 'untitled'}", draft, f"open-{draft.id}")
        st.file_uploader("A comparison file", type="toml", key="upload", on_change=_upload)


def _change(**fields: Any) -> None:
    state.draft.settings = controls.edited(state.draft.settings, **fields)


def _prepare(draft: Draft) -> Request:
    """Draws the sidebar, which follows from the axes."""
    comparison, axes = fitting.written(draft)
    seen = state.get("seen-axes", {}).get(draft.id)
    subject = ComparisonSubject(comparison)
    draft.settings = settings = fitting.fitted(draft.settings, subject, axes, seen)
    state["seen-axes"] = {draft.id: subject.listed()}
    with st.sidebar.container(gap="xsmall"):
        axis_controls.show(axes, subject, settings, "play", _change)
        controls.backend_control(settings, FRAMEWORKS, "play", _change)
        controls.card_control()
        has_own_dtype = "dtype" in [*comparison.axes, *next(iter(comparison.cases), {})]
        controls.timing_controls(settings, () if has_own_dtype else DTYPES, "play", _change)
    comparison = fitting.with_sliders(comparison, settings, keep_listed=draft.mode == "Code")
    return plan.complete(settings.changed(comparison=comparison, folder=os.getcwd(), card=controls.chosen_card()))


def _run(request: Request) -> None:
    runs.start_and_show("playground", request)


def _equation(draft: Draft, request: Request | None) -> None:
    hint = "Any einsum equation. An ellipsis becomes one axis named batch."
    editor.field(st.text_input, "Equation", draft, "equation", "play", help=hint)
    if request and (comparison := request.comparison):
        forms = [f"{snippet.code}  # {snippet.name}" for snippet in comparison.variants]
        st.code("\n".join([comparison.inputs, "", *forms]), wrap_lines=True)
        st.button(
            "Edit as code", icon=":material/edit:", on_click=lambda: state.update(draft=Draft.of(comparison, request))
        )


def render() -> None:
    draft, code_is_off = _load_draft(), runs.why_code_is_off()
    request, refusal = None, code_is_off and Refused(code_is_off)
    try:
        request = _prepare(draft)
    except Refused as error:
        refusal = refusal or error
    _keep(draft)

    with widgets.row():
        modes = ["Code", "Einsum equation"]
        editor.field(
            st.segmented_control,
            "Mode",
            draft,
            "mode",
            "play",
            options=modes,
            required=True,
            label_visibility="collapsed",
        )
        _open_menu()
        file = write_comparison(request.comparison) if request and request.comparison else ""
        st.download_button(
            "Download", file, "comparison.toml", icon=":material/download:", disabled=not file, on_click="ignore"
        )
        st.space("stretch")
        # Never disabled for a fault in the draft: the click may arrive together with the edit that mends it.
        pressed = st.button("Run", type="primary", icon=":material/play_arrow:", disabled=bool(code_is_off))
    if pressed and request:
        _run(request)
        state.editing = not runs.shown_run("playground")
    folder = runs.shown_run("playground")
    if frame.query() != (query := {"draft": [draft.id], **({"run": [folder.id]} if folder else {})}):
        st.query_params.from_dict(query)
    with st.container():
        frame.show_notices()
        if refusal:
            frame.show_refusal(refusal)
        elif request and request.comparison and draft.mode == "Code" and not folder:
            for note in ComparisonSubject(request.comparison).held_notes(request):
                widgets.caption(note)
    if state.get("edited-draft") != (draft.id, draft.mode):
        state["edited-draft"], state.editing = (draft.id, draft.mode), True
    with st.expander("Your comparison", expanded=True, key="editing", on_change="rerun"):
        if draft.mode == "Code":
            editor.show(draft)
        else:
            _equation(draft, request)
        st.caption("This code runs on the server's machine, as the user who started it.")
    if folder:
        result_view.show(folder, request)


if __name__ == "__main__":
    frame.navigate()
