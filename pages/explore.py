"""Explore: choose an operation, shapes and backends, and race them."""

import time
from typing import Any

import streamlit as st

from kernels import experiments, links
from kernels.backend import Backend
from kernels.experiment import Choice, Experiment
from kernels.model import units
from kernels.model.axes import between
from kernels.model.cases import CASE
from kernels.model.errors import Refused
from kernels.model.messages import PASS
from kernels.model.request import Request
from kernels.runner import cost, header, plan
from kernels.subjects import subject_of
from pages.parts import axis_controls, controls, frame, result_details, result_view, runs, widgets
from pages.parts.chart import chart

_LIVE_BUDGET = 0.03
# For this long after the URL is rewritten, a browser may still report the one before.
_URL_LAG_SECONDS = 3
state = st.session_state


def _change(**fields: Any) -> None:
    before = state.explore
    after = controls.edited(before, **fields)
    experiment = experiments.lookup(after.experiment)
    if _usable(experiment, after) != _usable(experiment, before):  # Another question has other variants.
        kept = [name for name in after.variants if name in _usable(experiment, after)]
        opening = [name for name in experiment.opens_with if name not in _usable(experiment, before)]
        after = after.changed(variants=kept + [name for name in opening if name in _usable(experiment, after)])
    state.explore = after


def _usable(experiment: Experiment, request: Request) -> list[str]:
    return list(dict.fromkeys(v.name for v in experiment.variants if v.applies_within(request.grid())))


def _open_experiment(name: str) -> None:
    timing = state.explore.model_dump(
        include={"threads", "tf32", "clock", "cache", "budget", "timeout", "margin", "seed"}
    )
    state.explore = plan.complete(Request(experiment=name, **timing))


def _choose_variants(names: list[str]) -> None:
    """A variant that no chosen backend can run brings its framework along."""
    request = state.explore
    backends = list(request.backends)
    for name in set(names) - set(request.variants):
        written_for = [framework for variant, framework in subject_of(request).variants() if variant == name]
        if not any(backend.startswith(tuple(written_for)) for backend in backends):
            backends.append(written_for[0])
    _change(variants=names, backends=backends)


def _apply_preset(experiment: Experiment, name: str) -> None:
    request, preset = state.explore, experiment.presets[name]
    sweep = {axis: values for axis, values in request.sweep.items() if axis != CASE or not request.named_cases}
    for axis in experiment.axes:
        if axis.name in sweep and axis.name in preset and not isinstance(axis, Choice):  # It ends at the preset.
            sweep[axis.name] = between(axis, min(*sweep[axis.name], preset[axis.name]), preset[axis.name])
    held = {axis: request.fixed.get(axis, usual) for axis, usual in experiment.defaults().items()} | preset
    if PASS in request.fixed:
        held[PASS] = request.fixed[PASS]
    _change(sweep=sweep, fixed={axis: value for axis, value in held.items() if axis not in sweep}, named_cases={})


def _sidebar(request: Request, experiment: Experiment) -> None:
    catalogue = experiments.registry()
    shown = {name: f"{each.group} › {name}" for name, each in catalogue.items()}
    widgets.bound(
        st.selectbox,
        "Operation",
        "op",
        request.experiment,
        _open_experiment,
        options=list(catalogue),
        format_func=shown.get,
    )
    key = experiment.name
    if experiment.presets:
        with widgets.row(gap="xsmall"):
            st.caption("Presets", width="content")
            for name in experiment.presets:
                st.button(name, on_click=_apply_preset, args=[experiment, name], size="small")
    subject = subject_of(request)
    axis_controls.show(subject.axes(), subject, request, key, _change)
    options = list(dict.fromkeys([*_usable(experiment, request), *request.variants]))
    widgets.bound(
        st.multiselect,
        "Variants",
        f"{key}-variants",
        request.variants,
        _choose_variants,
        options=options,
        placeholder="All",
        wrap=True,
    )
    controls.backend_control(request, [variant.framework for variant in experiment.variants], key, _change)
    controls.card_control()
    controls.timing_controls(request, experiment.dtypes, key, _change)


