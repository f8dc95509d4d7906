"""History: find, reopen, compare and import runs."""

import functools

import streamlit as st

from kernels.commands.links import Query
from kernels.common import units
from kernels.common.errors import Refused
from kernels.report import text
from kernels.storage import archive, history, store
from pages.parts import fields, frame, run_page, slide, widgets
from pages.parts.deleting import Deleting
from pages.parts.tab import Tab
from pages.parts.view import Seen, View

_PER_PAGE = 15
_STATUS_COLOURS = {"running": "blue", "waiting": "blue", "stopped": "orange", "interrupted": "orange", "failed": "red"}
_PLACE_KEYS = ("run", "versus", "present")


class History:
    def __init__(self) -> None:
        self.search, self.page_number = "", 1
        self.picked: set[str] = set()
        self.place: Query = {}
        """The part of the URL that says which run is open. Links on this page change it."""
        self.view, self.deleting = View(), Deleting()

    def set_search(self, words: str) -> None:
        self.search, self.page_number = words, 1

    def pick(self, run_id: str, wanted: bool) -> None:
        self.picked = self.picked | {run_id} if wanted else self.picked - {run_id}

    def found(self) -> list[str]:
        return history.search(list(dict.fromkeys(store.run_ids() + store.example_ids())), self.search)

    def on_screen(self, found: list[str]) -> list[str]:
        self.page_number = min(self.page_number, _pages(found))
        return found[(self.page_number - 1) * _PER_PAGE :][:_PER_PAGE]

    def compare(self, tab: Tab) -> None:
        if len(picked := sorted(filter(store.find, self.picked))) != 2:
            raise Refused(f"Tick two runs to compare. {len(picked)} are ticked.")
        tab.go("history", {"run": picked[:1], "versus": picked[1:]})

    def delete(self) -> None:
        own = set(store.run_ids())
        if not (runs := [run for run in self.on_screen(self.found()) if run in self.picked & own]):
            raise Refused("Tick the runs to delete. Only those on screen count, and the examples stay.")
        self.deleting.ask(runs)


def _pages(found: list[str]) -> int:
    return max(1, -(-len(found) // _PER_PAGE))


def _import(tab: Tab, content: bytes, _: str) -> None:
    folder, is_new = archive.import_run(content)
    tab.go("history", {"run": [folder.id]})
    if not is_new:
        tab.notify("This run was already here. Whatever is new in its label and note has been added.")


def _show_entry(page: History, entry: history.Entry) -> None:
    tick, name, about, when = st.columns([0.3, 4, 6, 2.2], vertical_alignment="center")
    with tick:
        pick, is_picked = functools.partial(page.pick, entry.run), entry.run in page.picked
        fields.field(st.checkbox, f"Pick {entry.run}", entry.run, is_picked, pick, label_visibility="collapsed")
    with name:
        title = text.markdown(entry.label or entry.title) or "untitled"
        frame.link("history", f"**{title}**", {"run": [entry.run]})
    badges = f":{_STATUS_COLOURS[entry.status]}-badge[{entry.status}] " if entry.status in _STATUS_COLOURS else ""
    details = [entry.title if entry.label else "", entry.note[:100], entry.raced[:240]]
    if entry.origin:
        badges += f":violet-badge[{entry.origin}] "
        details.append(entry.machine)
    about.caption(badges + text.markdown(" · ".join(filter(None, details))))
    when.caption(entry.started)


def _show_list(tab: Tab, page: History) -> None:
    with widgets.row():
        hint = "Search operations, variants, sizes, versions, labels, notes and machines"
        look = {"placeholder": hint, "type": "search", "label_visibility": "collapsed"}
        fields.line("Search", "search", page.search, page.set_search, **look)
        fields.button("Compare", lambda: page.compare(tab), icon=":material/compare_arrows:")
        fields.button("Delete", page.delete, icon=":material/delete:")
        with st.popover("Import", icon=":material/upload:"):
            fields.upload("A run exported as JSON", "import", "json", functools.partial(_import, tab))
    frame.show_notices()
    found = page.found()
    shown = page.on_screen(found)
    with st.container(gap="xsmall"):
        for run_id in shown:
            _show_entry(page, history.entry(run_id))
    with widgets.row():
        st.caption(f"{units.counted(len(found), 'run')}, newest first. Every run that you start appears here.")
        if hidden := list(filter(store.find, page.picked - set(shown))):
            fields.button(f"Untick {len(hidden)} not on screen", lambda: page.picked.difference_update(hidden))
        if (pages := _pages(found)) > 1:
            turn = functools.partial(setattr, page, "page_number")
            numbers = range(1, pages + 1)
            fields.field(st.selectbox, f"Page, of {pages}", "page", page.page_number, turn, options=numbers, width=140)


def render(tab: Tab) -> None:
    page, url = tab.state(History), frame.query()
    place = {key: url[key][-1:] for key in _PLACE_KEYS if key in url}
    if tab.take_link() is not None or place != page.place:
        page.place, page.view, page.deleting = place, View.taken_from(url), Deleting()
    folders = []
    with tab.refusals_as_notices():
        folders = [store.folder(place[key][0]) for key in ("run", "versus") if key in place]
    if folders:
        frame.write_url(place | page.view.query())
    if len(folders) == 2:
        run_page.show_comparison(folders[0], folders[1], page.view)
    elif folders and frame.presenting():
        seen = Seen(folders[0], page.view)
        slide.show(seen, leave=lambda: tab.go("history", seen.link()))
    elif folders:
        run_page.show_run(tab, folders[0], page.view, page.deleting)
    else:
        _show_list(tab, page)
    page.deleting.show(tab)


if __name__ == "__main__":
    frame.navigate()
