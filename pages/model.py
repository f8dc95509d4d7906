"""Model: make my model faster, or judge rewrites of it."""

import functools
import os
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kernels.commands.links import Query
from kernels.common import model_source, units
from kernels.common.errors import Refused
from kernels.common.messages import MODE, PASS, TRAIN
from kernels.experiment import FLOATS
from kernels.report import text
from kernels.runner.planning import plan
from kernels.schema.request import ModelFile, Request
from kernels.storage import model_drafts, store
from kernels.subjects import model_files, subject_of
from kernels.subjects.comparison_file import MAX_FILE_BYTES
from kernels.subjects.interface import Subject
from pages.parts import axis_controls, candidates, controls, fields, frame, result_view, runs, widgets
from pages.parts.chart import chart
from pages.parts.editor import editor
from pages.parts.tab import Tab
from pages.parts.view import Seen

_FORWARD, _GENERATE, _PROMPT = "Forward", "Generate", "_PROMPT"


class ModelPage:
    def __init__(self) -> None:
        self.draft = model_drafts.ModelDraft.of(model_files.example(next(iter(model_files.EXAMPLES))))
        self._kept = self.draft.request
        """An example is stored only once it is edited."""
        self.shown, self.hub_name = runs.Shown(), ""
        self.run_pressed = self.refused = False
        self._editing = candidates.Editing(self.draft)
        self._other_tasks: dict[tuple[str, bool], model_drafts.ModelDraft] = {}

    @property
    def editing(self) -> candidates.Editing:
        if self._editing.draft is not self.draft:
            self._editing = candidates.Editing(self.draft)
        return self._editing

    @property
    def file(self) -> ModelFile:
        assert self.draft.request.model
        return self.draft.request.model

    def subject(self) -> Subject:
        return subject_of(self.draft.request)

    @property
    def request(self) -> Request:
        """The file's numbers, with those that the sidebar has changed."""
        asked, subject = self.draft.request, self.subject()
        axes, usual = subject.axes(), subject.held([])
        sweep = {name: values for name, values in asked.sweep.items() if name in axes}
        fixed = {name: asked.fixed.get(name, value) for name, value in usual.items() if name not in sweep}
        if self.file.candidates and asked.fixed.get(MODE) == TRAIN:
            fixed[MODE] = TRAIN
        drop = asked.max_score_drop if subject.has_score() else None
        return asked.changed(sweep=sweep, fixed=fixed, max_score_drop=drop)

    def change(self, **changes: Any) -> None:
        """Only what differs from the file is kept, so that a number which is retyped there takes effect."""
        request, usual = self.request.changed(**changes), self.subject().held([])
        fixed = {name: value for name, value in request.fixed.items() if usual.get(name) != value}
        self.draft.request = request.changed(fixed=fixed)

    def set_train_mode(self, is_on: bool) -> None:
        others = {name: value for name, value in self.request.fixed.items() if name != MODE}
        self.change(fixed=others | ({MODE: TRAIN} if is_on else {}))

    def type_source(self, source: str) -> None:
        before, asked = self.subject().held([]), self.draft.request
        self.draft.request = asked.changed(model=self.file.model_copy(update={"source": source}))
        after = self.subject().held([])
        retyped = {name for name in before if name in after and after[name] != before[name]}
        kept = {
            key: {name: each for name, each in getattr(asked, key).items() if name not in retyped}
            for key in ("sweep", "fixed")
        }
        self.draft.request = self.draft.request.changed(**kept)

    def open(self, file: ModelFile) -> None:
        self.draft, self.refused = model_drafts.ModelDraft.of(file), False
        self.shown.clear()

    def upload(self, data: bytes, name: str) -> None:
        """Candidates that were uploaded first are meant for it. An example's are not."""
        file, own = model_files.read_model(data, name), self.file.candidates
        of_examples = [each for title in model_files.EXAMPLES for each in model_files.example(title).candidates]
        self.open(file.model_copy(update={"candidates": [each for each in own if each not in of_examples]}))

    def open_link(self, link: Query) -> None:
        if not link:  # The menu's link leads back to what was open.
            return
        if stored := model_drafts.load(link.get("draft", [""])[-1]):
            self.draft, self._kept = stored, stored.request
        elif (folder := store.find(link.get("run", [""])[-1])) and (ran := folder.header().request).model:
            self.draft = model_drafts.ModelDraft.of_a_run(ran)
        self.shown.open(link)

    @property
    def prompt(self) -> str | None:
        """None unless the file generates from one."""
        return model_source.text_of(self.file.source, _PROMPT)

    def choose_task(self, task: str) -> None:
        """Each has a draft of its own, so that going back and forth loses no edit."""
        self.keep()
        name, generates = self.file.name, task == _GENERATE
        self._other_tasks[name, not generates] = self.draft
        self.open(model_files.from_hub(name, generates))
        self.draft = self._other_tasks.get((name, generates), self.draft)

    def type_prompt(self, prompt: str) -> None:
        if not prompt.strip():
            raise Refused("The prompt is empty. Type a few words.")
        self.type_source(model_source.with_text(self.file.source, _PROMPT, prompt))

    def keep(self) -> None:
        if self.draft.request != self._kept:
            model_drafts.save(self.draft)
            self._kept = self.draft.request

    def press_run(self) -> None:
        self.run_pressed = True


