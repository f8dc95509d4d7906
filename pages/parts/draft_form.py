"""The Playground's form. It changes a draft and runs nothing."""

import ast
import functools
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from kernels.common.errors import Refused
from kernels.report import text
from kernels.schema.backend import Backend
from kernels.storage.drafts import Draft, DraftVariant
from kernels.subjects.comparison_rules import FRAMEWORKS
from kernels.worker.workloads.snippets import assigned_names
from pages.parts import fields, widgets
from pages.parts.editor import editor
from pages.parts.open_draft import OpenDraft

_CHECKS = {True: "Values", "any-order": "Values, in any order", "shape": "Shapes only", False: "Off"}
_WEIGHTS_ONLY = "none: only modules' weights"


def attribute(owner: Draft | DraftVariant, key: str, name: str) -> tuple[str, Any, fields.Change]:
    """A field's name, value and change."""
    return f"{key}-{name}", getattr(owner, name), functools.partial(setattr, owner, name)


def _within(change: fields.Change, holds: Callable[[Any], bool], remedy: str) -> fields.Change:
    def checked(value: float | None) -> None:
        if value is not None and not holds(value):
            raise Refused(remedy)
        change(value)

    return checked


def _tolerance(owner: Draft | DraftVariant, key: str, label: str, **look: Any) -> None:
    name, tolerance, change = attribute(owner, key, "tolerance")
    change = _within(change, lambda share: 0 <= share <= 1e6, "The tolerance must be from 0 to a million.")
    fields.number(label, name, tolerance, change, is_share=True, **look)


def _own_worker(variant: DraftVariant, key: str) -> None:
    about = "A variant whose setup changes threads, flags or environment variables gets its own process anyway."
    fields.field(st.checkbox, "Always in its own process", *attribute(variant, key, "isolate"), help=about)
    name, threads, change = attribute(variant, key, "threads")
    change = _within(change, lambda count: count in range(1, 1025), "Threads must be a whole number from 1 to 1,024.")
    fields.number("Threads", name, threads, change, placeholder="The run's")
    fields.line("Python", *attribute(variant, key, "python"), placeholder="This one", max_chars=4096)
    editor(
        "Environment variables", *attribute(variant, key, "env"), "text", placeholder="NAME=value", owner=variant.name
    )


def _variant(opened: OpenDraft, row: int, failure: str) -> None:
    variant, key = opened.rows[row], f"{opened.key}-{row}"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        fields.line("Name", *attribute(variant, key, "name"), max_chars=200)
        options = list(dict.fromkeys([*FRAMEWORKS, variant.framework]))
        look: dict[str, Any] = {
            "options": options,
            "format_func": lambda name: Backend(name).family_title,
            "width": 130,
        }
        fields.field(st.selectbox, "Framework", *attribute(variant, key, "framework"), **look)
        remove = functools.partial(opened.set_removed, row, True)
        fields.button("", remove, icon=":material/delete:", key=f"{key}-remove", help="Remove this variant")
    if variant is opened.draft.variants[0]:
        st.caption("The first variant is the baseline. The others must give the same result as it does.")
    hint = "Its last expression is the result."
    editor("Timed code", *attribute(variant, key, "code"), placeholder=hint, owner=variant.name)
    with st.container():
        if failure:
            st.error(text.prose(f"It {failure}"), icon=":material/error:")
    if (setup := _fold("Setup, not timed", f"{key}-setup", bool(variant.setup))).open:
        with setup:
            editor("Setup", *attribute(variant, key, "setup"), owner=variant.name)
    if (tuned := _fold("Parameters to tune", f"{key}-tuned", bool(variant.tune or variant.where))).open:
        with tuned:
            about = "Its setup and its code see these names. Run checks every combination, and races the fastest."
            editor("Parameters", *attribute(variant, key, "tune"), "toml", about, "block = [64, 256]", variant.name)
            about = "Which combinations apply at a size. It sees the parameters and the axes."
            fields.line("Only where", *attribute(variant, key, "where"), placeholder="block <= n", help=about)
    is_special = bool(
        variant.threads or variant.env or variant.isolate or variant.python or variant.tolerance is not None
    )
    if (own := _fold("Its own tolerance, threads or environment", f"{key}-own", is_special)).open:
        with own:
            about = "Lets this variant be that far off and still win. An approximate result says what it needs."
            _tolerance(variant, key, "Its tolerance", placeholder="As for all", help=about)
            _own_worker(variant, key)


