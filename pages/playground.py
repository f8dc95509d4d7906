"""Playground: race your own code, or the forms of an einsum equation."""

import contextlib
import os
import secrets

import streamlit as st

from kernels.analysis.result import Result
from kernels.commands.links import Query
from kernels.common.errors import Refused
from kernels.experiment import DTYPES
from kernels.report import naming, tables
from kernels.runner.planning import plan
from kernels.schema.comparison import tidy_code
from kernels.schema.request import Request
from kernels.storage import drafts
from kernels.storage.drafts import Draft
from kernels.subjects.comparison import ComparisonSubject
from kernels.subjects.comparison_file import write_request
from kernels.subjects.comparison_rules import FRAMEWORKS
from pages.parts import (
    axis_controls,
    browser,
    controls,
    draft_form,
    draft_menu,
    fields,
    frame,
    pythons,
    result_view,
    runs,
    widgets,
)
from pages.parts.chart import chart
from pages.parts.open_draft import OpenDraft
from pages.parts.tab import Tab
from pages.parts.view import Seen


class Playground:
    def __init__(self) -> None:
        # Where others can visit, one person's draft is not the next one's start.
        latest = [] if runs.why_code_is_off() else drafts.recent(1)
        self.opened = OpenDraft(latest[0]) if latest else draft_menu.example(next(iter(draft_menu.examples())))
        self.shown = runs.Shown()
        self.pressed: set[str] = set()
        self.refused = False
        """The last press could not be carried out."""
        self.saved = "", "", ""

    def open(self, opened: OpenDraft) -> None:
        self.opened, self.refused = opened, False
        self.shown.clear()

    def set_mode(self, mode: str) -> None:
        self.opened.set_mode(mode)
        self.open(self.opened)  # The run that was shown answers the other mode's question.

    def open_stored(self, draft_id: str) -> None:
        if not (draft := drafts.load(draft_id)):
            raise Refused("That draft is not on this machine. To share a comparison, download it.")
        self.open(OpenDraft(draft))

    def open_link(self, link: Query) -> None:
        if not link:  # The menu's link leads back to what was open.
            link = {"draft": [self.opened.draft.id], **self.shown.query()}
        draft_id, example = link.get("draft", [""])[-1], link.get("example", [""])[-1]
        try:
            if example in draft_menu.examples() and not drafts.load(draft_id):
                self.open(draft_menu.example(example, draft_id))
            elif draft_id and (draft_id != self.opened.draft.id or self.opened.changed_elsewhere()):
                self.open_stored(draft_id)
        finally:
            self.shown.open(link)

    def query(self) -> Query:
        example = {"example": [self.opened.example]} if self.opened.example else {}
        return {"draft": [self.opened.draft.id], **example, **self.shown.query()}

    def answer_presses(self, request: Request | None) -> None:
        pressed, self.pressed = self.pressed, set()
        self.refused = not request and (self.refused or bool(pressed))
        if request and request.comparison and "Download" in pressed:
            asked = self.opened.request
            name = f"{naming.slug(request.comparison.title) or 'comparison'}.toml"
            file = write_request(
                asked.changed(comparison=request.comparison, card=request.card, baseline=request.baseline)
            )
            self.saved = name, file, secrets.token_hex(8)
        if request and "Run" in pressed:
            self.shown.start(request)


def _sidebar(tab: Tab, opened: OpenDraft) -> None:
    if opened.sidebar:
        (subject, axes), key = opened.sidebar, f"{opened.key}-{opened.draft.mode}"
        axis_controls.show(axes, subject, opened, key)
        controls.backend_control(opened, FRAMEWORKS, key)
        pythons.choose(opened, key)
        controls.card_control(tab)
        has_own_dtype = "dtype" in [*subject.listed(), *next(iter(subject.named_cases().values()), {})]
        controls.dtype_control(opened, () if has_own_dtype else DTYPES, key)
        controls.more_options(opened, key, lambda: axis_controls.show_rare(axes, subject, opened, key))


def _prepare(tab: Tab, opened: OpenDraft) -> Request:
    """Stores the draft, and draws the sidebar. Raises Refused."""
    try:
        comparison = opened.fit()
    finally:
        with tab.refusals_as_notices():
            if opened.keep():
                tab.notify("Another tab has changed this draft, so this one goes on as a copy. The menu has both.")
        with st.sidebar.container(gap="xsmall"):
            _sidebar(tab, opened)
    tab.require_readable(opened.key)
    if reason := runs.why_code_is_off():
        raise Refused(reason)
    request = plan.complete(
        opened.request.changed(comparison=comparison, folder=os.getcwd(), card=tab.card, baseline="")
    )
    with contextlib.suppress(Refused):  # A file's baseline holds for as long as there is such a variant.
        request = plan.complete(request.changed(baseline=opened.request.baseline))
    return request