def _hub_form(tab: Tab, page: ModelPage) -> None:
    with st.form("hub", border=False), widgets.row(vertical_alignment="bottom"):  # A form, so that Enter opens it.
        name = functools.partial(setattr, page, "hub_name")
        about = "It is downloaded when you press Run. Code from its repository is never run."
        look: dict[str, Any] = {"placeholder": "distilbert/distilgpt2", "help": about, "autocomplete": "off"}
        fields.field(st.text_input, "Name a Hugging Face or timm model", "hub-name", page.hub_name, name, **look)
        st.form_submit_button(
            "Open", on_click=tab.clicks.append, args=[lambda: page.open(model_files.from_hub(page.hub_name))]
        )


def _examples(page: ModelPage) -> None:
    def open_example(title: str) -> None:
        page.open(model_files.example(title))

    with widgets.row(gap="xsmall"):
        st.caption("Or take an example:", width="content")
        for title in model_files.EXAMPLES:
            fields.button(title, functools.partial(open_example, title), size="small")


def _sources(tab: Tab, page: ModelPage, named: DeltaGenerator, uploaded: DeltaGenerator) -> None:
    with named, st.container(gap="xsmall"):
        _hub_form(tab, page)
        _examples(page)
    with uploaded:
        fields.upload("Or upload a model file", "upload", "py", page.upload, MAX_FILE_BYTES // 2**20)


def _start(tab: Tab, page: ModelPage, has_a_run: bool) -> None:
    """The choice of a model, and Run. The choice folds into a menu once there is a run to look at."""
    with st.container():
        if not has_a_run:
            st.subheader("Find what makes a PyTorch model faster", anchor=False)
            _sources(tab, page, *st.container(border=True).columns([2, 1]))
    name, count = text.markdown(page.file.name), len(page.file.candidates)
    does = "tries each speed-up that applies, checks it, and gives you the lines to paste. It takes minutes."
    if count:
        does = f"checks {units.counted(count, 'candidate')} against the model, and ranks those that are right."
    with widgets.row():
        if has_a_run:
            menu = st.popover("Start from", icon=":material/folder_open:", key=f"menu-{page.draft.id}")
            _sources(tab, page, menu, menu)
            st.caption(name, width="stretch")
        else:
            st.markdown(f"**{name}** is open. Run {does}", width="stretch")
        is_off = bool(runs.why_code_is_off())
        fields.button("Run", page.press_run, type="primary", icon=":material/play_arrow:", disabled=is_off)


def _sidebar(tab: Tab, page: ModelPage) -> None:
    subject, key = page.subject(), page.draft.id
    if model_files.is_from_transformers(page.file):
        task = _FORWARD if page.prompt is None else _GENERATE
        fields.switch("Task", f"{key}-task", task, page.choose_task, [_FORWARD, _GENERATE])
    if page.prompt is not None:
        about = "It is cut or repeated to the length that prompt_tokens gives."
        fields.field(st.text_area, "Prompt", f"{key}-prompt", page.prompt, page.type_prompt, help=about)
    axis_controls.show(subject.axes(), subject, page, key)
    if PASS in page.request.fixed and page.prompt is None:
        axis_controls.show_held(subject.axes()[PASS], page, f"{key}-pass")
    if page.file.candidates and MODE not in subject.held([]):
        is_on, about = (
            page.request.fixed.get(MODE) == TRAIN,
            "Batch norms then use the batch's statistics, as in KernelBench.",
        )
        fields.field(st.toggle, "Train mode", f"{key}-mode", is_on, page.set_train_mode, help=about)
    controls.backend_control(page, ["torch"], key)
    controls.card_control(tab)
    controls.dtype_control(page, FLOATS, key)
    if subject.has_score():
        fields.number(
            "Most that the score may drop",
            f"{key}-max_score_drop",
            page.request.max_score_drop,
            lambda drop: page.change(max_score_drop=drop),
            placeholder="Such as 0.01",
            help="An approximate recipe is recommended only within this. The Score view shows what each costs.",
        )
    controls.more_options(page, key, lambda: None)


def _request(tab: Tab, page: ModelPage) -> Request:
    tab.require_readable(page.draft.id)
    if reason := runs.why_code_is_off():
        raise Refused(reason)
    return plan.complete(page.request.changed(folder=os.getcwd(), card=tab.card, explain=True))


def _form(page: ModelPage, seen: Seen | None) -> None:
    """It folds away for each new run, unless that leaves nothing else to look at."""
    is_alone = not seen or not (seen.result.timed or seen.result.run.state.active)
    key = f"form-{page.draft.id}-{page.shown.run}-{is_alone}"
    count = len(page.file.candidates)
    if (
        form := st.expander(
            "Your model" + " and its candidates" * bool(count), expanded=is_alone, key=key, on_change="rerun"
        )
    ).open:
        model, rewrites = form.columns([1, 1] if count else [2, 1])
        with model:
            about = (
                "Model builds it, and get_inputs gives the arguments of a call, or get_examples your real batches. "
                "call(model, ...) may say what to time, and score(model) may give its accuracy. "
                "Each number at the top gets a slider."
            )
            editor("Model file", f"{page.draft.id}-source", page.file.source, page.type_source, help=about)
            in_the_file = page.subject().held([])
            for name in (
                name for name in in_the_file if name != PASS and page.request.fixed.get(name) != in_the_file[name]
            ):
                widgets.caption(f"The sidebar sets `{name}`, in place of the {in_the_file[name]} that is written here.")
            st.caption("This code runs on the server's machine, as the user who started it.")
        with rewrites:
            candidates.show_form(page.editing)


def render(tab: Tab) -> None:
    page = tab.state(ModelPage)
    with tab.refusals_as_notices():
        if (link := tab.take_link()) is not None:
            page.open_link(link)
        page.keep()
    with st.sidebar.container(gap="xsmall"):
        _sidebar(tab, page)
    request, refusal = None, None
    try:
        request = _request(tab, page)
    except Refused as error:
        refusal = error
    pressed, page.run_pressed = page.run_pressed, False
    page.refused = not request and (page.refused or pressed)
    with tab.refusals_as_notices():
        if request and pressed:
            page.shown.start(request)
    folder = page.shown.folder(tab)
    frame.write_url({"draft": [page.draft.id], **page.shown.query()})

    seen = Seen(folder, page.shown.view) if folder else None
    _start(tab, page, has_a_run=bool(seen))
    is_blocked = page.refused or runs.why_code_is_off()
    with st.container():
        frame.show_notices()
        if refusal and is_blocked:
            frame.show_refusal(refusal)
        page.shown.follow_unseen()
        if seen and not seen.result.timed:  # The open code would push the cause off the screen.
            result_view.show_failures(seen.result)
    _form(page, seen)
    with st.container():
        if refusal and not is_blocked:
            widgets.caption(f"Not ready to run. {refusal}")
    if seen:
        ran = seen.result.request
        # A run from the command line may have settings that this page has no control for.
        is_as_opened = page.draft.request == model_drafts.ModelDraft.of_a_run(ran).request
        result_view.show(seen, page.press_run, not (is_as_opened or result_view.same_race(request, ran)))
    else:
        chart(None, "result-chart")
    if request:
        runs.expect(request)


if __name__ == "__main__":
    frame.navigate()