def _fold(label: str, key: str, is_used: bool) -> Any:
    """Open at first if it is used. It must not close when the user empties it."""
    starts_open = st.session_state.setdefault(f"{key}-was-used", is_used) or (is_used and key not in st.session_state)
    st.session_state[f"{key}-was-used"] = starts_open
    return st.expander(label, expanded=starts_open, key=key, on_change="rerun", type="compact")


def _removed(opened: OpenDraft, row: int) -> None:
    """As high as the row of the bin, so that a double click's second half lands on nothing."""
    with widgets.row(height=64, border=False):
        restore = functools.partial(opened.set_removed, row, False)
        fields.button("Undo", restore, icon=":material/undo:", key=f"{opened.key}-{row}-undo")
        fields.button(
            "Discard", functools.partial(opened.discard, row), key=f"{opened.key}-{row}-discard", type="tertiary"
        )
        widgets.caption(f"Removed {opened.rows[row].name or 'a variant'}.")


def _input_names(draft: Draft) -> list[str]:
    try:
        return sorted(assigned_names(ast.parse(draft.inputs)))
    except (SyntaxError, ValueError):
        return []


def _checks(draft: Draft, key: str) -> None:
    def set_grad(names: list[str]) -> None:
        draft.grad = [name for name in names if name != _WEIGHTS_ONLY] if names else None

    with st.container(horizontal=True):
        check = attribute(draft, key, "check")
        fields.field(
            st.selectbox, "Check against the first variant", *check, options=list(_CHECKS), format_func=_CHECKS.get
        )
        about = "How far a value of any variant may be off, relative to its size. Every display says so."
        _tolerance(draft, key, "Tolerance", placeholder="Usual", width=140, help=about)
    about = "Code that turns a result, as NumPy arrays, into what is compared. It sees result, the inputs and np."
    example = "abs(result)"
    editor("Compare", *attribute(draft, key, "compare"), help=about, placeholder=example)
    names, chosen = _input_names(draft), [] if draft.grad is None else draft.grad or [_WEIGHTS_ONLY]
    fields.field(
        st.multiselect,
        "Inputs to differentiate",
        f"{key}-grad",
        chosen,
        set_grad,
        options=list(dict.fromkeys([*names, *chosen, _WEIGHTS_ONLY])),
        placeholder="Every floating array",
        help="For the backward pass, which More options turns on. A module's weights always get gradients.",
    )
    fields.field(
        st.multiselect,
        "Inputs that stay as they are",
        *attribute(draft, key, "host"),
        options=list(dict.fromkeys([*names, *draft.host])),
        placeholder="None",
        help="They are neither moved, cast nor made into tensors.",
    )


def show(opened: OpenDraft, failures: Mapping[int | None, str]) -> None:
    """`failures` are by row, and that of the inputs is under None."""
    draft, key = opened.draft, opened.key
    left, right = st.columns([2, 3])
    with left:
        fields.line("Title", *attribute(draft, key, "title"), max_chars=500)
        about = (
            "Python that sees torch, np, rng and the axes. Each variant gets its arrays as its own framework's tensors."
        )
        editor("Inputs", *attribute(draft, key, "inputs"), help=about)
        with st.container():
            if failure := failures.get(None):
                st.error(text.prose(f"The inputs {failure}"), icon=":material/error:")
        about = (
            "The sizes to try, such as n = [256, 2**12, 1e6] or shape = [(8, 64), (64, 8)]. The sidebar edits them too."
        )
        editor("Axes", f"{key}-axes", draft.axes, opened.type_axes, language="toml", help=about)
        if (named := _fold("Named sizes", f"{key}-named", bool(draft.cases))).open:
            with named:
                about = "Values that belong together, such as the shapes of a model's layers. They form the axis case."
                example = '"small" = { rows = 8, dim = 64 }'
                editor("One a line", f"{key}-cases", draft.cases, opened.type_cases, "toml", about, example)
        is_special = draft.check is not True or draft.tolerance is not None or draft.grad is not None
        if (
            checks := _fold("How results are checked", f"{key}-checks", bool(is_special or draft.compare or draft.host))
        ).open:
            with checks:
                _checks(draft, key)
    with right:
        for row in (row for row in range(len(opened.rows)) if row not in opened.discarded):
            with st.container(border=True, gap="xsmall"):
                if row in opened.removed:
                    _removed(opened, row)
                else:
                    _variant(opened, row, failures.get(row, ""))
        fields.button("Add a variant", opened.add_variant, icon=":material/add:")
