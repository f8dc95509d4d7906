"""Keeps the Playground's sidebar in step with the axes that its draft lists, and the file in step with both."""

import contextlib

from kernels.model.axes import LARGEST_SIZE, Axis, Choice, Size
from kernels.model.cases import CASE, Sweep
from kernels.model.comparison import Comparison
from kernels.model.errors import Refused
from kernels.model.messages import PASS
from kernels.model.units import Value
from kernels.request import Request
from kernels.storage.drafts import Draft
from kernels.subjects import comparison_rules
from kernels.subjects.comparison import ComparisonSubject
from kernels.subjects.equation import axis_name, equation_comparison, parse_equation

_INDEX_SIZE = 32
_INDEX_SWEEP: list[Value] = [4, 16, 64, 256]


def _control_for(name: str, values: list[Value]) -> Axis:
    sizes = [value for value in values if type(value) is int and 0 < value <= LARGEST_SIZE]
    return Size(name, sizes[0], max(4096, 16 * max(sizes)), "") if sizes == values else Choice(name, tuple(values), "")


def written(draft: Draft) -> tuple[Comparison, dict[str, Axis]]:
    """The draft's comparison, and its axes as the sidebar shows them."""
    if draft.mode == "Code":
        comparison = draft.comparison()
        comparison_rules.require_sound_axes(comparison)
        axes = {name: _control_for(name, values) for name, values in ComparisonSubject(comparison).listed().items()}
    else:
        equation = parse_equation(draft.equation)
        axes = {name: Size(name, _INDEX_SIZE, 2**16, "") for name in map(axis_name, equation.indices)}
        comparison = equation_comparison(equation, dict.fromkeys(axes, _INDEX_SWEEP))
    for name in ("dtype", PASS):
        axes.setdefault(name, ComparisonSubject(comparison).axis(name))
    return comparison, axes


def fitted(settings: Request, subject: ComparisonSubject, axes: dict[str, Axis], seen: Sweep) -> Request:
    """The sliders' values where they still suit the axes, and the axes' own where these have changed since `seen`."""
    listed, named = subject.listed(), subject.named_cases()

    def still(name: str, values: list[Value]) -> list[Value]:
        with contextlib.suppress(Refused):
            if seen.get(name) == listed.get(name):
                return list(dict.fromkeys(map(axes[name].accept, values)))
        return []

    swept = [name for name in settings.sweep if name in axes and name not in next(iter(named.values()), {})]
    holds_all_by_choice = not settings.sweep and settings.fixed
    if not swept and not holds_all_by_choice:
        swept = list(subject.usual_sweep())
    if named and CASE not in [*seen, *swept]:  # Whoever has just typed cases wants them raced.
        swept.insert(0, CASE)
    sweep = {name: still(name, settings.sweep.get(name, [])) or subject.usual_values(name) for name in swept}
    held = {name: [settings.fixed[name]] if name in settings.fixed else [] for name in listed if name not in sweep}
    fixed = {name: (still(name, value) or [axes[name].default])[0] for name, value in held.items()}
    if PASS in settings.fixed and PASS not in [*listed, *seen, *sweep, *next(iter(named.values()), {})]:
        fixed[PASS] = settings.fixed[PASS]
    return settings.changed(sweep=sweep, fixed=fixed, named_cases=named)


def with_sliders(comparison: Comparison, settings: Request, keep_listed: bool) -> Comparison:
    """The file's way to say the same: the swept axes named, and each held value first in its list."""
    axes, listed = dict(settings.sweep), ComparisonSubject(comparison).listed()
    for name, value in settings.fixed.items():
        # A file sweeps its first axis unless it names others, so with none swept it may list only one value.
        others = listed.get(name, []) if keep_listed and settings.sweep else []
        axes[name] = list(dict.fromkeys([value, *others]))
    names = axes.pop(CASE) if comparison.cases else []
    cases = [case for name in names for case in comparison.cases if case["name"] == name]
    implied = [CASE] if cases else list(axes)[:1]
    sweep = [] if list(settings.sweep) == implied else list(settings.sweep)
    return comparison.model_copy(update={"axes": axes, "cases": cases, "sweep": sweep})
