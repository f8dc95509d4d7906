"""Explore: choose an operation, shapes and backends, and race them."""

import functools

import streamlit as st

from kernels.commands import links
from kernels.common import units
from kernels.common.errors import Refused
from kernels.runner.planning import cost, header, plan
from kernels.schema.request import Request
from pages.parts import experiment_controls, fields, frame, picker, pythons, result_details, result_view, runs, widgets
from pages.parts.chart import chart
from pages.parts.experiment_controls import ExperimentSettings
from pages.parts.tab import Tab
from pages.parts.view import Seen

_LIVE_BUDGET = 0.03
_KEPT = {"pythons", "threads", "tf32", "clock", "cache", "budget", "timeout", "margin", "seed"}


class Explore:
    def __init__(self) -> None:
        self.settings = ExperimentSettings(links.from_query({})[0])
        self.shown = runs.Shown()
        self.run_pressed = self.tune_pressed = self.live = False
        self._live_run = ""
        self._live_request: Request | None = None

    def open_link(self, tab: Tab, link: links.Query) -> None:
        self.shown.open(link)
        request, notices = links.from_query(link)
        request = request.changed(pythons=pythons.of_a_run(tab, self.shown.run))
        self.settings = ExperimentSettings(request)
        if "card" in link:
            tab.card = request.card
        for notice in notices:
            tab.notify(notice)
        # Live must neither start a run for a link, nor delete the one that the user has just left.
        self._live_run, self._live_request = "", plan.complete(request.changed(card=tab.card), any_size=True)

    def open_experiment(self, name: str) -> None:
        kept = self.settings.request.model_dump(include=_KEPT)
        self.settings = ExperimentSettings(plan.complete(Request(experiment=name, **kept)))
        self.shown.clear()

    def set_live(self, live: bool) -> None:
        self.live, self._live_run, self._live_request = live, "", None

    def press_run(self, tune: bool = False) -> None:
        self.run_pressed, self.tune_pressed = True, tune

    def start_what_is_due(self, request: Request | None) -> None:
        """With Live on, each change replaces the last quick run."""
        pressed, self.run_pressed = self.run_pressed, False
        if request and pressed:
            self._live_request = request
            self.shown.start(request.changed(tune=self.tune_pressed))
        elif request and self.live and request != self._live_request:
            self._live_request = request
            self.shown.start(request.changed(budget=min(request.budget, _LIVE_BUDGET), quick=True), self._live_run)
            self._live_run = self.shown.run


def _sidebar(tab: Tab, page: Explore) -> None:
    picker.show(page.settings.experiment.name, page.open_experiment)
    experiment_controls.show(tab, page.settings)


def _price(request: Request) -> str:
    needed, shapes = cost.estimate(request), max(cost.work_of_cases(request), key=lambda work: work.bytes_moved).shapes
    parts = [units.counted(request.grid().count, "combination")] if len(request.grid().axes) > 1 else []
    if shapes:
        parts.append(f"Largest inputs: {units.shapes(shapes)}")
    parts.append(f"the run needs about {units.memory(needed.host_bytes)}")
    parts += [f"{units.memory(size)} on GPU {card}" for card, size in needed.card_bytes.items()]
    parts.append(f"roughly {max(5, round(needed.seconds / 5) * 5):,} s")
    if any(backend.traits.compiles_calls for backend in request.backends):
        parts[-1] += " plus compiling"
    return " · ".join(parts)


def _invitation(request: Request) -> None:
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


def render(tab: Tab) -> None:
    page = tab.state(Explore)
    if link := tab.take_link():
        page.open_link(tab, link)
    with st.sidebar.container(gap="xsmall"):
        _sidebar(tab, page)
    asked, request, refusal = page.settings.request.changed(card=tab.card), None, None
    try:
        tab.require_readable(page.settings.experiment.name)
        request = plan.complete(asked)
        cost.require_room(request)
    except Refused as error:
        refusal = error
    with tab.refusals_as_notices():
        page.start_what_is_due(None if refusal else request)
    folder = page.shown.folder(tab)
    frame.write_url(links.to_query(asked) | page.shown.query())

    with widgets.row():
        with st.container(gap=None):
            st.markdown(f"**{page.settings.experiment.question}**")
            widgets.caption(_price(request) if request else "")
        about = "While it is on, every change to a control starts a quick, rough run."
        fields.field(st.toggle, "Live", "live", page.live, page.set_live, help=about)
        if request and plan.has_parameters(request):
            about = "First searches for the best block sizes of the kernels, at each size. That takes a minute or more."
            fields.button("Tune on this machine", functools.partial(page.press_run, True), help=about)
        # Never disabled for a fault in the controls: the click may arrive together with the edit that mends it.
        fields.button("Run", page.press_run, type="primary", icon=":material/play_arrow:")
    with st.container():
        frame.show_notices()
        if refusal:
            frame.show_refusal(refusal)
        elif request:
            pythons.warn(request)
        page.shown.follow_unseen()
    if folder:
        seen = Seen(folder, page.shown.view)
        again = functools.partial(page.press_run, seen.result.request.tune)
        result_view.show(seen, again, not result_view.same_race(request, seen.result.request))
    elif request:
        _invitation(request)
    if request and not refusal:
        runs.expect(request)


if __name__ == "__main__":
    frame.navigate()
