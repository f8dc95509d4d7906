"""A run as an answer: the headline, the chart, the table, and then the detail."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from kernels.analysis.cautions import warnings
from kernels.analysis.crossovers import values_to_try
from kernels.analysis.finding import finding
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.analysis.standing import open_lines
from kernels.model.request import Request
from kernels.report import charts, tables, text
from kernels.storage import store
from pages.parts import result_details, runs, widgets
from pages.parts.chart import chart

_ENDINGS = {"stopped": "Stopped.", "interrupted": "Interrupted.", "failed": "The run failed."}
_UNTIMED_FIELDS = {"budget", "timeout", "stop_early", "explain", "crossover", "baseline", "folder"}


def same_race(one: Request, other: Request) -> bool:
    return one.model_dump(exclude=_UNTIMED_FIELDS) == other.model_dump(exclude=_UNTIMED_FIELDS)


def _status(folder: store.RunFolder, drawn: object, stale: bool) -> None:
    state, task = folder.state(), folder.active_task()
    if task or folder.version() != drawn:
        now = folder.state(task or "measure")
        runs.follow(folder.id, folder.version, drawn, (now.progress, now.message), lambda: runs.stop(folder))
    elif state.status in _ENDINGS:
        message = f"{_ENDINGS[state.status]} {state.message} The sizes that had finished are kept."
        st.warning(text.markdown(message), icon=":material/stop_circle:")
    for ended in (folder.state("more"), folder.state("crossover")):
        if ended.status == "failed" and not task:
            st.warning(text.markdown(ended.message), icon=":material/stop_circle:")
    if stale:
        st.badge(
            "These results no longer match the controls. Press Run.", icon=":material/sync_problem:", color="orange"
        )


def _chosen(key: str, options: list[Any], default: Any) -> Any:
    chosen = st.session_state.get("view-choices", {}).get(key)
    return chosen if chosen in options else default


def _choice(widget: Callable[..., Any], label: str, key: str, options: list[Any], default: Any, **more: Any) -> Any:
    """Follows its default, such as the last case so far, until the user picks."""

    def pick(value: Any) -> None:
        st.session_state.setdefault("view-choices", {})[key] = value

    value = _chosen(key, options, default)
    # A new default gets a new widget, or the browser would report the old one as the user's pick.
    widgets.bound(widget, label, f"{key}-{default}", value, pick, options=options, label_visibility="collapsed", **more)
    return value


def _with_chosen_baseline(folder: store.RunFolder) -> tuple[Result, dict[str, str]]:
    result = Result(folder.read())
    lines = {f"{line.variant}@{line.backend}": result.label(line) for line in result.lines}
    chosen = _chosen(f"baseline-{folder.id}", list(lines), "")
    return Result(result.run, chosen) if chosen else result, lines


def _toolbar(folder: store.RunFolder, result: Result, lines: dict[str, str]) -> tuple[str, int, str]:
    views, cases = list(charts.views(result)), result.measured_cases
    current = "@".join(result.baseline or ())
    with widgets.row():
        view = _choice(st.segmented_control, "View", "view", views, views[0], required=True, format_func=text.markdown)
        # Many views take up most of the row, so the menus share what is left.
        is_crowded = len(views) > 5
        widths = ("stretch", "stretch") if is_crowded else (220, 280)
        if not is_crowded:
            st.space("stretch")
        case = cases[-1]
        if result.grid.axes:
            shown = {each: f"At {result.grid.name(each)}" for each in cases}
            last = result.ok[-1].case
            case = _choice(
                st.selectbox, "Size", f"case-{folder.id}", cases, last, format_func=shown.get, width=widths[0]
            )
        named = {choice: f"Baseline: {label}" for choice, label in lines.items()}
        key = f"baseline-{folder.id}"
        baseline = _choice(st.selectbox, "Baseline", key, list(lines), current, format_func=named.get, width=widths[1])
    return view, case, baseline


def _refinements(folder: store.RunFolder, result: Result, case: int) -> None:
    is_busy = bool(folder.active_task())

    def offer(task: store.Task, label: str, icon: str, hint: str) -> None:
        st.button(
            label, icon=f":material/{icon}:", help=hint, disabled=is_busy, on_click=runs.add_to, args=[folder, task]
        )

    with widgets.row():
        if not (folder.is_example or result.run.notes.imported or result.run.state.active):
            if values_to_try(result):
                hint = "Adds sizes where the lead changes, until its two sides are within 1.5 times of each other."
                offer("crossover", "Find the crossover", "swap_horiz", hint)
            if open_lines(result):
                hint = "Adds four times the sampling time to the unresolved points, or else to the wide intervals."
                offer("more", "More samples", "add", hint)
        if note := tables.pairing_note(result, case):
            widgets.caption(note)


def show_caveats(result: Result) -> None:
    widgets.warnings([f"{each.message} {each.remedy}" for each in warnings(result)])
    if rows := tables.not_run(result):
        st.markdown("**Did not run**")
        widgets.table(rows)


def show(folder: store.RunFolder, controls: Request | None = None) -> None:
    """`controls` is what the page would run now. Each part has a container, so that the chart keeps its place."""
    drawn = folder.version()
    result, lines = _with_chosen_baseline(folder)
    with st.container(gap="small"):
        with st.container():
            _status(folder, drawn, stale=controls is not None and not same_race(controls, result.request))
        with st.container(gap="small"):
            if result.points:
                st.subheader(widgets.prose(headline(result)), anchor=False)
            view, case, baseline = _toolbar(folder, result, lines) if result.ok else ("", 0, "")
        figure = charts.views(result)[view](case) if result.ok else None
        chart(figure, "result-chart", f"{folder.id}/{view}")
        if result.ok:
            widgets.table(tables.timings(result, case))
            widgets.table(tables.means(result))
            _refinements(folder, result, case)
    show_caveats(result)
    if result.points:
        with st.expander("The full finding, and notes"):
            st.markdown(widgets.prose(finding(result)))
            if details := tables.details(result):
                st.caption("  \n".join(map(text.markdown, details)))
        result_details.show(folder, result, case, baseline)
