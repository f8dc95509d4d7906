"""What makes a comparison sound, wherever it came from. Each refusal names the cause and the remedy."""

import keyword

from .. import frameworks
from ..common import units
from ..common.cases import CASE
from ..common.errors import Refused, unknown
from ..common.messages import PASS, PASSES
from ..common.units import Value
from ..experiment import DTYPES
from ..schema.comparison import Comparison
from . import tuning_rules

FRAMEWORKS = tuple(name for name, each in frameworks.registry().items() if not each.variants_of)


def _as_read(name: object) -> str:
    """A page shows no difference in spaces."""
    return " ".join(str(name).split())


def _require_variants(comparison: Comparison) -> None:
    if not comparison.variants:
        raise Refused("The comparison has no variants. Add one, with a name, a framework and code.")
    seen: set[tuple[str, str]] = set()
    for snippet in comparison.variants:
        if snippet.framework not in FRAMEWORKS:
            raise unknown("framework", snippet.framework, FRAMEWORKS)
        if not snippet.name.strip() or not snippet.code:
            raise Refused(f"Variant {len(seen) + 1} lacks a name or code. Fill in both, or remove it.")
        if (_as_read(snippet.name), snippet.framework) in seen:
            raise Refused(f"Two {snippet.framework} variants are named {_as_read(snippet.name)!r}. Rename one.")
        for name, value in snippet.env.items():
            if not name or "=" in name or "\0" in name + value:
                raise Refused(f'{name[:80]!r} cannot be an environment variable. Write env = {{ NAME = "value" }}.')
        seen.add((_as_read(snippet.name), snippet.framework))


def _taken(comparison: Comparison) -> set[str]:
    used = {snippet.framework for snippet in comparison.variants}
    modules = (module for each in frameworks.registry().values() if each.name in used for module in each.names)
    return {"np", "rng", *modules} - {"xp"}  # Only experiments see xp.


def _require_axis(comparison: Comparison, name: str, values: list[Value]) -> None:
    if not name.isidentifier() or (keyword.iskeyword(name) and name != PASS) or name in _taken(comparison):
        raise Refused(f"An axis cannot be named {name!r}. Use a free Python name, such as n or rows.")
    if not values:
        raise Refused(f"Axis {name} has no values. List at least one, such as {name} = [1024].")
    for value in values:
        if name == "dtype" and value not in DTYPES:
            raise unknown("dtype", value, DTYPES)
        if name == PASS and value not in PASSES:
            raise unknown(PASS, value, PASSES)


def _require_cases(comparison: Comparison) -> None:
    names = [case.get("name") for case in comparison.cases]
    axes = list(dict.fromkeys(axis for case in comparison.cases for axis in case if axis != "name"))
    for number, (name, case) in enumerate(zip(names, comparison.cases, strict=True), 1):
        if not isinstance(name, str) or not name.strip():
            raise Refused(f'Case {number} has no name. Give it one in quotes, such as name = "small".')
        if list(map(_as_read, names)).count(_as_read(name)) > 1:
            raise Refused(f"Two cases are named {name!r}. Rename one.")
        if lacking := [axis for axis in axes if axis not in case]:
            raise Refused(
                f"Case {name!r} has no value for {units.joined(lacking)}, which another case has. "
                "Give every case the same keys, or move what they share to the axes."
            )
    if not axes:
        raise Refused("The cases have names but no values. Give each some, such as n = 1024.")
    if CASE in axes or any(name not in names for name in comparison.axes.get(CASE, [])):
        raise Refused(f"The cases' names form the axis {CASE}, so it can list only those. Rename the other.")
    for axis in axes:
        if axis in comparison.axes:
            raise Refused(f"{axis} is both an axis and a value of the cases. Keep it in one place only.")
        if axis in comparison.sweep:
            raise Refused(f'{axis} gets its values from the cases, so it cannot be swept itself. Sweep "{CASE}".')
        _require_axis(comparison, axis, [case[axis] for case in comparison.cases])


def require_sound(comparison: Comparison) -> None:
    _require_variants(comparison)
    if comparison.dtype and comparison.dtype not in DTYPES:
        raise unknown("dtype", comparison.dtype, DTYPES)
    for name in set(comparison.host) & set(comparison.grad or ()):
        raise Refused(f"{name} is under both host and grad, but what stays on the host has no gradient. Choose one.")
    require_sound_axes(comparison)
    axes = {*comparison.axes, *(axis for case in comparison.cases[:1] for axis in [CASE, *case] if axis != "name")}
    for snippet in comparison.variants:
        tuning_rules.require_sound(snippet, {*axes, "dtype"}, _taken(comparison))


def require_sound_axes(comparison: Comparison) -> None:
    for name, values in comparison.axes.items():
        _require_axis(comparison, name, values)
    axes = list(comparison.axes)
    if comparison.cases:
        _require_cases(comparison)
        axes.append(CASE)
    for name in comparison.sweep:
        if not axes:
            raise Refused(f"sweep names {name[:80]!r}, but there are no axes. List its values under [axes].")
        if name not in axes:
            raise unknown("axis to sweep", name, axes)
