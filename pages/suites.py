"""Suites: judge many problems at once, read fast_p, and compare two generators."""

import functools
import shlex
from typing import Any

import streamlit as st

from kernels.analysis import suite as analysis
from kernels.common.errors import Refused
from kernels.common.messages import MODE, TRAIN
from kernels.report import naming, suite_view, text
from kernels.schema.suite import Asked, Suite
from kernels.storage import store, suites
from kernels.suites import background, finding
from pages.parts import fields, frame, runs, widgets
from pages.parts.chart import chart
from pages.parts.tab import Tab

_ENDINGS = {"stopped": "Stopped.", "interrupted": "Interrupted.", "failed": "It failed."}
_LAYOUT = (
    "A problem is a model file, as in KernelBench. Its candidates are the files in a folder of its name, such as "
    "`rewrites/19_ReLU/`, or files named as KernelBench names them: `level_1_problem_19_sample_0_kernel.py`."
)
_ALONE = "Compare with another suite"


class Form:
    def __init__(self) -> None:
        self.problems = self.candidates = self.sets = ""
        self.in_train_mode = False

    def asked(self) -> Asked:
        try:
            sets = shlex.split(self.sets.replace(", ", " "))
        except ValueError as error:
            raise Refused(f"The numbers cannot be read: {error}. Write them as batch_size=16.") from None
        folders = (each.strip().strip("'\"") for each in (self.problems, self.candidates))
        return finding.asked_for(next(folders), next(folders), sets + [f"{MODE}={TRAIN}"] * self.in_train_mode, {})


def _start(tab: Tab, asked: Asked) -> None:
    if reason := runs.why_code_is_off():
        raise Refused(reason)
    tab.go("suites", {"suite": [background.start(asked)]})


def _show_form(tab: Tab) -> None:
    form = tab.state(Form)

    def line(label: str, name: str, placeholder: str) -> None:
        fields.line(label, name, getattr(form, name), functools.partial(setattr, form, name), placeholder=placeholder)

    st.subheader("Judge the rewrites of many problems", anchor=False)
    widgets.caption(_LAYOUT)
    with widgets.row(vertical_alignment="bottom"):
        line("Folder of problems", "problems", "KernelBench/level1")
        line("Folder of candidates", "candidates", "rewrites")
        line("Numbers to change", "sets", "batch_size=16")
    with widgets.row():
        is_off = bool(runs.why_code_is_off())
        fields.button(
            "Judge", lambda: _start(tab, form.asked()), type="primary", icon=":material/play_arrow:", disabled=is_off
        )
        choose = functools.partial(setattr, form, "in_train_mode")
        fields.field(st.toggle, "Train mode, as KernelBench judges", "train-mode", form.in_train_mode, choose)
    widgets.caption(runs.why_code_is_off() or "The folders are on the server's machine, and their code runs there.")


def _show_list() -> None:
    for suite in suites.listed():
        name, about, when = st.columns([4, 7, 2], vertical_alignment="center")
        with name:
            frame.link("suites", f"**{text.markdown(suite.title)}**", {"suite": [suite.id]})
        badge = f":orange-badge[{suite.state.status}] " * (suite.state.status != "done")
        about.caption(badge + text.markdown(analysis.headline(suite)))
        when.caption(f"{suite.created.astimezone():%Y-%m-%d %H:%M}")


def _status(tab: Tab, suite: Suite) -> None:
    def version() -> object:
        now = suites.find(suite.id)
        return now and now.state

    if suite.state.active:
        progress = suite.state.progress, suite.state.message
        runs.follow(suite.id, version, suite.state, progress, lambda: suites.ask_to_stop(suite.id))
    elif suite.state.status in _ENDINGS:
        with widgets.row():
            st.warning(text.markdown(f"{_ENDINGS[suite.state.status]} {suite.state.message} What was judged is kept."))
            fields.button("Resume", lambda: _start(tab, suite.asked), icon=":material/play_arrow:")


def _actions(tab: Tab, shown: list[Suite]) -> None:
    suite = shown[0]
    others = {"": _ALONE} | {each.id: f"Against {each.title}" for each in suites.listed() if each.id != suite.id}

    def compare(other: str) -> None:
        tab.go("suites", {"suite": [suite.id], **({"versus": [other]} if other else {})})

    def delete() -> None:
        suites.delete(suite.id)
        tab.go("suites", {})

    with widgets.row():
        frame.link("suites", "All suites", icon=":material/arrow_back:")
        st.space("stretch")
        if len(others) > 1:
            look: dict[str, Any] = {"format_func": others.get, "label_visibility": "collapsed", "width": 300}
            chosen = shown[-1].id if shown[-1].id in others else ""
            fields.field(st.selectbox, _ALONE, f"versus-{suite.id}", chosen, compare, options=list(others), **look)
        for name, (label, extension, mime) in suite_view.FORMATS.items():
            content, file = functools.partial(suite_view.export, suite, name), f"{naming.slug(suite.title)}.{extension}"
            st.download_button(label, content, file, mime, icon=":material/download:", on_click="ignore")
        with st.popover("Delete", icon=":material/delete:", disabled=suite.state.active):
            fields.button("Delete this suite, and keep its runs", delete)


def _show_problems(suite: Suite) -> None:
    kept = set(store.run_ids())
    links = [f"history?run={problem.run}" if problem.run in kept else "" for problem in suite.problems]
    widgets.table(suite_view.problems(suite), links)
    widgets.caption(suite_view.strays(suite))


def _show_suites(tab: Tab, shown: list[Suite]) -> None:
    _actions(tab, shown)
    with st.container():
        frame.show_notices()
        _status(tab, shown[0])
    told = analysis.comparison(*shown) if shown[1:] else f"{shown[0].title}: {analysis.headline(shown[0])}"
    st.subheader(widgets.prose(told), anchor=False)
    name, scores, reasons = (
        "-".join(naming.slug(each.title) for each in shown),
        suite_view.scores(shown),
        suite_view.reasons(shown),
    )
    left, right = st.container(key="bars-and-recipes").columns([3, 2])
    with left:
        chart(suite_view.curve(shown) if scores else None, "fast-p", f"{name}-fast-p", height=340)
    if reasons:
        with right:
            chart(reasons, "rejections", f"{name}-rejections", height=340)
    widgets.table(scores)
    for suite in shown:
        st.markdown(f"**The problems of {text.markdown(suite.title)}.** A name opens its run.")
        _show_problems(suite)


def render(tab: Tab) -> None:
    tab.take_link()
    url, shown = frame.query(), []
    with tab.refusals_as_notices():
        shown = [suites.named(url[key][-1]) for key in ("suite", "versus") if key in url]
    if shown:
        _show_suites(tab, shown)
        return
    _show_form(tab)
    frame.show_notices()
    _show_list()


if __name__ == "__main__":
    frame.navigate()
