"""A run as an answer: the headline, the chart, the table, and then the detail."""

import functools
import textwrap
from collections.abc import Callable
from typing import Any

import streamlit as st

from kernels.analysis import tuned_code, tuning
from kernels.analysis.account import finding
from kernels.analysis.cautions import PASSING, warnings
from kernels.analysis.crossovers import values_to_try
from kernels.analysis.growth import memory_growth
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.analysis.standing import open_lines
from kernels.report import charts, tables, text, tuning_view, why_view
from kernels.schema.request import Line, Request
from kernels.storage import store
from kernels.subjects import subject_of
from pages.parts import candidates, fields, frame, model_result, result_details, runs, why, widgets
from pages.parts.chart import chart
from pages.parts.view import Seen

_ENDINGS = {"stopped": "Stopped.", "interrupted": "Interrupted.", "failed": "The run failed."}
_UNTIMED_FIELDS = {
    "budget",
    "timeout",
    "stop_early",
    "explain",
    "crossover",
    "fail_if",
    "baseline",
    "folder",
    "quick",
    "tune",
}
_MOST_FAILURES = 3


def same_race(controls: Request | None, ran: Request) -> bool:
    """`controls` is None while they cannot be run."""
    return controls is not None and controls.model_dump(exclude=_UNTIMED_FIELDS) == ran.model_dump(
        exclude=_UNTIMED_FIELDS
    )


def _status(seen: Seen, stale: bool) -> None:
    folder = seen.folder
    state, task = folder.state(), folder.active_task()
    if task or folder.version() != seen.version:
        now = folder.state(task or "measure")
        runs.follow(folder.id, folder.version, seen.version, (now.progress, now.message), lambda: runs.stop(folder))
    elif state.status in _ENDINGS:
        kept = "What had finished is kept." if seen.result.points else "Nothing had been measured."
        st.warning(text.markdown(f"{_ENDINGS[state.status]} {state.message} {kept}"), icon=":material/stop_circle:")
    for ended in (folder.state("more"), folder.state("crossover")):
        if ended.status == "failed" and not task:
            st.warning(text.markdown(ended.message), icon=":material/stop_circle:")
    if stale:
        st.badge(
            "These results no longer match the controls. Press Run.", icon=":material/sync_problem:", color="orange"
        )
    elif seen.result.request.quick:
        st.badge("A quick Live result, from few samples. Press Run before you quote it.", icon=":material/bolt:")


def show_failures(result: Result) -> None:
    """In brief, above the chart. The table below has them in full."""
    found = {
        "The inputs" if tables.is_of_the_inputs(reason) else result.name(line): reason
        for line, reason in tables.first_failures(result).items()
    }
    told = [f"{name} {textwrap.shorten(reason, 170, placeholder='…')}" for name, reason in found.items()]
    if rest := list(found)[_MOST_FAILURES:]:
        told[_MOST_FAILURES:] = [f"Also failed: {', '.join(rest)}."]
    if told:
        st.error("  \n".join(map(widgets.prose, told)), icon=":material/error:")


def _doubts(seen: Seen, again: Callable[[], object] | None) -> None:
    """Each with what it means for the answer, and with a button where one is the remedy."""
    if not (cautions := warnings(seen.result)):
        return
    kinds = {caution.kind for caution in cautions}
    with widgets.row(gap="xsmall"):
        lines = [f":orange[:material/warning:] {widgets.prose(f'{each.message} {each.remedy}')}" for each in cautions]
        st.caption("  \n".join(lines), width="stretch")
        if "two_clusters" in kinds and seen.view.chart != "Samples" and "Samples" in charts.views(seen.result):
            fields.button("Show samples", functools.partial(setattr, seen.chosen, "chart", "Samples"), size="small")
        if again and kinds & PASSING and not seen.result.run.state.active:
            fields.button("Run again", again, icon=":material/replay:", size="small", key="run-after-a-doubt")


def _control(seen: Seen, name: str) -> tuple[str, str, fields.Change]:
    return f"{name}-{seen.folder.id}", getattr(seen.view, name), functools.partial(setattr, seen.chosen, name)


