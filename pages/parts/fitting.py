"""The Playground's sidebar and its Axes show the same values. This derives each from the other."""

from kernels.common.axes import LARGEST_SIZE, Axis, Choice, Size
from kernels.common.cases import CASE, Sweep
from kernels.common.messages import PASS
from kernels.common.units import Params, Value
from kernels.schema.comparison import Comparison
from kernels.schema.request import Request
from kernels.storage.drafts import Draft
from kernels.subjects import axes_text, comparison_rules
from kernels.subjects.comparison import ComparisonSubject
from kernels.subjects.equation import axis_name, equation_comparison, parse_equation

_INDEX_SIZE = 32
_INDEX_SWEEP: list[Value] = [4, 16, 64, 256]


def _control_for(name: str, values: list[Value]) -> Axis:
    sizes = [value for value in values if type(value) is int and 0 < value <= LARGEST_SIZE]
    return Size(name, sizes[0], max(4096, 16 * max(sizes)), "") if sizes == values else Choice(name, tuple(values), "")


def _with_usual_axes(axes: dict[str, Axis], subject: ComparisonSubject) -> dict[str, Axis]:
    usual = ["dtype", PASS, *([CASE] if subject.named_cases() else [])]
    return axes | {name: subject.axis(name) for name in usual}


def _split(listed: Sweep, swept: list[str]) -> tuple[Sweep, Params]:
    held = {name: values[0] for name, values in listed.items() if name not in swept}
    return {name: list(dict.fromkeys(listed[name])) for name in swept}, held


def of_code(draft: Draft, typed: Sweep) -> tuple[Comparison, dict[str, Axis], Request]:
    """What runs, the sidebar's axes, and their values. `typed` are the axes as the user last typed them."""
    comparison = draft.comparison()
    comparison_rules.require_sound_axes(comparison)
    subject = ComparisonSubject(comparison)
    listed = subject.listed()
    swept = comparison.sweep or ([] if draft.holds_all else list(subject.usual_sweep()))
    if not draft.holds_all and not comparison.sweep and all(len(listed[name]) == 1 for name in swept):
        swept = [name for name in listed if len(listed[name]) > 1][:1] or swept
    sweep, fixed = _split(listed, swept)
    axes = dict(comparison.axes)
    if not swept:  # A file sweeps its first axis unless it names others, so it may list only one value of that.
        axes |= {name: values[:1] for name, values in list(listed.items())[:1]}
    named = [] if swept == list(listed)[:1] else swept
    offered = {name: list(dict.fromkeys([*typed.get(name, []), *values])) for name, values in listed.items()}
    controls = _with_usual_axes({name: _control_for(name, values) for name, values in offered.items()}, subject)
    sizes = draft.settings.changed(sweep=sweep, fixed=fixed, named_cases=subject.named_cases())
    return comparison.model_copy(update={"axes": axes, "sweep": named}), controls, sizes


def write_sizes(draft: Draft, sweep: Sweep, fixed: Params, typed: Sweep) -> None:
    """Into the draft's Axes. A held value goes first in its list."""
    comparison = draft.comparison()
    axes, names = axes_text.read_axes(draft.axes), [str(case["name"]) for case in comparison.cases]
    if PASS not in sweep and PASS not in fixed:
        axes.pop(PASS, None)
    for name, value in fixed.items():
        others = typed.get(name, axes.get(name, []))
        if axes.get(name, [])[:1] != [value]:
            axes[name] = list(dict.fromkeys([value, *others])) if len(others) > 1 else [value]
    axes |= sweep
    if names:
        raced = sweep.get(CASE, [fixed[CASE]] if CASE in fixed else names)
        draft.skipped_cases = [name for name in names if name not in raced]
        axes.pop(CASE, None)
    draft.axes, draft.sweep, draft.holds_all = axes_text.rewrite_axes(draft.axes, axes), list(sweep), not sweep


def of_equation(draft: Draft) -> tuple[Comparison, dict[str, Axis], Request]:
    """An equation has no Axes to type in, so its sizes are kept in its settings."""
    equation, settings = parse_equation(draft.equation), draft.settings
    sizes: dict[str, Axis] = {name: Size(name, _INDEX_SIZE, 2**16, "") for name in map(axis_name, equation.indices)}
    comparison = equation_comparison(equation, dict.fromkeys(sizes, _INDEX_SWEEP))
    controls = _with_usual_axes(sizes, ComparisonSubject(comparison))
    sweep = {name: values for name, values in settings.sweep.items() if name in controls}
    if not sweep and (settings.sweep or not settings.fixed):
        sweep = dict.fromkeys(list(sizes)[:1], _INDEX_SWEEP)
    held = dict.fromkeys(sizes, _INDEX_SIZE) | settings.fixed
    fixed = {name: value for name, value in held.items() if name in controls and name not in sweep}
    axes = sweep | {name: [value] for name, value in fixed.items()}
    comparison = comparison.model_copy(update={"axes": axes, "sweep": list(sweep) if len(sweep) > 1 else []})
    return comparison, controls, settings.changed(sweep=sweep, fixed=fixed, named_cases={})