def _read_url() -> None:
    query = frame.query()
    recent = [written for at, written in state.get("explore-urls", []) if at > time.monotonic() - _URL_LAG_SECONDS]
    if "explore" not in state or (query and query != state.get("explore-url") and query not in recent):
        runs.show_run("explore", query.pop("run", [""])[-1])
        state.explore, notices = links.from_query(query)
        if "card" in query:
            state.card = state.explore.card
        for notice in notices:
            frame.notify(notice)


def _write_url(request: Request, run_id: str | None) -> None:
    query = links.to_query(request) | ({"run": [run_id]} if run_id else {})
    if query != frame.query():
        state["explore-urls"] = [*state.get("explore-urls", [])[-8:], (time.monotonic(), state.get("explore-url"))]
        st.query_params.from_dict(query)
    state["explore-url"] = query


def _run(request: Request) -> None:
    runs.start_and_show("explore", request)


def _current() -> Request:
    request: Request = state.explore.changed(card=controls.chosen_card())
    return request


def _follow_sliders(request: Request | None) -> None:
    """Live: each change replaces the last quick run."""
    if not state.get("live"):
        state.pop("live-run", None)
    elif request is not None:
        last_id, last_request = state.get("live-run", ("", None))
        if last_request != request:
            quick = request.changed(budget=min(request.budget, _LIVE_BUDGET))
            state["live-run"] = runs.start_and_show("explore", quick, last_id) or last_id, request


def _price(request: Request) -> str:
    needed, shapes = cost.estimate(request), max(cost.work_of_cases(request), key=lambda work: work.bytes_moved).shapes
    parts = [units.counted(request.grid().count, "case")] if len(request.grid().axes) > 1 else []
    if shapes:
        parts.append(f"Largest inputs: {shapes}")
    parts.append(f"about {units.memory(needed.host_bytes)} of memory")
    parts += [f"{units.memory(size)} on GPU {card}" for card, size in needed.card_bytes.items()]
    parts.append(f"roughly {max(5, round(needed.seconds / 5) * 5):,} s")
    if any(Backend.parse(name).traits.compiles_calls for name in request.backends):
        parts[-1] += " plus compiling"
    return " · ".join(parts)


def render() -> None:
    _read_url()
    experiment = experiments.lookup(state.explore.experiment)
    with st.sidebar.container(gap="xsmall"):
        _sidebar(state.explore, experiment)
    request, refusal = None, None
    try:
        request = plan.complete(_current())
        cost.require_room(request)
    except Refused as error:
        refusal = error
    _follow_sliders(None if refusal else request)
    folder = runs.shown_run("explore")
    _write_url(_current(), folder.id if folder else None)

    with widgets.row():
        with st.container(gap=None):
            st.markdown(f"**{experiment.question}**")
            widgets.caption(_price(request) if request else "")
        st.toggle("Live", key="live", help="While it is on, every change to a control starts a quick run.")
        st.button(
            "Run",
            type="primary",
            icon=":material/play_arrow:",
            on_click=lambda: _run(_current()),
            disabled=bool(refusal),
        )
    with st.container():
        frame.show_notices()
        if refusal:
            frame.show_refusal(refusal)
    if folder:
        result_view.show(folder, request)
    elif request:
        st.info(
            "Press **Run** to race these on this machine. Each result is checked before it is timed.",
            icon=":material/flag:",
        )
        # Drawn only when opened, since the code highlighter is a large part of a first load.
        preview = st.expander("The code that will run", key="preview", on_change="rerun")
        if preview.open:
            with preview:
                result_details.show_sources(header.sources(request), request)
        chart(None, "result-chart")


if __name__ == "__main__":
    frame.navigate()
