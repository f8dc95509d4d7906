"""All that one browser tab remembers. Widgets, the URL and stored drafts only show it.

Streamlit may abandon a draw at any call into it, reading its session state included. So state changes in one place:
`catch_up` applies the browser's edits and then its clicks, and none of those may call Streamlit.
"""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

from kernels.commands.links import Query
from kernels.common.errors import Refused

Kept = TypeVar("Kept")
# A browser goes on reporting a widget until the draw that replaces it has arrived.
_MOST_REPLACED = 100


@dataclass
class Widget:
    """The server never sets a widget: it draws another in its place. So a changed report is always the user's edit."""

    first: dict[str, Any]
    """The arguments that it keeps for life."""
    report: Any
    value: Any
    """The page's value that it stands for."""
    value_at_first: Any
    read: Callable[[Any], Any]
    change: Callable[[Any], object]
    problem: str = ""
    key: str = field(default_factory=lambda: f"widget-{secrets.token_hex(6)}")

    def take(self, report: Any) -> None:
        self.report, self.problem = report, ""
        try:
            value = self.read(report)
            self.change(value)
            self.value = value
        except Refused as refusal:
            self.problem = str(refusal)
            # Fields report while the user types, so the start of what is refused has been taken, as 5 of 5x.
            with contextlib.suppress(Refused):
                if self.value != self.value_at_first:
                    self.change(self.value_at_first)
                    self.value = self.value_at_first


@dataclass
class Tab:
    page: str = ""
    link: Query | None = None
    """The URL's query, from when the user opens a page or steps through their history until that page has read it."""
    destination: tuple[str, Query] | None = None
    card: int = 0
    notices: list[str] = field(default_factory=list)
    clicks: list[Callable[[], object]] = field(default_factory=list)
    widgets: dict[str, Widget] = field(default_factory=dict)
    drawn: set[str] = field(default_factory=set)
    _replaced: list[Widget] = field(default_factory=list)
    _kept: dict[type, Any] = field(default_factory=dict)

    def state(self, kind: type[Kept]) -> Kept:
        """A page's own state, made on first use."""
        if kind not in self._kept:
            self._kept[kind] = kind()
        kept: Kept = self._kept[kind]
        return kept

    def take_link(self) -> Query | None:
        link, self.link = self.link, None
        return link

    def go(self, page: str, query: Query) -> None:
        self.destination = page, query

    @contextlib.contextmanager
    def refusals_as_notices(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self.notify(str(refusal))

    def notify(self, message: str) -> None:
        """It stays until the user does something else."""
        if message not in self.notices:
            self.notices.append(message)

    def retire(self, *names: str) -> None:
        self._replaced = [*self._replaced, *map(self.widgets.pop, names)][-_MOST_REPLACED:]

    def catch_up(self, reports: Mapping[str, Any]) -> None:
        known = [*self._replaced, *self.widgets.values()]
        edited = [each for each in known if reports.get(each.key, each.report) != each.report]
        if edited or self.clicks:
            self.notices = []
        for widget in edited:
            widget.take(reports[widget.key])
        while self.clicks:
            with self.refusals_as_notices():
                self.clicks.pop(0)()
        self.drawn = set()

    def forget_undrawn(self) -> None:
        gone = self.widgets.keys() - self.drawn
        for problem in filter(None, (self.widgets[name].problem for name in gone)):
            self.notify(f"{problem} The field has its earlier value again.")
        self.retire(*gone)

    def require_readable(self, prefix: str) -> None:
        """Raises Refused while a field whose name starts so shows something that the page could not take."""
        for name, widget in self.widgets.items():
            if widget.problem and name.startswith(prefix):
                raise Refused(widget.problem)


def current() -> Tab:
    tab: Tab = st.session_state.setdefault("tab", Tab())
    return tab
