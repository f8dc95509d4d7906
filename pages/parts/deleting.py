"""Deleting runs, after a question that names each of them."""

from dataclasses import dataclass, field

import streamlit as st

from kernels.claims import trials
from kernels.common import units
from kernels.report import text
from kernels.storage import history, store
from pages.parts import frame, widgets
from pages.parts.tab import Tab


@dataclass
class Deleting:
    runs: list[str] = field(default_factory=list)

    def ask(self, run_ids: list[str]) -> None:
        self.runs = run_ids

    def show(self, tab: Tab) -> None:
        """Until it is answered, so that no other draw closes it."""
        if self.runs:
            st.dialog("Delete for good?", on_dismiss=lambda: self.ask([]))(self._question)(tab)

    def _question(self, tab: Tab) -> None:
        of_claims = {folder.id for folder in [*trials.latest_folders().values(), *trials.finished_folders().values()]}
        st.markdown(f"This removes {units.counted(len(self.runs), 'run')}, samples and all. It cannot be undone.")
        for entry in map(history.entry, self.runs):
            used = "The Claims page will lose what it found with it." if entry.run in of_claims else ""
            details = text.markdown(" · ".join(filter(None, [entry.started, entry.raced[:160]])))
            st.markdown(f"**{text.markdown(entry.name)}** {used}  \n:small[{details}]")
        with widgets.row():
            is_sure = st.button("Yes, delete", type="primary", icon=":material/delete:")
            if st.button("Cancel"):
                self.runs = []
                st.rerun()
        if is_sure:
            with tab.refusals_as_notices():
                for folder in filter(None, map(store.find, self.runs)):
                    folder.delete()
            self.runs = []
            frame.write_url({})
            st.rerun()
