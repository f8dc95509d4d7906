"""The sidebar controls that Explore and the Playground share. They edit a Request."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from kernels.backend import Backend
from kernels.hardware import nvidia, resources
from kernels.model.request import CLOCK_NAMES, Request
from kernels.runner import probes
from kernels.storage.cache import MachineCache
from pages.parts.widgets import bound

Change = Callable[..., None]
"""Takes fields of the request as keywords."""


def edited(request: Request, merge: bool = False, **fields: Any) -> Request:
    """`merge` adds to the held or the swept values, since two sliders may move between two draws."""
    if merge:
        fields = {name: getattr(request, name) | values for name, values in fields.items()}
    return request.changed(**fields)


def backend_control(request: Request, frameworks: Sequence[str], key: str, change: Change) -> None:
    cache = MachineCache()
    named = [Backend.parse(name) for name in probes.all_names()]
    usable = {backend.name: probes.known(backend, cache) for backend in named if backend.framework in frameworks}
    # A bare name stands for the framework's best real device.
    options = [*dict.fromkeys(frameworks), *(name for name, facts in usable.items() if not facts or facts.available)]

    def shown(name: str) -> str:
        facts = usable.get(name)
        return facts.label if facts else name

    bound(
        st.multiselect,
        "Backends",
        f"{key}-backends",
        request.backends,
        lambda names: change(backends=names),
        options=list(dict.fromkeys([*options, *request.backends])),
        format_func=shown,
        placeholder="Each variant's own framework",
        wrap=True,
        help="A framework's bare name means its best real device: a GPU if there is one. The Machine page lists them.",
    )


def timing_controls(request: Request, dtypes: Sequence[str], key: str, change: Change) -> None:
    def field(widget: Callable[..., Any], label: str, name: str, value: Any = None, **options: Any) -> None:
        current = getattr(request, name) if value is None else value
        bound(widget, label, f"{key}-{name}", current, lambda new: change(**{name: new}), **options)

    if len(dtypes) > 1 and "dtype" not in request.sweep:
        field(st.selectbox, "dtype", "dtype", request.dtype or "float32", options=dtypes)
    timing = st.expander("Timing", key=f"{key}-timing", on_change="rerun")
    if not timing.open:
        return
    with timing:
        number = {"required": True, "format": "%g"}
        field(st.selectbox, "Clock", "clock", options=list(CLOCK_NAMES), format_func=CLOCK_NAMES.get)
        field(st.radio, "Cache", "cache", options=["warm", "cold"], horizontal=True)
        field(
            st.number_input,
            "CPU threads",
            "threads",
            request.threads or resources.usable_cores(),
            step=1,
            required=True,
        )
        field(st.number_input, "Seconds of sampling per point", "budget", step=0.1, **number)
        field(st.number_input, "Longest call, in seconds", "timeout", step=5.0, **number)
        field(st.number_input, "Margin of a tie", "margin", step=0.01, **number)
        field(st.number_input, "Seed", "seed", step=1, required=True)
        field(st.toggle, "Allow TF32 on CUDA", "tf32")


def chosen_card() -> int:
    card: int = st.session_state.get("card", 0)
    return card


def card_control() -> None:
    def shown(number: int) -> str:
        card = nvidia.visible_card(number)
        return f"cuda:{number}" + (f" · {card.name} (index {card.index})" if card else "")

    if (count := len(nvidia.visible_entries())) > 1:
        keep = lambda number: st.session_state.update(card=number)  # noqa: E731
        bound(
            st.selectbox,
            "Card",
            "card-choice",
            min(chosen_card(), count - 1),
            keep,
            options=range(count),
            format_func=shown,
        )
