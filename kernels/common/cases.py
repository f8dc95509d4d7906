"""A run is a list of cases, each a set of axis values. A sweep, a grid and named cases are ways to make that list."""

import functools
import itertools
import math
import re
from dataclasses import dataclass
from typing import Any

from . import units
from .axes import is_number
from .units import Params, Value

CASE = "case"
"""The axis whose values are the names of named cases."""
Sweep = dict[str, list[Value]]
_SIZE = re.compile(r"\d[\d.]*(,\d{3})*( ?[KMG]i)?")
_DEEPEST_LIST = 4
# Python prints no number of over 4,300 digits.
_LONGEST_NUMBER_BITS = 14_000


def as_value(raw: Any, depth: int = 0) -> Value:
    """A value as TOML or JSON gives it, with tuples for its lists."""
    if isinstance(raw, list | tuple) and depth < _DEEPEST_LIST:
        return tuple(as_value(part, depth + 1) for part in raw)
    if isinstance(raw, float) and not math.isfinite(raw):
        raise ValueError(f"{raw} is not a finite number")
    if isinstance(raw, int) and raw.bit_length() > _LONGEST_NUMBER_BITS:
        raise ValueError("a number has thousands of digits")
    if not isinstance(raw, bool | int | float | str):
        raise ValueError("a value must be a number, a string or a list of them")
    return raw


def is_ordered(values: list[Value]) -> bool:
    """Whether they run from small to large, rather than over names."""
    return all(map(is_number, values))


@dataclass(frozen=True)
class Grid:
    """Every combination of the swept values, with the last axis changing fastest."""

    sweep: Sweep
    fixed: Params
    named: dict[str, Params]

    @property
    def count(self) -> int:
        return math.prod(map(len, self.sweep.values()))

    @functools.cached_property
    def cases(self) -> list[Params]:
        picks = (dict(zip(self.sweep, values, strict=True)) for values in itertools.product(*self.sweep.values()))
        return [self._filled(picked | self.fixed) for picked in picks]

    def _filled(self, params: Params) -> Params:
        if not self.named:
            return params
        return {CASE: params[CASE], **self.named[str(params[CASE])], **params}

    @functools.cached_property
    def axes(self) -> Sweep:
        """The axes that tell the cases apart. A single case is known by its first."""
        varying = {axis: values for axis, values in self.sweep.items() if len(values) > 1}
        return varying or dict(itertools.islice(self.sweep.items(), 1))

    @property
    def numeric_axis(self) -> str | None:
        """The axis, where the cases differ in one alone and it runs from small to large."""
        axis, *others = self.axes or [None]
        return axis if axis and not others and len(self.axes[axis]) > 1 and is_ordered(self.axes[axis]) else None

    @property
    def by_name(self) -> bool:
        return bool(self.named) and CASE in self.axes

    @property
    def held(self) -> Params:
        """What all the cases share."""
        own = {*self.axes, *(self.named[str(self.cases[0][CASE])] if self.by_name else ())}
        return {axis: value for axis, value in self.cases[0].items() if axis not in own}

    def values_of(self, axis: str) -> list[Value]:
        """Found without listing the cases, since a grid that is about to be refused can have billions."""
        if axis in self.sweep:
            return self.sweep[axis]
        if axis in self.fixed:
            return [self.fixed[axis]]
        return [self.named[str(name)][axis] for name in self.values_of(CASE)]

    def setting(self, axis: str, value: Value) -> str:
        return f'"{value}"' if axis == CASE and self.named else units.settings({axis: value})

    def name(self, case: int) -> str:
        return ", ".join(self.setting(axis, self.cases[case][axis]) for axis in self.axes) or "this size"

    def find(self, name: str) -> int | None:
        """The case with this name, however its sizes are written."""

        def plain(words: str) -> str:
            return _SIZE.sub(lambda size: str(units.parse_value(size[0].replace(",", ""))), words)

        names = [self.name(case) for case in range(self.count)]
        return next((case for same in (str, plain) for case, own in enumerate(names) if same(own) == same(name)), None)

    def next_larger(self, case: int) -> int | None:
        """The case that is one step up the first numeric axis, and otherwise the same."""
        stride = self.count
        for values in self.sweep.values():
            stride //= len(values)
            if len(values) > 1 and is_ordered(values):
                return case + stride if case // stride % len(values) + 1 < len(values) else None
        return None
