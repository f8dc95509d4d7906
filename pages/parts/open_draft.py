"""The draft that a tab is working on: its edits, its sliders, and keeping it stored."""

import contextlib
import itertools
import secrets
from typing import Any

from kernels.model.axes import Axis
from kernels.model.cases import Sweep
from kernels.model.comparison import Comparison
from kernels.model.errors import Refused
from kernels.request import Request
from kernels.storage import drafts
from kernels.storage.drafts import Draft, DraftVariant
from kernels.subjects.comparison import ComparisonSubject
from pages.parts import fitting


class OpenDraft:
    def __init__(self, draft: Draft, example: str = "") -> None:
        """An example is stored only once it is edited."""
        self.draft, self.example, self.key = draft, example, secrets.token_hex(4)
        self.rows = list(draft.variants)
        """Removed variants keep their places, so that a position names one for good."""
        self.removed: set[int] = set()
        self.sidebar: tuple[ComparisonSubject, dict[str, Axis]] | None = None
        """From the last axes that could be read."""
        self._sliders, self._stored = draft.settings, drafts.load(draft.id)
        self._sliders_axes: Sweep | None = None
        with contextlib.suppress(Refused):
            self.fit()
        self._kept = draft.model_copy(deep=True) if example or self._stored else None

    @property
    def request(self) -> Request:
        return self.draft.settings

    def change(self, **changes: Any) -> None:
        self.draft.settings = self.request.changed(**changes)
        if changes.keys() & {"sweep", "fixed"} and self.sidebar:
            self._sliders, self._sliders_axes = self.request, self.sidebar[0].listed()

    def fit(self) -> Comparison:
        """Always from the user's last choice, since half-typed axes must not wear it away. Raises Refused."""
        comparison, axes = fitting.written(self.draft)
        subject = ComparisonSubject(comparison)
        if self._sliders_axes is None:
            self._sliders_axes = subject.listed()
        chosen = self.request.changed(sweep=self._sliders.sweep, fixed=self._sliders.fixed)
        self.draft.settings, self.sidebar = fitting.fitted(chosen, subject, axes, self._sliders_axes), (subject, axes)
        return fitting.with_sliders(comparison, self.request, keep_listed=self.draft.mode == "Code")

    def set_mode(self, mode: Any) -> None:
        draft = self.draft
        if mode != draft.mode:
            self._sliders, self._sliders_axes, self.sidebar = draft.other_mode, None, None
            draft.mode, draft.other_mode = mode, draft.settings

    def _list_variants(self) -> None:
        self.draft.variants = [variant for row, variant in enumerate(self.rows) if row not in self.removed]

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
