"""Starting runs from a page, and following them."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field

import streamlit as st

from kernels.commands.links import Query
from kernels.report import text
from kernels.runner.dashboard.launcher import Launcher, code_refusal
from kernels.schema.request import Request
from kernels.storage import store
from kernels.subjects import subject_of
from pages.parts import browser, fields, widgets
from pages.parts.tab import Tab
from pages.parts.view import View
from pages.parts.waker import redraw_on_change

# In a module rather than in Streamlit's cache, so that "Clear cache" cannot lose the runner.
_launcher = Launcher()


def _address() -> str | None:
    address: str | None = st.get_option("server.address")
    return address


def why_code_is_off() -> str | None:
    return code_refusal(_address())


def expect(request: Request) -> None:
    """Starts what its first point will need, but not while the browser needs the cores for the page itself."""
    if browser.has_drawn() and not (subject_of(request).own_code and why_code_is_off()):
        _launcher.expect(request)
        importlib.import_module("pandas")


def start(request: Request, replaces: str = "", label: str = "") -> store.RunFolder:
    return _launcher.start(request, _address(), replaces, label)


def add_to(folder: store.RunFolder, task: store.Task) -> None:
    _launcher.add_to(folder, task, _address())


def stop(*folders: store.RunFolder) -> None:
    for folder in folders:
        if folder.active_task():
            folder.ask_to_stop()


@dataclass
class Shown:
    """The run under a page's controls."""

    run: str = ""
    view: View = field(default_factory=View)
    started: str = ""
    """The last that the page started, which may go on while it shows another or none."""
    _asked: Request | None = None
    _quick_run: str = ""

    def open(self, link: Query) -> None:
        """Its keys are removed from the link."""
        self.run, self.view = link.pop("run", [""])[-1], View.taken_from(link)
        self._quick_run = self.run if link.pop("live", None) else ""

    def clear(self) -> None:
        self.run, self.view = "", View()

    def query(self) -> Query:
        live = {"live": ["1"]} if self.run == self._quick_run else {}
        return {"run": [self.run], **live, **self.view.query()} if self.run else {}

    def folder(self, tab: Tab) -> store.RunFolder | None:
        folder = store.find(self.run)
        if self.run and not folder:
            if self.run == self._quick_run:
                tab.notify("Live keeps only its latest quick result. Press Run to time these settings.")
            else:
                tab.notify(f"There is no run {self.run[:80]!r} any more. Press Run for a new one.")
            self.run = ""
        return folder

    def start(self, request: Request, replaces: str = "") -> None:
        """A page has one run at a time, so this stops the last. A second click on Run changes nothing."""
        last = store.find(self.started)
        if not (last and request == self._asked and last.state().active and not last.stop_asked()):
            earlier = [folder for folder in (last, store.find(self.run)) if folder]
            self.started, self._asked = start(request, replaces).id, request
            stop(*earlier)
        self.run, self._quick_run = self.started, self.started if request.quick else ""

    def follow_unseen(self) -> None:
        if self.started != self.run and (folder := store.find(self.started)) and (task := folder.active_task()):
            progress = folder.state(task).progress, f"Still running: {folder.header().title}"
            follow(folder.id, folder.version, folder.version(), progress, lambda: stop(folder))


def follow(
    subject: str,
    version: Callable[[], object],
    drawn: object,
    progress: tuple[float, str],
    on_stop: Callable[[], None] | None = None,
) -> None:
    """A progress bar. The page is drawn again once `version` differs from `drawn`."""
    share, message = progress
    with widgets.row():
        st.progress(min(1.0, max(0.0, share)), text.markdown(message))
        if on_stop:
            fields.button("Stop", on_stop, icon=":material/stop:", key=f"stop-{subject}")
        redraw_on_change(subject, version, drawn)
