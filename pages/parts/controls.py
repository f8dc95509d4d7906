"""The sidebar controls that Explore and the Playground share. They edit a Request."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import streamlit as st

from kernels.common import units
from kernels.common.messages import PASS, PASS_MEANINGS, Clock
from kernels.hardware import nvidia, resources
from kernels.runner.processes import probes
from kernels.schema.backend import Backend
from kernels.schema.request import Request
from kernels.storage.cache import MachineCache
from pages.parts import fields, widgets
from pages.parts.tab import Tab

_FOLDED = {
    "budget": "sampling time",
    "timeout": "timeout",
    "margin": "tie margin",
    "clock": "clock",
    "cache": "cache",
    "seed": "seed",
    "tf32": "TF32",
}
_BEST_DEVICE = "The best one"


class Settings(Protocol):
    """Two edits may arrive between two draws, so each reads the request anew."""

    @property
    def request(self) -> Request: ...

    def change(self, **changes: Any) -> None: ...


def backend_control(settings: Settings, frameworks: Sequence[str], key: str) -> None:
    is_for_a_model = bool(settings.request.model)
    request, cache = settings.request, MachineCache()
    usable = {str(each): probes.known(each, cache) for each in probes.all_backends() if each.framework in frameworks}
    # A bare name stands for the framework's best real device.
    options = [*dict.fromkeys(frameworks), *(name for name, facts in usable.items() if not facts or facts.available)]

    def shown(name: str) -> str:
        facts, backend = usable.get(name), Backend(name)
        title = (backend.device_title or _BEST_DEVICE) if is_for_a_model else backend.full_title
        return title + (", software renderer" if facts and facts.software else "")

    fields.field(
        st.multiselect,
        "Device" if is_for_a_model else "Frameworks",
        f"{key}-backends-{list(map(shown, options))}",  # A browser reports labels, which a probe may change.
        request.backends,
        lambda names: settings.change(backends=names),
        options=list(dict.fromkeys([*options, *request.backends])),
        format_func=shown,
        placeholder=_BEST_DEVICE if is_for_a_model else "Each variant's own framework",
        wrap=True,
        help="Without a device, a framework runs on its best one: a GPU if there is one. The Machine page lists them.",
    )


def _choice(settings: Settings, key: str, kind: Callable[..., Any], label: str, name: str, **options: Any) -> None:
    value = getattr(settings.request, name)
    fields.field(kind, label, f"{key}-{name}", value, lambda new: settings.change(**{name: new}), **options)


def dtype_control(settings: Settings, dtypes: Sequence[str], key: str) -> None:
    request = settings.request
    if len(dtypes) > 1 and "dtype" not in request.sweep:
        chosen = request.dtype or "float32"
        fields.field(
            st.selectbox, "dtype", f"{key}-dtype", chosen, lambda new: settings.change(dtype=new), options=dtypes
        )


def _memory_limit(settings: Settings, key: str) -> None:
    fields.line(
        "Memory limit",
        f"{key}-max_memory",
        settings.request.max_memory,
        lambda size: settings.change(max_memory=size),
        show=lambda size: units.exact_memory(size) if size else "",
        read=lambda typed: Request.of(max_memory=typed.strip() or None).max_memory,
        placeholder="None, or such as 200 MiB",
        help="Nothing that allocates more in one call is named best.",
    )


def more_options(settings: Settings, key: str, show_rare_axes: Callable[[], None]) -> None:
    request, change, choice = settings.request, settings.change, functools.partial(_choice, settings, key)

    def number(label: str, name: str, **options: Any) -> None:
        fields.number(label, f"{key}-{name}", getattr(request, name), lambda new: change(**{name: new}), **options)

    folded = st.expander("More options", key="more-options", on_change="rerun")
    if not folded.open:
        # What is folded away must not change a run unseen.
        unusual = request.model_dump(mode="json", include=set(_FOLDED), exclude_defaults=True)
        told = [PASS_MEANINGS[str(request.fixed[PASS])]] if PASS in request.fixed and not request.model else []
        told += [f"memory limit {units.memory(request.max_memory)}"] if request.max_memory else []
        if told := told + [f"{_FOLDED[name]} {value}" for name, value in unusual.items()]:
            widgets.caption(f"Set there: {', '.join(told)}.")
        return
    with folded:
        show_rare_axes()
        number("CPU threads", "threads", placeholder=f"One per core: {resources.usable_cores()}")
        _memory_limit(settings, key)
        number("Sampling time (s)", "budget", help="For each variant at each size. More settles closer calls.")
        number("Timeout (s)", "timeout", help="The longest that one call may take.")
        number("Tie margin", "margin", is_share=True, help="Differences below this count as ties. 0.03 is 3%.")
        about = "Device time leaves out the gaps between a GPU's kernel launches."
        choice(
            st.selectbox, "Clock", "clock", options=list(Clock), format_func=lambda each: each.description, help=about
        )
        about = "Cold flushes the device's cache before every call."
        choice(st.radio, "Cache", "cache", options=["warm", "cold"], horizontal=True, help=about)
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
