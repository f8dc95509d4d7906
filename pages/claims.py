"""Claims: what people have published, tested on this machine."""

from collections.abc import Iterable

import streamlit as st

from kernels.claims import trials
from kernels.claims.catalogue import CLAIMS, Claim, claims_report
from kernels.claims.judges import Judgement
from kernels.commands import links
from kernels.report import naming
from kernels.runner.planning import plan
from pages.parts import fields, frame, runs, widgets
from pages.parts.chart import chart
from pages.parts.tab import Tab

_BADGES = {
    "holds": ":green-badge[:material/check: Holds]",
    "does not hold": ":red-badge[:material/close: Does not hold]",
    "depends": ":orange-badge[:material/alt_route: Depends]",
    "unresolved": ":blue-badge[:material/question_mark: Could not tell]",
    "cannot test here": ":gray-badge[:material/block: Cannot test here]",
    "not tested": ":gray-badge[:material/remove: Not tested]",
}


def _test(tab: Tab, names: Iterable[str]) -> None:
    busy = {name for name, folder in trials.latest_folders().items() if folder.state().active}
    wanted = [name for name in names if name not in busy]
    trials.start_all(lambda request, label: runs.start(request, label=label), tab.card, wanted)


def _links(tab: Tab, claim: Claim, results: trials.Results) -> None:
    label = "Test again" if results else "Test this one"
    fields.button(label, lambda: _test(tab, claim.trials), icon=":material/replay:", key=claim.text, size="small")
    for name in claim.trials:
        query = links.to_query(plan.complete(trials.TRIALS[name]))
        query |= {"run": [results[name].header.run]} if name in results else {}
        frame.link("explore", f"Explore: {name}", query, icon=":material/speed:")


def _show_claim(tab: Tab, claim: Claim, results: trials.Results, judgement: Judgement) -> None:
    is_tested = judgement.finding != "not tested"
    with st.container(border=True):
        words, picture = st.columns([5, 6], gap="medium") if is_tested else (st.container(), None)
        with words:
            st.subheader(claim.text, anchor=False)
            widgets.caption(claim.origin)
            if is_tested or results or trials.unfinished(claim.trials):
                st.markdown(f"{_BADGES[judgement.finding]} {widgets.prose(judgement.detail)}")
            if is_tested:
                widgets.table(judgement.rows)
                widgets.warnings(claim.warnings(results))
            if is_tested and results:
                started = min(result.header.created for result in results.values())
                st.caption(f"Tested on {started.astimezone():%Y-%m-%d at %H:%M}.")
            with widgets.row(gap="xsmall"):
                _links(tab, claim, results)
        if picture and (figure := claim.chart(judgement, results)):
            with picture:
                name = f"claim-{naming.slug(claim.text)}"
                chart(figure, name, name, height=170 + 26 * len(judgement.points))


def render(tab: Tab) -> None:
    folders = trials.latest_folders()

    def statuses() -> list[str]:
        states = (folder.state() for folder in folders.values())
        return [f"waiting: {state.message}" if state.status == "waiting" else state.status for state in states]

    def progress() -> tuple[float, str]:
        waiting = [name for name, folder in folders.items() if folder.state().active]
        if not waiting:
            return 1, ""
        first = folders[waiting[0]].state()
        return 1 - len(waiting) / len(folders), first.message if first.status == "waiting" else f"Testing {waiting[0]}"

    drawn = statuses()
    active = any(status.startswith(("running", "waiting")) for status in drawn)
    results, refusals = trials.finished_results(), trials.latest_refusals()
    judgements = [claim.judge(results, refusals) for claim in CLAIMS]
    with widgets.row():
        with st.container(gap=None):
            st.title("Is it true on your machine?", anchor=False)
            st.caption("Ten things that people say about tensor libraries. Testing them all takes about two minutes.")
        if results and not active:
            report = lambda: claims_report(results, refusals)  # noqa: E731
            st.download_button(
                "HTML report",
                report,
                "kernel-race-claims.html",
                "text/html",
                icon=":material/download:",
                on_click="ignore",
            )
        fields.button(
            "Test all claims", lambda: _test(tab, trials.TRIALS), type="primary", icon=":material/play_arrow:"
        )
    with st.container():
        frame.show_notices()
        if active:
            runs.follow(str(list(folders.values())), statuses, drawn, progress(), lambda: runs.stop(*folders.values()))
        if set(findings := [judgement.finding for judgement in judgements]) != {"not tested"}:
            st.markdown(
                " &emsp; ".join(
                    f"**{findings.count(kind)}** {badge}" for kind, badge in _BADGES.items() if kind in findings
                )
            )
    for claim, judgement in zip(CLAIMS, judgements, strict=True):
        _show_claim(tab, claim, claim.results(results), judgement)


if __name__ == "__main__":
    frame.navigate()
