"""The Playground's editor. It changes a Draft and runs nothing."""

import ast
from collections.abc import Callable
from typing import Any

import streamlit as st
from pydantic import BaseModel

from kernels.storage.drafts import Draft, DraftVariant
from kernels.subjects.comparison_rules import FRAMEWORKS
from kernels.worker.snippets import assigned_names
from pages.parts import widgets

_CHECKS = {True: "Values", "any-order": "Values, in any order", "shape": "Shapes only", False: "Off"}
_WEIGHTS_ONLY = "none: only modules' weights"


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
        with st.expander("A worker of its own", expanded=bool(variant.threads or variant.env or variant.isolate)):
            about = "A setup that changes threads, flags or the environment gets one by itself."
            field(st.checkbox, "Isolate", variant, "isolate", key, help=about)
            field(
                st.number_input,
                "Threads",
                variant,
                "threads",
                key,
                min_value=1,
                max_value=1024,
                placeholder="The run's",
            )
            field(st.text_area, "Environment", variant, "env", key, height="content", placeholder="NAME=value")


def _input_names(draft: Draft) -> list[str]:
    try:
        return sorted(assigned_names(ast.parse(draft.inputs)))
    except (SyntaxError, ValueError):
        return []


def _checks(draft: Draft, key: str) -> None:
    def set_grad(names: list[str]) -> None:
        draft.grad = [name for name in names if name != _WEIGHTS_ONLY] if names else None

    with st.container(horizontal=True):
        field(
            st.selectbox,
            "Check against the first variant",
            draft,
            "check",
            key,
            options=list(_CHECKS),
            format_func=_CHECKS.get,
        )
        limits = {"min_value": 0.0, "max_value": 1e6, "step": 0.001, "format": "%g"}
        about = "How far a value may be off, relative to its size. Every display says so."
        field(
            st.number_input,
            "Tolerance",
            draft,
            "tolerance",
            key,
            placeholder="Usual",
            width=140,
            help=about,
            **limits,
        )
    names, chosen = _input_names(draft), [] if draft.grad is None else draft.grad or [_WEIGHTS_ONLY]
    widgets.bound(
        st.multiselect,
        "Inputs to differentiate",
        f"{key}-grad",
        chosen,
        set_grad,
        options=list(dict.fromkeys([*names, *chosen, _WEIGHTS_ONLY])),
        placeholder="Every floating array",
        help="For the backward pass, which the sidebar turns on. A module's weights always get gradients.",
    )
    options, about = list(dict.fromkeys([*names, *draft.host])), "They are neither moved, cast nor made into tensors."
    field(
        st.multiselect,
        "Inputs that stay as they are",
        draft,
        "host",
        key,
        options=options,
        placeholder="None",
        help=about,
    )


def show(draft: Draft) -> None:
    key = f"editor-{draft.id}"
    # Streamlit's theme has no way to ask for the code font in one text area.
    st.html("<style>[class*='st-key-editor-'] textarea { font-family: monospace; font-size: 0.85rem }</style>")
    left, right = st.columns([2, 3])
    with left:
        field(st.text_input, "Title", draft, "title", key, max_chars=500)
        about_inputs = (
            "Code that sees np, rng and the axes. Each array or tensor reaches a variant as its own kind of tensor."
        )
        field(st.text_area, "Inputs", draft, "inputs", key, height="content", help=about_inputs)
        about_axes = "One per line, such as n = [16, 256] or shape = [[8, 64], [64, 8]]. The sidebar sweeps them."
        field(st.text_area, "Axes", draft, "axes", key, height="content", help=about_axes)
        example = '"small" = { tokens = 512, hidden = 768 }'
        about_cases = "Values that belong together, such as the shapes of a model's layers. One case a line."
        field(st.text_area, "Named cases", draft, "cases", key, height="content", help=about_cases, placeholder=example)
        _checks(draft, key)
    with right:
        for position in range(len(draft.variants)):
            _variant(draft, position)
        st.button("Add a variant", icon=":material/add:", on_click=_add_variant, args=[draft])
