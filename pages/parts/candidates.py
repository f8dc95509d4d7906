"""A model's candidates on its page: the form that edits them, and each one's source beside the model's."""

import functools
import itertools
import re
from typing import Any

import streamlit as st

from kernels.common import units
from kernels.common.messages import AS_WRITTEN
from kernels.report import text
from kernels.schema.request import Candidate, ModelFile
from kernels.storage.model_drafts import ModelDraft
from kernels.subjects import model_files
from kernels.subjects.comparison_file import MAX_FILE_BYTES
from kernels.subjects.speedups import YARDSTICK
from pages.parts import fields, tab, widgets
from pages.parts.editor import editor
from pages.parts.view import Seen


class Editing:
    """The candidates of one draft."""

    def __init__(self, draft: ModelDraft) -> None:
        self.draft, self.place = draft, 0
        self.removed: list[Candidate] = []

    @property
    def file(self) -> ModelFile:
        assert self.draft.request.model
        return self.draft.request.model

    def _set(self, candidates: list[Candidate]) -> None:
        request, file = self.draft.request, self.file.model_copy(update={"candidates": candidates})
        self.draft.request = request.changed(model=file, variants=request.variants if candidates else [])
        self.place = max(0, min(self.place, len(candidates) - 1))

    def add(self, new: Candidate) -> None:
        """One of the same name stays, since it may have been edited here."""
        old = self.file.candidates
        if not any(
            each.source == new.source and re.fullmatch(rf"{re.escape(new.name)}( \d+)?", each.name) for each in old
        ):
            model_files.require_few_enough(len(old) + 1)
            names = itertools.chain([new.name], (f"{new.name} {number}" for number in itertools.count(2)))
            taken, self.place = {AS_WRITTEN, YARDSTICK, *(each.name for each in old)}, len(old)
            self._set([*old, new.model_copy(update={"name": next(name for name in names if name not in taken)})])

    def write_one(self) -> None:
        source = re.sub(r"\bModel\b", "ModelNew", self.file.source)
        self.add(Candidate(name=f"candidate {len(self.file.candidates) + 1}", source=source))

    def edit(self, place: int, field: str, value: str) -> None:
        old = enumerate(self.file.candidates)
        self._set([each.model_copy(update={field: value}) if number == place else each for number, each in old])

    def remove(self, one: Candidate | None) -> None:
        """None removes them all."""
        old = self.file.candidates
        if removed := [each for each in old if one is None or each.name == one.name]:
            self.removed += removed
            self._set([each for each in old if each not in removed])

    def undo(self) -> None:
        while self.removed:
            self.add(self.removed[0])
            del self.removed[0]

    def set_yardstick(self, is_on: bool) -> None:
        self.draft.request = self.draft.request.changed(variants=[YARDSTICK] * is_on)


def _chosen_one(editing: Editing, key: str) -> None:
    found, place = editing.file.candidates, editing.place
    edit = functools.partial(editing.edit, place)
    with widgets.row(vertical_alignment="bottom", gap="xsmall"):
        names = [f"{number}. {each.name}" for number, each in enumerate(found, 1)]
        look: dict[str, Any] = {"options": range(len(found)), "format_func": names.__getitem__}
        pick = functools.partial(setattr, editing, "place")
        fields.field(st.selectbox, "Candidate", f"{key}-which-{hash(tuple(names))}", place, pick, **look)
        fields.line("Name", f"{key}-{place}-name", found[place].name, functools.partial(edit, "name"), max_chars=200)
        remove = functools.partial(editing.remove, found[place])
        fields.button("", remove, icon=":material/delete:", key=f"{key}-remove", help="Remove this candidate")
    about = "It defines ModelNew, which is built with the model's arguments and gets its weights."
    editor("Its file", f"{key}-{place}-source", found[place].source, functools.partial(edit, "source"), help=about)


def show_form(editing: Editing) -> None:
    key, found = f"{editing.draft.id}-candidates", editing.file.candidates

    def take(data: bytes, name: str) -> None:
        editing.add(model_files.read_candidate(data, name))

    with st.container(gap="xsmall"):
        if found:
            _chosen_one(editing, key)
        else:
            st.caption("Do you have rewrites of it? Run then says which are right, and which is fastest.")
        fields.upload("Candidates' files", f"{key}-upload", "py", take, MAX_FILE_BYTES // 2**20, several=True)
        with widgets.row(gap="xsmall"):
            fields.button("Write a candidate", editing.write_one, icon=":material/add:")
            if found[1:]:
                fields.button("Remove all", functools.partial(editing.remove, None), type="tertiary")
            if editing.removed:
                label = f"Bring back {units.counted(len(editing.removed), 'candidate')}"
                fields.button(label, editing.undo, icon=":material/undo:")
        if found:
            is_on = YARDSTICK in editing.draft.request.variants
            fields.field(st.toggle, "Race torch.compile too", f"{key}-yardstick", is_on, editing.set_yardstick)


class _Chosen(dict[str, str]):
    """By run: the candidate whose source is shown."""


def show_sources(seen: Seen) -> None:
    result, chosen = seen.result, tab.current().state(_Chosen)
    sources = {each.name: each.source for each in result.request.candidates}
    points = {each.line.variant: each for each in [*result.ranked(seen.case), *result.at(seen.case)]}
    if not (result.request.model and (names := [name for name in points if name in sources])):
        return
    name = chosen[seen.folder.id] if chosen.get(seen.folder.id) in names else names[0]
    pick = functools.partial(chosen.__setitem__, seen.folder.id)
    look: dict[str, Any] = {"options": names, "width": 420}
    fields.field(
        st.selectbox, "Source beside the model's", f"beside-{seen.folder.id}-{hash(tuple(names))}", name, pick, **look
    )
    if reason := points[name].reason:
        widgets.caption(f"{points[name].outcome_in_words.capitalize()}. {reason}")
    shown = [("The model", result.request.model.source), (text.markdown(name), sources[name])]
    for column, (title, source) in zip(st.columns(2), shown, strict=True):
        column.markdown(f"**{title}**")
        column.code(source, wrap_lines=True, line_numbers=True)