def _table_menus(seen: Seen, with_baseline: bool = True) -> None:
    def menu(label: str, name: str, options: dict[str, str]) -> None:
        # As wide as its longest choice, which a menu would otherwise cut.
        width = min(620, 70 + 8 * max(map(len, options.values())))
        look: dict[str, Any] = {"format_func": options.get, "label_visibility": "collapsed", "width": width}
        fields.field(st.selectbox, label, *_control(seen, name), options=list(options), **look)

    with widgets.row(gap="xsmall"):
        if seen.result.grid.axes:
            opening = "At" if seen.result.request.model or not with_baseline else "Table at"
            menu("Size", "case", {name: f"{opening} {name}" for name in seen.cases})
        if with_baseline and not seen.result.request.model:
            choices = seen.result.baseline_choices()
            menu("Baseline", "baseline", {choice: f"Baseline: {label}" for choice, label in choices.items()})


def _tuning(result: Result, line: Line) -> None:
    st.markdown(widgets.prose(" ".join(tuning.account(result, line))))
    widgets.table(tuning_view.choices(result, line))
    if code := tuned_code.code(result, line):
        st.code(code)
    widgets.table(tuning_view.failures(result, line))


def _next_steps(seen: Seen) -> None:
    folder, result = seen.folder, seen.result

    def offer(task: store.Task, label: str, icon: str, hint: str) -> None:
        add, is_busy = functools.partial(runs.add_to, folder, task), bool(folder.active_task())
        fields.button(label, add, icon=f":material/{icon}:", help=hint, disabled=is_busy)

    with widgets.row():
        is_closed = folder.is_example or result.run.notes.imported or subject_of(result.request).why_not_again
        if not (is_closed or result.run.state.active or result.request.model):
            if values_to_try(result):
                hint = "Adds sizes where the lead changes, until its two sides are within 1.5 times of each other."
                offer("crossover", "Find the crossover", "swap_horiz", hint)
            if open_lines(result):
                hint = "Spends more time on what is too close to call, or else on the widest ranges."
                offer("more", "More samples", "add", hint)
        frame.link("history", "Slide", seen.link(present="1"), icon=":material/slideshow:")


def show(seen: Seen, again: Callable[[], object] | None = None, stale: bool = False) -> None:
    """`again` starts the same race anew. Each part has a container, so that the chart keeps its place."""
    result = seen.result
    with st.container(gap="xsmall"):
        with st.container():
            _status(seen, stale)
        with st.container(gap="xsmall"):
            if result.points:
                st.subheader(widgets.prose(headline(result, above_warnings=True)), anchor=False)
            with st.container(gap="xsmall"):
                show_failures(result)
                _doubts(seen, again)
            if result.timed:
                fields.switch("View", *_control(seen, "chart"), list(charts.views(result)))
        if result.request.seeks_speed_ups and seen.view.chart == "Ranking":
            bars, recipes = st.container(key="bars-and-recipes").columns([3, 2])
            with bars:
                chart(seen.figure(), "result-chart", seen.file_name())
            with recipes:
                model_result.show_recipes(seen)
        elif seen.view.chart == why_view.NAME:
            why.show_chart(seen)
        else:
            chart(seen.figure(), "result-chart", seen.file_name())
        if seen.view.chart == "Layers":
            _table_menus(seen)
            model_result.show_layers(seen)
        elif seen.view.chart == why_view.NAME:
            _table_menus(seen)
            why.show_details(seen)
        elif line := tuning_view.views(result).get(seen.view.chart):
            _table_menus(seen, with_baseline=False)
            _tuning(result, line)
        elif result.timed:
            _table_menus(seen)
            widgets.table(tables.timings(result, seen.case))
            for told in filter(None, [tables.pairing_note(result, seen.case), *tables.approximations(result)]):
                widgets.caption(told)
            model_result.show_call(seen)
            widgets.table(tables.means(result))
            if growth := memory_growth(result):
                st.markdown(widgets.prose(growth))
            _next_steps(seen)
    for line in tuning.lines(result):  # Where there is no view to show them in.
        if not (result.timed and tuning.searches(result, line)):
            _tuning(result, line)
    if rows := tables.untimed(result):
        heading = "Not ranked" if result.candidates else "Left out" if result.request.model else "Without a time"
        st.markdown(f"**{heading}**")
        widgets.table(rows)
    candidates.show_sources(seen)
    if result.points:
        with st.expander("The full answer, and notes"):
            st.markdown(widgets.prose(finding(result)))
            if details := tables.details(result):
                st.caption("  \n".join(map(widgets.prose, details)))
        result_details.show(seen)