def _toolbar(tab: Tab, page: Playground) -> None:
    opened = page.opened
    with widgets.row():
        draft_menu.show(tab, opened, page.open)
        # Never disabled for a fault in the draft: the click may arrive together with the edit that mends it.
        fields.button("Download", lambda: page.pressed.add("Download"), icon=":material/download:")
        # After the buttons, since it loads late and would push them from under the pointer.
        fields.switch("Mode", f"{opened.key}-mode", opened.draft.mode, page.set_mode, ["Code", "Einsum equation"])
        browser.save(*page.saved)
        st.space("stretch")
        is_off = bool(runs.why_code_is_off())
        fields.button(
            "Run", lambda: page.pressed.add("Run"), type="primary", icon=":material/play_arrow:", disabled=is_off
        )


def _equation(page: Playground, request: Request | None) -> None:
    hint = "Any einsum equation. An ellipsis becomes one axis named batch."
    opened = page.opened
    fields.line("Equation", *draft_form.attribute(opened.draft, opened.key, "equation"), help=hint)
    if request and (comparison := request.comparison):
        forms = [f"{snippet.code}  # {snippet.name}" for snippet in comparison.variants]
        st.code("\n".join([comparison.inputs, "", *forms]), wrap_lines=True)
        fields.button(
            "Edit as code",
            lambda: page.open(OpenDraft(Draft.of(opened.fit(), opened.request.changed(sweep={}, fixed={})))),
            icon=":material/edit:",
        )


def _failures(opened: OpenDraft, result: Result) -> dict[int | None, str]:
    """By row, for the variants that are still as they ran. One of the inputs is under None."""
    ran, found = result.request.comparison, dict[int | None, str]()
    for line, reason in tables.first_failures(result).items():
        if ran and tables.is_of_the_inputs(reason):
            found |= {None: reason} if tidy_code(opened.draft.inputs) == ran.inputs else {}
            continue
        for row, variant in enumerate(opened.rows):
            with contextlib.suppress(Refused):
                is_its_line = line.written == (variant.name, variant.framework)
                if is_its_line and ran and variant.snippet() in ran.variants:
                    found[row] = reason
    return found


def _form(page: Playground, request: Request | None, seen: Seen | None) -> None:
    """It folds away for each new run, unless that leaves nothing else to look at."""
    opened = page.opened
    is_alone = not seen or not (seen.result.timed or seen.result.run.state.active)
    key = f"form-{opened.key}-{opened.draft.mode}-{page.shown.run}-{is_alone}"
    if (form := st.expander("Your comparison", expanded=is_alone, key=key, on_change="rerun")).open:
        with form:
            if opened.draft.mode == "Code":
                draft_form.show(opened, _failures(opened, seen.result) if seen else {})
            else:
                _equation(page, request)
            st.caption("This code runs on the server's machine, as the user who started it.")


def render(tab: Tab) -> None:
    page = tab.state(Playground)
    if (link := tab.take_link()) is not None:
        with tab.refusals_as_notices():
            page.open_link(link)
    request, refusal = None, None
    try:
        request = _prepare(tab, page.opened)
    except Refused as error:
        refusal = error
    with tab.refusals_as_notices():
        page.answer_presses(request)
    folder = page.shown.folder(tab)
    frame.write_url(page.query())

    seen = Seen(folder, page.shown.view) if folder else None
    # Above the form only once it matters, or the form would jump about while the user types.
    is_urgent = page.refused or bool(runs.why_code_is_off())
    _toolbar(tab, page)
    with st.container():
        frame.show_notices()
        if refusal and is_urgent:
            frame.show_refusal(refusal)
        elif request:
            pythons.warn(request)
        page.shown.follow_unseen()
    _form(page, request, seen)
    with st.container():
        if refusal and not is_urgent:
            widgets.caption(f"Not ready to run. {refusal}")
        elif request and request.comparison and page.opened.draft.mode == "Code" and not seen:
            for note in ComparisonSubject(request.comparison).held_notes(request):
                widgets.caption(note)
    if seen:
        result_view.show(seen, lambda: page.pressed.add("Run"), not result_view.same_race(request, seen.result.request))
    else:
        chart(None, "result-chart")
    if request:
        runs.expect(request)


if __name__ == "__main__":
    frame.navigate()
