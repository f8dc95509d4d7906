"""Machine: what is installed, which backends work, and whether the figures can be trusted."""

from dataclasses import asdict

import streamlit as st

from kernels.diagnostics import selfcheck
from kernels.hardware import nvidia
from kernels.report import machine, text
from kernels.runner.processes import probes
from kernels.schema.records import BackendFacts
from kernels.storage import cache
from kernels.storage.machine import describe_machine
from pages.parts import controls, fields, frame, pythons, widgets
from pages.parts.background import Background
from pages.parts.tab import Tab

_probing: Background[list[BackendFacts]] = Background()
_checking: Background[list[selfcheck.Check]] = Background()


def _probe() -> None:
    _probing.start(lambda: probes.probe_machine(_probing.report), "Trying each framework")


def _refresh() -> None:
    cache.forget_all()
    _probe()


def _check() -> None:
    _checking.start(
        lambda: selfcheck.selfcheck(on_progress=_checking.report, should_stop=_checking.stop_asked.is_set), "Starting"
    )


def _backends() -> None:
    with widgets.row():
        st.header("Frameworks and devices", anchor=False, width="stretch")
        fields.button("Look again", _refresh, icon=":material/refresh:", disabled=_probing.busy())
    backends = probes.known_machine() or _probing.outcome
    if not backends and not _probing.failure:
        _probe()
        _probing.follow()
    widgets.table(machine.backend_rows(backends or []))
    widgets.caption(_probing.failure)


def _selfcheck() -> None:
    with widgets.row():
        with st.container(gap=None):
            st.header("Can its timings be trusted?", anchor=False)
            st.caption(
                "Checks every variant's result and the clock on each framework and device. It takes a few minutes."
            )
        fields.button("Run selfcheck", _check, type="primary", icon=":material/verified:", disabled=_checking.busy())
    if _checking.busy():
        _checking.follow(can_stop=True)
    elif checks := _checking.outcome:
        trusted, verdict = selfcheck.overall(checks)
        (st.success if trusted else st.warning if trusted is None else st.error)(text.markdown(verdict))
        ran = [check for check in checks if check.status != "skipped"]
        widgets.table(
            [
                {name.capitalize().replace("Backend", "Framework"): cell for name, cell in asdict(check).items()}
                for check in ran
            ]
        )
    elif _checking.stop_asked.is_set():
        st.warning("Stopped, so there is no verdict.", icon=":material/stop_circle:")
    elif _checking.failure:
        st.error(text.markdown(_checking.failure))


def render(tab: Tab) -> None:
    st.header("This machine", anchor=False)
    widgets.table(machine.host_rows(describe_machine()))
    if cards := nvidia.cards():
        widgets.table(machine.card_rows(cards))
        controls.card_control(tab)
    else:
        widgets.caption(nvidia.obstacle(0) or "")
    _selfcheck()
    pythons.manage(tab)
    _backends()


if __name__ == "__main__":
    frame.navigate()
