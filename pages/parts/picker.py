"""Choosing an operation: by its name, or by the question that it answers."""

import functools
import itertools
from collections.abc import Callable

import streamlit as st

from kernels import experiments
from kernels.report import text
from pages.parts import fields


def _questions(chosen: str, choose: Callable[[str], object]) -> None:
    typed = st.text_input("Search the questions", key=f"questions-{chosen}-search", live=True, autocomplete="off")
    found = experiments.with_words(typed)
    for group, members in itertools.groupby(found, lambda each: each.group):
        with st.container(gap=None):
            st.caption(group)
            for each in members:
                label = f"**{text.markdown(each.name)}** · {text.markdown(each.question)}"
                fields.button(label, functools.partial(choose, each.name), type="tertiary")
    if not found:
        st.caption("No question has those words. Try fewer, or race your own code in the Playground.")


def show(chosen: str, choose: Callable[[str], object]) -> None:
    names = {name: f"{each.group} › {name}" for name, each in experiments.registry().items()}
    fields.field(st.selectbox, "Operation", "op", chosen, choose, options=list(names), format_func=names.get)
    # Its key changes with the choice, which closes it.
    questions = st.popover(
        "Find one by its question",
        icon=":material/search:",
        type="tertiary",
        key=f"questions-{chosen}",
        on_change="rerun",
    )
    if questions.open:
        with questions:
            _questions(chosen, choose)
