"""The sidebar's controls for the axes: which are swept, over which values, and where the others are held."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import streamlit as st

from kernels.common import typed, units
from kernels.common.axes import Axis, Choice, Size, between, with_odd_sizes, without_odd_sizes
from kernels.common.cases import CASE
from kernels.common.errors import Refused
from kernels.common.messages import PASS, PASS_MEANINGS, PASSES
from kernels.common.units import Value
from kernels.report import text
from kernels.schema.request import MAX_VALUES
from kernels.subjects import Subject
from pages.parts import fields
from pages.parts.controls import Settings

_AS_WRITTEN = "the code as written"
_FIRST_DTYPES = ("float32", "float64")


def _label(axis: Axis) -> str:
    if axis.name == PASS:
        return "Pass"
    if axis.name == CASE and isinstance(axis, Choice):
        return "Named sizes"
    name = f"**{text.markdown(axis.name)}**"
    return name if axis.label in ("", axis.name) else f"{name} · {text.markdown(axis.label)}"


def _shown(axis: Axis, value: Value) -> str:
    return (axis.meanings.get(str(value)) if isinstance(axis, Choice) else "") or units.axis_value(value)


def _is_rare(axis: Axis) -> bool:
    """A choice that needs explaining is one that few need."""
    return isinstance(axis, Choice) and bool(axis.meanings)


def _as_typed(value: Value) -> str:
    return units.axis_value(value).replace(",", "")


def show_held(axis: Axis, settings: Settings, key: str) -> None:
    def change(chosen: Value) -> None:
        if axis.name in (fixed := settings.request.fixed):
            settings.change(fixed=fixed | {axis.name: axis.accept(chosen)})

    value = settings.request.fixed[axis.name]
    look = {"format_func": functools.partial(_shown, axis)}
    if isinstance(axis, Choice):
        fields.field(st.selectbox, _label(axis), key, value, change, options=axis.options, **look)
        return
    slider, exact = st.columns([5, 3], vertical_alignment="bottom", gap="small")
    with slider:
        stops = sorted({*axis.stops(), value, axis.default})
        fields.field(st.select_slider, _label(axis), key, value, change, options=stops, **look)
    with exact:
        fields.line(
            f"Exact {axis.name}",
            f"{key}-exact",
            value,
            change,
            show=_as_typed,
            read=lambda entered: typed.read_value(axis, entered),
            label_visibility="collapsed",
        )


def _swept(axis: Axis, settings: Settings, key: str) -> None:
    values: list[Any] = settings.request.sweep[axis.name]

    def take(chosen: list[Value]) -> None:
        if not 0 < len(chosen) <= MAX_VALUES:
            raise Refused(f"The sweep of {axis.name} needs from 1 to {MAX_VALUES} values, and has {len(chosen)}.")
        if axis.name in (sweep := settings.request.sweep):
            settings.change(sweep=sweep | {axis.name: list(map(axis.accept, chosen))})

    def take_odd(wanted: bool) -> None:
        take((with_odd_sizes if wanted else without_odd_sizes)(settings.request.sweep.get(axis.name, values)))

    look = {"format_func": functools.partial(_shown, axis)}
    if isinstance(axis, Choice):
        fields.field(st.multiselect, _label(axis), key, values, take, options=axis.options, wrap=True, **look)
        return
    ends = min(values), max(values)
    has_odd = isinstance(axis, Size) and len(without_odd_sizes(values)) < len(values)

    def take_ends(picked: tuple[Value, Value]) -> None:
        sizes = between(axis, *picked)
        take(with_odd_sizes(sizes) if has_odd else sizes)

    stops = sorted({*axis.stops(), *ends})
    fields.field(st.select_slider, f"{_label(axis)}, from and to", key, ends, take_ends, options=stops, **look)
    fields.line(
        "Exact values",
        f"{key}-exact",
        values,
        take,
        show=lambda chosen: ", ".join(map(_as_typed, chosen)),
        read=lambda entered: list(dict.fromkeys(typed.read_values(axis, typed.as_printed(entered)))),
        help="Separate values with a comma and a space. 4096, 4,096, 1e6 and 2**20 all work, "
        "and 1024..1e6 fills in a range.",
    )
    if re.search(r"\d,\d{3}", fields.entered(f"{key}-exact")):  # Such a comma can mean two things.
        st.caption(f"Read as {units.joined(list(map(units.axis_value, values)))}.")
    if isinstance(axis, Size):
        fields.field(
            st.checkbox,
            "Add odd sizes",
            f"{key}-odd",
            has_odd,
            take_odd,
            help="Puts an odd size between each two. Cliffs hide at lengths that no vector or block divides.",
        )


def _pass(settings: Settings, key: str) -> None:
    def choose(which: str) -> None:
        others = {name: value for name, value in settings.request.fixed.items() if name != PASS}
        settings.change(fixed=others if which == _AS_WRITTEN else others | {PASS: which})

    about = "Choose forward and backward to time a training step. Its gradients are checked too."
    chosen, options = settings.request.fixed.get(PASS, _AS_WRITTEN), [_AS_WRITTEN, *PASSES]
    look: dict[str, Any] = {
        "options": options,
        "format_func": lambda which: PASS_MEANINGS.get(which, which),
        "help": about,
    }
    fields.field(st.selectbox, "Pass", f"{key}-pass", chosen, choose, **look)


def show(axes: Mapping[str, Axis], subject: Subject, settings: Settings, key: str) -> None:
    """`axes` are the subject's, each of the kind that its control should have."""
    named, always = subject.named_cases(), subject.held([])

    def first_values(name: str) -> list[Value]:
        values = subject.usual_values(name)
        return [each for each in values if each in _FIRST_DTYPES] if name == "dtype" and name not in always else values

    def sweep_these(names: list[str]) -> None:
        now, cases = settings.request, named if CASE in [*names, *always] else {}
        in_cases = next(iter(cases.values()), {})
        sweep = {name: now.sweep.get(name) or first_values(name) for name in names if name not in in_cases}
        kept = [*always, PASS] if PASS in now.fixed else always
        held = [name for name in kept if name not in sweep and name not in in_cases]
        fixed = {name: now.fixed.get(name, axes[name].default) for name in held}
        settings.change(sweep=sweep, fixed=fixed, named_cases=cases)

    request = settings.request
    in_cases = next(iter(request.named_cases.values()), {})
    options = [name for name, axis in axes.items() if name not in in_cases and len(axis.stops()) > 1]
    fields.field(
        st.multiselect,
        "Sweep",
        f"{key}-sweep",
        list(request.sweep),
        sweep_these,
        options=list(dict.fromkeys([*options, *request.sweep])),
        placeholder="None: one size",
        select_all=False,
        format_func=lambda name: "named sizes" if name == CASE and named else name,
        help="What to vary. With two or more, you get a map of which variant is fastest where.",
    )
    for name in request.sweep:
        _swept(axes[name], settings, f"{key}-{axes[name]}-swept")
    for name in request.fixed:
        if not _is_rare(axes[name]):
            show_held(axes[name], settings, f"{key}-{axes[name]}")


def show_rare(axes: Mapping[str, Axis], subject: Subject, settings: Settings, key: str) -> None:
    """The held axes that `show` leaves out."""
    request = settings.request
    taken = [
        *request.sweep,
        *next(iter(request.named_cases.values()), {}),
        *([] if subject.own_code else subject.held([])),
    ]
    if is_optional := PASS in axes and PASS not in taken:
        _pass(settings, key)
    for name in request.fixed:
        if _is_rare(axes[name]) and not (is_optional and name == PASS):
            show_held(axes[name], settings, f"{key}-{axes[name]}")
