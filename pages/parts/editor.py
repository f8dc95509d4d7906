"""The Playground's editor. It changes a Draft and runs nothing."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from pydantic import BaseModel

from kernels.storage.drafts import Draft, DraftVariant
from kernels.subjects.comparison_rules import FRAMEWORKS
from pages.parts import widgets


def field(widget: Callable[..., Any], label: str, owner: BaseModel, name: str, key: str, **options: Any) -> None:
    widgets.bound(
        widget, label, f"{key}-{name}", getattr(owner, name), lambda value: setattr(owner, name, value), **options
    )


def _add_variant(draft: Draft) -> None:
    framework = draft.variants[-1].framework if draft.variants else "torch"
    draft.variants.append(DraftVariant(name=f"variant {len(draft.variants) + 1}", framework=framework))


def _variant(draft: Draft, position: int) -> None:
    variant, key = draft.variants[position], f"editor-{draft.id}-{position}"
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            field(st.text_input, "Name" if position else "Name (the reference)", variant, "name", key, max_chars=200)
            field(st.selectbox, "Framework", variant, "framework", key, options=FRAMEWORKS, width=120)
            st.button(
                "",
                icon=":material/delete:",
                key=f"{key}-remove",
                help="Remove this variant",
                on_click=draft.variants.__delitem__,
                args=[position],
            )
        field(
            st.text_area,
            "Timed code",
            variant,
            "code",
            key,
            height="content",
            placeholder="Its last expression is the result.",
        )
        with st.expander("Setup, not timed", expanded=bool(variant.setup)):
            field(st.text_area, "Setup", variant, "setup", key, height="content", label_visibility="collapsed")


def show(draft: Draft) -> None:
    key = f"editor-{draft.id}"
    # Streamlit's theme has no way to ask for the code font in one text area.
    st.html("<style>[class*='st-key-editor-'] textarea { font-family: monospace; font-size: 0.85rem }</style>")
    left, right = st.columns([2, 3])
    with left:
        field(st.text_input, "Title", draft, "title", key, max_chars=500)
        about_inputs = (
            "NumPy code that sees np, rng and the axes. Each array reaches a variant as its own kind of tensor."
        )
        field(st.text_area, "Inputs", draft, "inputs", key, height="content", help=about_inputs)
        about_axes = "One per line, such as n = [16, 256] or shape = [[8, 64], [64, 8]]. The sidebar sweeps them."
        field(st.text_area, "Axes", draft, "axes", key, height="content", help=about_axes)
        example = '"small" = { tokens = 512, hidden = 768 }'
        about_cases = "Values that belong together, such as the shapes of a model's layers. One case a line."
        field(st.text_area, "Named cases", draft, "cases", key, height="content", help=about_cases, placeholder=example)
        field(st.checkbox, "Check results against the first variant", draft, "check", key)
    with right:
        for position in range(len(draft.variants)):
            _variant(draft, position)
        st.button("Add a variant", icon=":material/add:", on_click=_add_variant, args=[draft])
