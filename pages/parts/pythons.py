"""Other Python environments: adding them on the Machine page, and choosing them beside the backends."""

import contextlib
import functools
import os
import sys
from typing import Any

import streamlit as st

from kernels.common.errors import Refused
from kernels.report import text
from kernels.runner.planning import environments
from kernels.schema.backend import Backend
from kernels.schema.request import MAX_PYTHONS, Python, Request
from kernels.storage import environments as stored
from kernels.storage import store
from pages.parts import fields, frame, runs, widgets
from pages.parts.controls import Settings
from pages.parts.tab import Tab


def _is_same(one: str, other: str) -> bool:
    """Every environment's interpreter may be a link to the same file, so its folder counts too."""
    return all(os.path.realpath(part(one)) == os.path.realpath(part(other)) for part in (str, os.path.dirname))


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
        if same := next(
            (path for path in [sys.executable, *stored.listed()] if _is_same(path, found.python.path)), None
        ):
            raise Refused(f"That environment is already on offer, as {'This one' if same == sys.executable else same}.")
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
    with st.form("interpreter", border=False), widgets.row():  # A form, so that Enter adds it.
        hint = "An environment or its python, such as ../old/.venv"
        look: dict[str, Any] = {"placeholder": hint, "label_visibility": "collapsed"}
        take = functools.partial(setattr, adding, "typed")
        fields.field(st.text_input, "Interpreter", "interpreter", adding.typed, take, autocomplete="off", **look)
        st.form_submit_button("Add", on_click=tab.clicks.append, args=[adding.add], icon=":material/add:")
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


def of_a_file(tab: Tab, named: list[Python]) -> list[Python]:
    """Opening a file starts no interpreter, so only those that the user has added on this machine are taken."""
    known = [sys.executable, *stored.listed()] if named else []
    found = [
        next((path for path in known if _is_same(path, environments.locate(each.given).path)), "") for each in named
    ]
    if lacking := [each.given for each, path in zip(named, found, strict=True) if not path]:
        tab.notify(f"The file races {', '.join(lacking)}. Add that on the Machine page, and then upload it again.")
        return []
    return [Python(given=each.given, path=path) for each, path in zip(named, found, strict=True)]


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
        help="Every variant runs in each that you choose, and the first is the baseline. A link does not carry them.",
    )
