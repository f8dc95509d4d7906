"""The draft that a tab is working on: its edits, its sizes, and keeping it stored."""

import contextlib
import itertools
import secrets
from typing import Any

from kernels.common.axes import Axis
from kernels.common.cases import CASE, Sweep
from kernels.common.errors import Refused
from kernels.schema.comparison import Comparison
from kernels.schema.request import Request
from kernels.storage import drafts
from kernels.storage.drafts import Draft, DraftVariant
from kernels.subjects.axes_text import read_axes
from kernels.subjects.comparison import ComparisonSubject
from pages.parts import fitting


class OpenDraft:
    def __init__(self, draft: Draft, example: str = "") -> None:
        """An example is stored only once it is edited."""
        self.draft, self.example, self.key = draft, example, secrets.token_hex(4)
        self.rows = list(draft.variants)
        """Removed variants keep their places, so that a position names one for good."""
        self.removed: set[int] = set()
        self.discarded: set[int] = set()
        for row, variant in sorted(draft.removed.items()):
            self.removed.add(min(row, len(self.rows)))
            self.rows.insert(row, variant)
        self.sidebar: tuple[ComparisonSubject, dict[str, Axis]] | None = None
        self._sizes = Request()
        """These two are from the last axes that could be read."""
        self._typed: Sweep = {}
        self._stored = drafts.load(draft.id)
        self._take_stored_sizes()
        self._kept = draft.model_copy(deep=True) if example or self._stored else None

    def _take_stored_sizes(self) -> None:
        draft, settings = self.draft, self.draft.settings
        if draft.mode == "Code":
            with contextlib.suppress(Refused):
                self._typed = read_axes(draft.axes)
                if settings.sweep or settings.fixed:
                    fitting.write_sizes(draft, settings.sweep, settings.fixed, self._typed)
            draft.settings = settings.changed(sweep={}, fixed={}, named_cases={})

    @property
    def request(self) -> Request:
        with contextlib.suppress(Refused):
            self.fit()
        sizes = self._sizes
        return self.draft.settings.changed(sweep=sizes.sweep, fixed=sizes.fixed, named_cases=sizes.named_cases)

    def change(self, **changes: Any) -> None:
        if not changes.keys() & {"sweep", "fixed"}:
            self.draft.settings = self.draft.settings.changed(**changes)
        elif self.draft.mode != "Code":
            self.draft.settings = self.request.changed(**changes)
        else:
            wanted = self.request.changed(**changes)
            with contextlib.suppress(
                Refused
            ):  # While Axes cannot be read, the control goes back, and the page says why.
                fitting.write_sizes(self.draft, wanted.sweep, wanted.fixed, self._typed)

    def type_axes(self, text: str) -> None:
        """Axes that the user has just given several values are swept, if nothing else is."""
        draft = self.draft
        draft.axes, draft.holds_all = text, False
        with contextlib.suppress(Refused):
            self._typed = typed = read_axes(text)
            swept = [typed[name] for name in draft.sweep if name in typed]
            if CASE not in draft.sweep and max(map(len, swept), default=0) == 1 < max(map(len, typed.values())):
                draft.sweep = []

    def type_cases(self, text: str) -> None:
        """Whoever has just typed named sizes wants them raced."""
        draft = self.draft
        if not draft.cases.strip() and CASE not in draft.sweep:
            draft.sweep, draft.holds_all = [CASE, *self.request.sweep], False
        draft.cases = text

    def fit(self) -> Comparison:
        """What would run. Raises Refused."""
        is_code = self.draft.mode == "Code"
        comparison, axes, self._sizes = (
            fitting.of_code(self.draft, self._typed) if is_code else fitting.of_equation(self.draft)
        )
        self.sidebar = ComparisonSubject(self.draft.comparison() if is_code else comparison), axes
        return comparison

    def set_mode(self, mode: Any) -> None:
        draft = self.draft
        if mode != draft.mode:
            sizes = {"sweep": draft.other_mode.sweep, "fixed": draft.other_mode.fixed}
            draft.mode, draft.other_mode, draft.settings = mode, draft.settings, draft.settings.changed(**sizes)
            self.sidebar, self._sizes = None, Request()
            self._take_stored_sizes()

    def _list_variants(self) -> None:
        rows = [(row in self.removed, variant) for row, variant in enumerate(self.rows) if row not in self.discarded]
        self.draft.variants = [variant for is_removed, variant in rows if not is_removed]
        self.draft.removed = {row: variant for row, (is_removed, variant) in enumerate(rows) if is_removed}

    def discard(self, row: int) -> None:
        self.discarded.add(row)
        self._list_variants()

    def add_variant(self) -> None:
        taken = {variant.name for variant in self.rows}
        names = (f"variant {number}" for number in itertools.count(len(self.draft.variants) + 1))
        framework = self.rows[-1].framework if self.rows else "torch"
        self.rows.append(DraftVariant(name=next(name for name in names if name not in taken), framework=framework))
        self._list_variants()

    def set_removed(self, row: int, removed: bool) -> None:
        self.removed = self.removed | {row} if removed else self.removed - {row}
        self._list_variants()

    def changed_elsewhere(self) -> bool:
        return drafts.load(self.draft.id) not in (None, self._stored)

    def keep(self) -> bool:
        """Stores any edit. True if that had to be as a copy, so as not to overwrite another tab's."""
        if self.draft == self._kept:
            return False
        if is_copy := self.changed_elsewhere():
            self.draft.id = Draft().id
        drafts.save(self.draft)
        self.example, self._kept, self._stored = "", self.draft.model_copy(deep=True), drafts.load(self.draft.id)
        return is_copy
