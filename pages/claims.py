"""Claims: what people have published, tested on this machine."""

import streamlit as st

from kernels import links
from kernels.claims import trials
from kernels.claims.catalogue import CLAIMS, Claim, claims_report
from kernels.claims.judges import Judgement
from kernels.runner import plan
from pages.parts import controls, frame, runs, widgets
from pages.parts.chart import chart

_BADGES = {
    "holds": ":green-badge[:material/check: Holds]",
    "does not hold": ":red-badge[:material/close: Does not hold]",
    "depends": ":orange-badge[:material/alt_route: Depends]",
    "unresolved": ":blue-badge[:material/question_mark: Too noisy to tell]",
    "cannot test here": ":gray-badge[:material/block: Cannot test here]",
}


def _test_all() -> None:
    with frame.refusals_as_notices():
        trials.start_all(lambda request, label: runs.start(request, label=label), controls.chosen_card())


def _show_claim(number: int, claim: Claim, results: trials.Results, judgement: Judgement | None) -> None:
    with st.container(border=True):
        words, picture = st.columns([5, 6], gap="medium") if judgement else (st.container(), None)
        with words:
            st.subheader(claim.text, anchor=False)
            widgets.caption(f"Published: {claim.published}")
            if judgement:
                st.markdown(f"{_BADGES[judgement.finding]} {widgets.prose(judgement.detail)}")
                widgets.table(judgement.rows)
                widgets.warnings(claim.warnings(results))
            with widgets.row(gap="xsmall"):
                for name in claim.trials:
                    query = links.to_query(plan.complete(trials.TRIALS[name]))
                    query |= {"run": [results[name].header.run]} if name in results else {}
                    st.page_link(
                        frame.page("explore"), label=f"Explore: {name}", icon=":material/speed:", query_params=query
                    )
        if judgement and picture:
            with picture:
                if figure := claim.chart(judgement, results):
                    chart(figure, f"claim-{number}", height=160 + 26 * len(judgement.points))


def render() -> None:
    folders = trials.latest_folders()

    def statuses() -> list[str]:
        return [folder.state().status for folder in folders.values()]

    def progress() -> tuple[float, str]:
        waiting = [name for name, folder in folders.items() if folder.state().active]
        return 1 - len(waiting) / len(folders), f"Testing {waiting[0]}" if waiting else ""

    drawn = statuses()
    active = "running" in drawn or "waiting" in drawn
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
        st.button("Test all claims", type="primary", icon=":material/play_arrow:", on_click=_test_all, disabled=active)
    with st.container():
        frame.show_notices()
        if active:
            runs.follow(str(list(folders.values())), statuses, drawn, progress(), lambda: runs.stop(*folders.values()))
        if findings := [judgement.finding for judgement in judgements if judgement]:
            st.markdown(
                " &emsp; ".join(
                    f"**{findings.count(kind)}** {badge}" for kind, badge in _BADGES.items() if kind in findings
                )
            )
    for number, (claim, judgement) in enumerate(zip(CLAIMS, judgements, strict=True)):
        _show_claim(number, claim, claim.results(results), judgement)


if __name__ == "__main__":
    frame.navigate()
