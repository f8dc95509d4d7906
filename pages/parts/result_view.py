"""A run as an answer: the headline, the chart, the table, and then the detail."""

import functools
import textwrap
from typing import Any

import streamlit as st

from kernels.analysis.account import finding
from kernels.analysis.cautions import warnings
from kernels.analysis.crossovers import values_to_try
from kernels.analysis.growth import memory_growth
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.analysis.standing import open_lines
from kernels.report import charts, tables, text
from kernels.request import Request
from kernels.storage import store
from kernels.subjects import subject_of
from pages.parts import fields, frame, result_details, runs, widgets
from pages.parts.chart import chart
from pages.parts.view import Seen

_ENDINGS = {"stopped": "Stopped.", "interrupted": "Interrupted.", "failed": "The run failed."}
_UNTIMED_FIELDS = {"budget", "timeout", "stop_early", "explain", "crossover", "fail_if", "baseline", "folder"}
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
        kept = "The sizes that had finished are kept." if seen.result.points else "Nothing had been measured."
        st.warning(text.markdown(f"{_ENDINGS[state.status]} {state.message} {kept}"), icon=":material/stop_circle:")
    for ended in (folder.state("more"), folder.state("crossover")):
        if ended.status == "failed" and not task:
            st.warning(text.markdown(ended.message), icon=":material/stop_circle:")
    if stale:
        st.badge(
            "These results no longer match the controls. Press Run.", icon=":material/sync_problem:", color="orange"
        )


def _failures(result: Result) -> None:
    """In brief, above the chart. The table below has them in full."""
    found = list(tables.first_failures(result).items())
    told = [
        f"**{text.markdown(result.name(line))}** {text.markdown(textwrap.shorten(reason, 170, placeholder='…'))}"
        for line, reason in found[:_MOST_FAILURES]
    ]
    if rest := [result.name(line) for line, _ in found[_MOST_FAILURES:]]:
        told.append(text.markdown(f"Also failed: {', '.join(rest)}."))
    if told:
        st.error("  \n".join(told), icon=":material/error:")


def _toolbar(seen: Seen) -> None:
    result, views = seen.result, list(charts.views(seen.result))

    def control(name: str) -> tuple[str, str, fields.Change]:
        return f"{name}-{seen.folder.id}", getattr(seen.view, name), functools.partial(setattr, seen.chosen, name)

    def menu(label: str, name: str, options: dict[str, str], width: int | str) -> None:
        look: dict[str, Any] = {"format_func": options.get, "label_visibility": "collapsed", "width": width}
        fields.field(st.selectbox, label, *control(name), options=list(options), **look)

    with widgets.row():
        fields.switch("View", *control("chart"), views)
        # Many views take up most of the row, so the menus share what is left.
        is_crowded = len(views) > 5
        widths = ("stretch", "stretch") if is_crowded else (220, 280)
        if not is_crowded:
            st.space("stretch")
        if result.grid.axes:
            menu("Size", "case", {name: f"At {name}" for name in seen.cases}, widths[0])
        lines = {choice: f"Baseline: {label}" for choice, label in result.baseline_choices().items()}
        menu("Baseline", "baseline", lines, widths[1])


def _next_steps(seen: Seen) -> None:
    folder, result = seen.folder, seen.result

    def offer(task: store.Task, label: str, icon: str, hint: str) -> None:
        add, is_busy = functools.partial(runs.add_to, folder, task), bool(folder.active_task())
        fields.button(label, add, icon=f":material/{icon}:", help=hint, disabled=is_busy)

    with widgets.row():
        is_closed = folder.is_example or result.run.notes.imported or subject_of(result.request).why_not_again
        if not (is_closed or result.run.state.active):
            if values_to_try(result):
                hint = "Adds sizes where the lead changes, until its two sides are within 1.5 times of each other."
                offer("crossover", "Find the crossover", "swap_horiz", hint)
            if open_lines(result):
                hint = "Adds four times the sampling time to the unresolved points, or else to the wide intervals."
                offer("more", "More samples", "add", hint)
        frame.link("history", "Slide", seen.link(present="1"), icon=":material/slideshow:")
        if note := tables.pairing_note(result, seen.case):
            widgets.caption(note)


def show(seen: Seen, stale: bool = False) -> None:
    """Each part has a container, so that the chart keeps its place."""
    result = seen.result
    with st.container(gap="small"):
        with st.container():
            _status(seen, stale)
        with st.container(gap="small"):
            if result.points:
                st.subheader(widgets.prose(headline(result)), anchor=False)
            with st.container():
                _failures(result)
            if result.timed:
                _toolbar(seen)
        chart(seen.figure(), "result-chart", seen.file_name())
        if result.timed:
            widgets.table(tables.timings(result, seen.case))
            for told in tables.approximations(result):
                widgets.caption(told)
            widgets.table(tables.means(result))
            if growth := memory_growth(result):
                st.markdown(widgets.prose(growth))
            _next_steps(seen)
    widgets.warnings([f"{each.message} {each.remedy}" for each in warnings(result)])
    if rows := tables.untimed(result):
        st.markdown("**Without a time**")
        widgets.table(rows)
    if result.points:
        with st.expander("The full finding, and notes"):
            st.markdown(widgets.prose(finding(result)))
            if details := tables.details(result):
                st.caption("  \n".join(map(text.markdown, details)))
        result_details.show(seen)
