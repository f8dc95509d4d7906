"""The sidebar controls that Explore and the Playground share. They edit a Request."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import streamlit as st

from kernels.hardware import nvidia, resources
from kernels.model.messages import Clock
from kernels.request import Request
from kernels.runner.processes import probes
from kernels.storage.cache import MachineCache
from pages.parts import fields
from pages.parts.tab import Tab


class Settings(Protocol):
    """Two edits may arrive between two draws, so each reads the request anew."""

    @property
    def request(self) -> Request: ...

    def change(self, **changes: Any) -> None: ...


def backend_control(settings: Settings, frameworks: Sequence[str], key: str) -> None:
    request, cache = settings.request, MachineCache()
    usable = {str(each): probes.known(each, cache) for each in probes.all_backends() if each.framework in frameworks}
    # A bare name stands for the framework's best real device.
    options = [*dict.fromkeys(frameworks), *(name for name, facts in usable.items() if not facts or facts.available)]

    def shown(name: str) -> str:
        facts = usable.get(name)
        return facts.label if facts else name

    fields.field(
        st.multiselect,
        "Backends",
        f"{key}-backends-{list(map(shown, options))}",  # A browser reports labels, which a probe may change.
        request.backends,
        lambda names: settings.change(backends=names),
        options=list(dict.fromkeys([*options, *request.backends])),
        format_func=shown,
        placeholder="Each variant's own framework",
        wrap=True,
        help="A framework's bare name means its best real device: a GPU if there is one. The Machine page lists them.",
    )


def timing_controls(settings: Settings, dtypes: Sequence[str], key: str) -> None:
    request, change = settings.request, settings.change

    def choice(kind: Callable[..., Any], label: str, name: str, usual: Any = None, **options: Any) -> None:
        value = getattr(request, name) if usual is None else getattr(request, name) or usual
        fields.field(kind, label, f"{key}-{name}", value, lambda new: change(**{name: new}), **options)

    def number(label: str, name: str, **options: Any) -> None:
        fields.number(label, f"{key}-{name}", getattr(request, name), lambda new: change(**{name: new}), **options)

    if len(dtypes) > 1 and "dtype" not in request.sweep:
        choice(st.selectbox, "dtype", "dtype", "float32", options=dtypes)
    timing = st.expander("Timing", key="timing", on_change="rerun")
    if not timing.open:
        return
    with timing:
        choice(st.selectbox, "Clock", "clock", options=list(Clock), format_func=lambda clock: clock.description)
        choice(st.radio, "Cache", "cache", options=["warm", "cold"], horizontal=True)
        number("CPU threads", "threads", placeholder=f"One per core: {resources.usable_cores()}")
        number("Seconds of sampling per point", "budget")
        number("Longest call, in seconds", "timeout")
        number("Margin of a tie", "margin")
        number("Seed", "seed")
        choice(st.toggle, "Allow TF32 on CUDA", "tf32")


def card_control(tab: Tab) -> None:
    def shown(number: int) -> str:
        card = nvidia.visible_card(number)
        return f"cuda:{number}" + (f" · {card.name} (index {card.index})" if card else "")

    def choose(number: int) -> None:
        tab.card = number

    if (count := len(nvidia.visible_entries())) > 1:
        fields.field(
            st.selectbox, "Card", "card", min(tab.card, count - 1), choose, options=range(count), format_func=shown
        )
