"""The sidebar controls that Explore and the Playground share. They edit a Request."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from kernels.backend import Backend
from kernels.experiment import LARGEST_SIZE, Axis, Choice, Share, Size
from kernels.hardware import nvidia, resources
from kernels.model import units
from kernels.model.errors import Refused
from kernels.model.request import CLOCK_NAMES, MAX_SIZES, Request
from kernels.model.units import Value
from kernels.report import text
from kernels.runner import probes
from kernels.storage.cache import MachineCache
from pages.parts.widgets import bound

Change = Callable[..., None]
"""Takes fields of the request as keywords."""
_SHARES: list[Value] = [0.0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1.0]
_MOST_STEPS = 8


def _stops(axis: Axis) -> list[Value]:
    if isinstance(axis, Choice):
        return list(axis.options)
    return _SHARES if isinstance(axis, Share) else [2**power for power in range(axis.high.bit_length())]


def sweep_between(axis: Axis, low: Any, high: Any) -> list[Value]:
    """Both ends exactly, and evenly spread stops between them."""
    inner: list[Any] = [stop for stop in _stops(axis) if low < stop < high]
    step = math.ceil((len(inner) + 1) / _MOST_STEPS)
    return list(dict.fromkeys([low, *inner[step - 1 :: step], high]))


def usual_sweep(axis: Axis) -> list[Value]:
    if isinstance(axis, Size):
        return sweep_between(axis, max(1, axis.default // 64), min(axis.high, max(16, 4 * axis.default)))
    return sweep_between(axis, 0.01, 0.99) if isinstance(axis, Share) else list(axis.options)


def _label(axis: Axis) -> str:
    return f"**{text.markdown(axis.name)}**" + f" · {text.markdown(axis.label)}" * (axis.label not in ("", axis.name))


def _held(axis: Axis, value: Value, key: str, change: Callable[[Value], None]) -> None:
    if isinstance(axis, Choice):
        bound(st.selectbox, _label(axis), key, value, change, options=axis.options)
        return
    slider, exact = st.columns([5, 3], vertical_alignment="bottom", gap="small")
    stops = sorted({*_stops(axis), value, axis.default})
    bound(slider.select_slider, _label(axis), key, value, change, options=stops, format_func=units.axis_value)
    limits: dict[str, Any] = {"min_value": 1, "max_value": LARGEST_SIZE}
    if isinstance(axis, Share):
        limits = {"min_value": 0.0, "max_value": 1.0, "step": 0.01, "format": "%g"}
    bound(
        exact.number_input,
        f"Exact {axis.name}",
        f"{key}-exact",
        value,
        change,
        label_visibility="collapsed",
        required=True,
        **limits,
    )


def _swept(axis: Axis, values: list[Value], key: str, change: Callable[[list[Value]], None]) -> None:
    def take(chosen: list[Value]) -> None:
        if not 0 < len(chosen) <= MAX_SIZES:
            raise Refused(f"A sweep needs from 1 to {MAX_SIZES} values. The last ones were kept.")
        change([axis.accept(value) for value in chosen])

    if isinstance(axis, Choice):
        bound(st.multiselect, _label(axis), key, values, take, options=axis.options)
        return
    stops = sorted({*_stops(axis), min(values), max(values)})
    ends = min(values), max(values)

    def range_slider(label: str, **options: Any) -> None:
        st.select_slider(label, stops, value=(stops[0], stops[-1]), format_func=units.axis_value, **options)

    bound(range_slider, f"{_label(axis)}, from and to", key, ends, lambda picked: take(sweep_between(axis, *picked)))
    listed = ", ".join(units.axis_value(value).replace(",", "").replace(" ", "") for value in values)
    hint = "Separate values with commas. 4096, 4Ki, 1e6 and 2**20 all work."
    bound(
        st.text_input, "Exact values", f"{key}-exact", listed, lambda typed: take(units.parse_values(typed)), help=hint
    )


def axis_controls(
    axes: Sequence[Axis],
    request: Request,
    key: str,
    change: Change,
    sweep_of: Callable[[Axis], list[Value]] = usual_sweep,
) -> None:
    by_name = {axis.name: axis for axis in axes}

    def sweep_another(name: str) -> None:
        fixed = {axis.name: request.fixed.get(axis.name, axis.default) for axis in axes if axis.name != name}
        change(sweep_axis=name, sweep=sweep_of(by_name[name]), fixed=fixed)

    def hold(name: str) -> Callable[[Value], None]:
        return lambda value: change(fixed={name: by_name[name].accept(value)}, merge=True)

    if len(axes) > 1:
        bound(st.selectbox, "Sweep", f"{key}-sweep", request.sweep_axis, sweep_another, options=list(by_name))
    for axis in sorted(axes, key=lambda axis: axis.name != request.sweep_axis):
        own = f"{key}-{type(axis).__name__}-{axis.name}"
        if axis.name == request.sweep_axis:
            _swept(axis, request.sweep, f"{own}-swept", lambda values: change(sweep=values))
        else:
            _held(axis, request.fixed[axis.name], own, hold(axis.name))


def edited(request: Request, merge: bool = False, **fields: Any) -> Request:
    """`merge` adds to the held values, since two sliders may move between two draws."""
    return request.changed(**fields | ({"fixed": request.fixed | fields["fixed"]} if merge else {}))


def backend_control(request: Request, frameworks: Sequence[str], key: str, change: Change) -> None:
    cache = MachineCache()
    named = [Backend.parse(name) for name in probes.all_names()]
    usable = {backend.name: probes.known(backend, cache) for backend in named if backend.framework in frameworks}
    # A bare name stands for the framework's best real device.
    options = [*dict.fromkeys(frameworks), *(name for name, facts in usable.items() if not facts or facts.available)]

    def shown(name: str) -> str:
        facts = usable.get(name)
        return name + " (software renderer)" * bool(facts and facts.software)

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

    if len(dtypes) > 1:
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
