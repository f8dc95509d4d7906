"""The sidebar's controls for the axes: which are swept, over which values, and where the others are held."""

from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from kernels.model import typed, units
from kernels.model.axes import LARGEST_SIZE, Axis, Choice, Share, Size, between, with_odd_sizes, without_odd_sizes
from kernels.model.cases import CASE
from kernels.model.errors import Refused
from kernels.model.messages import PASS, PASSES
from kernels.model.request import MAX_VALUES, Request
from kernels.model.units import Value
from kernels.report import text
from kernels.subjects import Subject
from pages.parts.controls import Change
from pages.parts.widgets import bound

_AS_WRITTEN = "as written"
_FIRST_DTYPES = ("float32", "float64")


def _label(axis: Axis) -> str:
    name = f"**{text.markdown(axis.name)}**"
    return name if axis.label in ("", axis.name) else f"{name} · {text.markdown(axis.label)}"


def _held(axis: Axis, value: Value, key: str, change: Callable[[Value], None]) -> None:
    if isinstance(axis, Choice):
        bound(st.selectbox, _label(axis), key, value, change, options=axis.options, format_func=units.axis_value)
        return
    slider, exact = st.columns([5, 3], vertical_alignment="bottom", gap="small")
    stops = sorted({*axis.stops(), value, axis.default})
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


def _swept(axis: Axis, values: list[Any], key: str, change: Callable[[list[Value]], None]) -> None:
    def take(chosen: list[Value]) -> None:
        if not 0 < len(chosen) <= MAX_VALUES:
            raise Refused(f"A sweep needs from 1 to {MAX_VALUES} values. The last ones were kept.")
        change([axis.accept(value) for value in chosen])

    if isinstance(axis, Choice):
        bound(
            st.multiselect,
            _label(axis),
            key,
            values,
            take,
            options=axis.options,
            format_func=units.axis_value,
            wrap=True,
        )
        return
    stops, ends = sorted({*axis.stops(), min(values), max(values)}), (min(values), max(values))
    has_odd = isinstance(axis, Size) and len(without_odd_sizes(values)) < len(values)

    def range_slider(label: str, **options: Any) -> None:
        st.select_slider(label, stops, value=(stops[0], stops[-1]), format_func=units.axis_value, **options)

    def take_ends(picked: tuple[Value, Value]) -> None:
        sizes = between(axis, *picked)
        take(with_odd_sizes(sizes) if has_odd else sizes)

    bound(range_slider, f"{_label(axis)}, from and to", key, ends, take_ends)
    bound(
        st.text_input,
        "Exact values",
        f"{key}-exact",
        ", ".join(units.axis_value(value).replace(",", "").replace(" ", "") for value in values),
        lambda entered: take(typed.read_values(axis, entered)),
        help="Separate values with commas. 4096, 4Ki, 1e6 and 2**20 all work, and 1Ki..16Mi fills in a range.",
    )
    if isinstance(axis, Size):
        bound(
            st.checkbox,
            "Add odd sizes",
            f"{key}-odd",
            has_odd,
            lambda wanted: take(with_odd_sizes(values) if wanted else without_odd_sizes(values)),
            help="Puts an odd size between each two. Cliffs hide at lengths that no vector or block divides.",
        )


def _pass(request: Request, key: str, change: Change) -> None:
    def choose(which: str) -> None:
        others = {name: value for name, value in request.fixed.items() if name != PASS}
        change(fixed=others if which == _AS_WRITTEN else others | {PASS: which})

    about = (
        "forward records no gradients, backward times that pass alone, and both times the two. Gradients are checked."
    )
    chosen = request.fixed.get(PASS, _AS_WRITTEN)
    bound(st.selectbox, f"**{PASS}**", f"{key}-pass", chosen, choose, options=[_AS_WRITTEN, *PASSES], help=about)


def show(axes: Mapping[str, Axis], subject: Subject, request: Request, key: str, change: Change) -> None:
    """`axes` are the subject's, each of the kind that its control should have."""
    named, always = subject.named_cases(), subject.held([])

    def first_values(name: str) -> list[Value]:
        values = subject.usual_values(name)
        return [each for each in values if each in _FIRST_DTYPES] if name == "dtype" and name not in always else values

    def sweep_these(names: list[str]) -> None:
        cases = named if CASE in [*names, *always] else {}
        in_cases = next(iter(cases.values()), {})
        sweep = {name: request.sweep.get(name) or first_values(name) for name in names if name not in in_cases}
        kept = [*always, PASS] if PASS in request.fixed else always
        held = [name for name in kept if name not in sweep and name not in in_cases]
        change(
            sweep=sweep, fixed={name: request.fixed.get(name, axes[name].default) for name in held}, named_cases=cases
        )

    def set_values(field: str, name: str) -> Callable[[Any], None]:
        return lambda value: change(
            merge=True, **{field: {name: axes[name].accept(value) if field == "fixed" else value}}
        )

    in_cases = next(iter(request.named_cases.values()), {})
    options = [name for name, axis in axes.items() if name not in in_cases and len(axis.stops()) > 1]
    bound(
        st.multiselect,
        "Sweep",
        f"{key}-sweep",
        list(request.sweep),
        sweep_these,
        options=list(dict.fromkeys([*options, *request.sweep])),
        placeholder="None: one case",
        select_all=False,
        help="Choose two or more axes for a grid, and a map of who wins where.",
    )
    for name, values in request.sweep.items():
        _swept(axes[name], values, f"{key}-{type(axes[name]).__name__}-{name}-swept", set_values("sweep", name))
    is_optional = PASS in axes and PASS not in [*always, *request.sweep, *in_cases]
    for name, value in request.fixed.items():
        if name != PASS or not is_optional:
            _held(axes[name], value, f"{key}-{type(axes[name]).__name__}-{name}", set_values("fixed", name))
    if is_optional:
        _pass(request, key, change)
