"""The sidebar of Explore, below the choice of operation."""

import functools
from typing import Any

import streamlit as st

from kernels import experiments
from kernels.common.axes import between
from kernels.common.cases import CASE
from kernels.common.messages import PASS
from kernels.experiment import Choice
from kernels.schema.request import Request
from kernels.subjects import subject_of
from pages.parts import axis_controls, controls, fields, pythons, widgets
from pages.parts.tab import Tab


class ExperimentSettings:
    def __init__(self, request: Request) -> None:
        self.request, self.experiment = request, experiments.named(request.experiment)

    def usable(self) -> list[str]:
        grid = self.request.grid()
        return list(dict.fromkeys(each.name for each in self.experiment.variants if each.applies_within(grid)))

    def change(self, **changes: Any) -> None:
        before = self.usable()
        self.request = self.request.changed(**changes)
        if (after := self.usable()) != before:  # Another question has other variants.
            opening = [name for name in self.experiment.opens_with if name not in before]
            variants = [name for name in [*self.request.variants, *opening] if name in after]
            self.request = self.request.changed(variants=list(dict.fromkeys(variants)))

    def choose_variants(self, names: list[str]) -> None:
        """A variant that no chosen backend can run brings its framework along."""
        backends = list[str](self.request.backends)
        for name in set(names) - set(self.request.variants):
            written_for = [each.framework for each in self.experiment.variants if each.name == name]
            if not any(backend.startswith(tuple(written_for)) for backend in backends):
                backends.append(written_for[0])
        self.change(variants=names, backends=backends)

    def apply_preset(self, name: str) -> None:
        request, experiment, preset = self.request, self.experiment, self.experiment.presets[name]
        sweep = {axis: values for axis, values in request.sweep.items() if axis != CASE or not request.named_cases}
        for axis in experiment.axes:
            if axis.name in sweep and axis.name in preset and not isinstance(axis, Choice):  # It ends at the preset.
                sweep[axis.name] = between(axis, min(*sweep[axis.name], preset[axis.name]), preset[axis.name])
        held = {axis: request.fixed.get(axis, usual) for axis, usual in experiment.defaults().items()} | preset
        if PASS in request.fixed:
            held[PASS] = request.fixed[PASS]
        fixed = {axis: value for axis, value in held.items() if axis not in sweep}
        self.change(sweep=sweep, fixed=fixed, named_cases={})


def show(tab: Tab, settings: ExperimentSettings) -> None:
    request, experiment, key = settings.request, settings.experiment, settings.experiment.name
    if experiment.presets:
        with widgets.row(gap="xsmall"):
            st.caption("Presets", width="content")
            for name in experiment.presets:
                fields.button(name, functools.partial(settings.apply_preset, name), size="small")
    subject = subject_of(request)
    axis_controls.show(subject.axes(), subject, settings, key)
    fields.field(
        st.multiselect,
        "Variants",
        f"{key}-variants",
        request.variants,
        settings.choose_variants,
        options=list(dict.fromkeys([*settings.usable(), *request.variants])),
        placeholder="All",
        wrap=True,
    )
    controls.backend_control(settings, [variant.framework for variant in experiment.variants], key)
    pythons.choose(settings, key)
    controls.card_control(tab)
    controls.dtype_control(settings, experiment.dtypes, key)
    controls.more_options(settings, key, lambda: axis_controls.show_rare(subject.axes(), subject, settings, key))
