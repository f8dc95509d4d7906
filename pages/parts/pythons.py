"""Other Python environments: adding them on the Machine page, and choosing them beside the backends."""

import contextlib
import functools
import sys

import streamlit as st

from kernels.backend import Backend
from kernels.model.errors import Refused
from kernels.report import text
from kernels.request import MAX_PYTHONS, Python, Request
from kernels.runner.planning import environments
from kernels.storage import environments as stored
from kernels.storage import store
from pages.parts import fields, frame, runs, widgets
from pages.parts.controls import Settings
from pages.parts.tab import Tab


class _Adding:
    typed = ""

    def add(self) -> None:
        if reason := runs.why_code_is_off():
            raise Refused(reason)
        if not (given := self.typed.strip().strip("\"'")):
            raise Refused("Type the path of an environment, or of its python.")
        found = environments.inspect(environments.locate(given))
        if found.problem:
            raise Refused(found.problem)
        versions = environments.telling_versions(found, [])
        stored.add(found.python.path, ", ".join(f"{name} {version}" for name, version in versions.items()))
        self.typed = ""


def manage(tab: Tab) -> None:
    st.header("Python environments", anchor=False)
    if reason := runs.why_code_is_off():
        widgets.caption(f"Naming an interpreter counts as running code. {reason}")
        return
    st.caption("Add one to race versions: Explore and the Playground then offer it. It needs NumPy and its framework.")
    try:
        listed = stored.listed()
    except Refused as refusal:
        frame.show_refusal(refusal)
        return
    for path, description in listed.items():
        with widgets.row():
            st.markdown(f"**{text.markdown(path)}** :small[{text.markdown(description)}]", width="stretch")
            fields.button(
                "Remove", functools.partial(stored.remove, path), key=f"remove-{path}", icon=":material/delete:"
            )
    adding = tab.state(_Adding)
    with widgets.row():
        look = {"placeholder": "An environment or its python, such as ../old/.venv", "label_visibility": "collapsed"}
        fields.line("Interpreter", "interpreter", adding.typed, functools.partial(setattr, adding, "typed"), **look)
        fields.button("Add", adding.add, icon=":material/add:")
    frame.show_notices()


@st.cache_data(ttl=60, show_spinner=False)
def _obstacles(path: str, backends: tuple[str, ...]) -> list[str]:
    found = environments.inspect(Python(given=path.removesuffix("/bin/python"), path=path))
    return list(dict.fromkeys(filter(None, (found.obstacle(Backend(name)) for name in backends))))


def warn(request: Request) -> None:
    """Before Run: what the chosen environments lack."""
    if not runs.why_code_is_off():
        backends = tuple(map(str, request.backends))
        widgets.warnings([told for python in request.pythons for told in _obstacles(python.path, backends)])


def of_a_run(tab: Tab, run_id: str) -> list[Python]:
    """A link names no interpreter. Those of its run come back if the user has added them on this machine."""
    with contextlib.suppress(Refused):
        if (folder := store.find(run_id)) and (raced := folder.header().request.pythons):
            known = [sys.executable, *stored.listed()]
            if not (folder.notes().imported or runs.why_code_is_off()) and all(each.path in known for each in raced):
                return raced
            tab.notify("This run raced Python environments that are not added here, so Run would use only this one.")
    return []


def choose(settings: Settings, key: str) -> None:
    chosen = [python.path for python in settings.request.pythons]
    others = chosen
    with contextlib.suppress(Refused):  # The Machine page says why.
        others = [*stored.listed(), *chosen]
    if runs.why_code_is_off() or not others:
        return
    fields.field(
        st.multiselect,
        "Python environments",
        f"{key}-pythons",
        chosen,
        lambda paths: settings.change(pythons=[Python(given=path, path=path) for path in paths]),
        options=list(dict.fromkeys([sys.executable, *others])),
        format_func=lambda path: "This one" if path == sys.executable else path.removesuffix("/bin/python"),
        placeholder="Only this one",
        max_selections=MAX_PYTHONS,
        wrap=True,
        help="Every line runs in each that you choose, and the first is the baseline. A link does not carry them.",
    )
