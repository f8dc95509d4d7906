"""The kinds of axis: which values each accepts, and how it fills in a range."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .errors import Refused, unknown
from .units import Value, axis_value

LARGEST_SIZE = 2**48
_SHARES: list[Value] = [0.0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1.0]
_MOST_STEPS = 8
_EVEN_STEPS = 4


def is_number(value: Value) -> bool:
    """One that no chart could place is treated as a name."""
    return type(value) in (int, float) and abs(value) < 1e300  # type: ignore[arg-type]


@dataclass(frozen=True)
class Size:
    name: str
    default: int
    high: int
    """The end of the slider. Exact values may go beyond it."""
    label: str

    def accept(self, value: Value) -> Value:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int) or value < 1:
            raise Refused(f"{self.name} cannot be {value!r}. Use a whole number of 1 or more.")
        if value > LARGEST_SIZE:
            raise Refused(f"{self.name} is too big for any memory. Use a smaller size.")
        return value

    def stops(self) -> list[Value]:
        return [2**power for power in range(self.high.bit_length())]

    def usual_sweep(self) -> list[Value]:
        return between(self, max(1, self.default // 64), min(self.high, max(16, 4 * self.default)))


@dataclass(frozen=True)
class Share:
    name: str
    default: float
    label: str

    def accept(self, value: Value) -> Value:
        if isinstance(value, bool | str | tuple) or not 0 <= value <= 1:
            raise Refused(f"{self.name} cannot be {value!r}. Use a share from 0 to 1.")
        return float(value)

    def stops(self) -> list[Value]:
        return _SHARES

    def usual_sweep(self) -> list[Value]:
        return between(self, 0.01, 0.99)


@dataclass(frozen=True)
class Choice:
    name: str
    options: tuple[Value, ...]
    label: str
    meanings: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """For options that mean nothing to a newcomer: what pages say in their place."""

    @property
    def default(self) -> Value:
        return self.options[0]

    def accept(self, value: Value) -> Value:
        if value not in self.options:
            raise unknown(self.name, value, map(str, self.options))
        return value

    def stops(self) -> list[Value]:
        return list(self.options)

    usual_sweep = stops


@dataclass(frozen=True)
class Listed(Choice):
    """An axis of a comparison file. It also takes other values of the kind that it lists."""

    def _holds_only(self, *kinds: type) -> bool:
        return all(type(option) in kinds for option in self.options)

    def accept(self, value: Value) -> Value:
        if isinstance(value, float) and not math.isfinite(value):
            raise Refused(f"{self.name} cannot be {value}. Use a finite number.")
        if self._holds_only(str):
            return str(value)
        if self._holds_only(bool) and str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        if self._holds_only(tuple) and not isinstance(value, tuple):
            example = axis_value(self.default).replace("(", "[").replace(")", "]")
            raise Refused(f"{self.name} cannot be {str(value)[:80]!r}. This axis holds lists, such as {example}.")
        if isinstance(value, str | tuple) and not any(type(option) is type(value) for option in self.options):
            limit = " of up to 300 digits" if str(value).lstrip("+-")[:1].isdigit() and len(str(value)) > 300 else ""
            raise Refused(f"{self.name} cannot be {str(value)[:80]!r}. This axis holds numbers{limit}.")
        if not isinstance(value, str | tuple) and value <= 0 and self.holds_sizes:
            raise Refused(f"{self.name} cannot be {value}. Use a size of 1 or more, or list that value in the file.")
        return value

    @property
    def holds_sizes(self) -> bool:
        return all(type(option) is int and option > 0 for option in self.options)


Axis = Size | Share | Choice


def between(axis: Axis, low: Any, high: Any) -> list[Value]:
    """Both ends exactly, and evenly spread values between them: powers of two, for sizes."""
    whole = isinstance(low, int) and isinstance(high, int)
    if isinstance(axis, Share):
        stops: list[Any] = _SHARES
    elif whole and high >= 4 * low >= 0:
        stops = [2**power for power in range(high.bit_length())]
    else:
        stops = [low + (high - low) * step / _EVEN_STEPS for step in range(1, _EVEN_STEPS)]
        stops = [round(stop) if whole else float(f"{stop:.12g}") for stop in stops]
    inner = [stop for stop in stops if low < stop < high]
    step = math.ceil((len(inner) + 1) / _MOST_STEPS)
    return list(dict.fromkeys([low, *inner[step - 1 :: step], high]))


def _odd_between(low: int, high: int) -> int:
    return math.isqrt(low * high) | 1


def with_odd_sizes(sizes: list[Any]) -> list[Value]:
    """An odd size halfway between each two neighbours, since cliffs hide at lengths that no block divides."""
    added = {odd for low, high in itertools.pairwise(sorted(sizes)) if low < (odd := _odd_between(low, high)) < high}
    return sorted({*sizes, *added})


def without_odd_sizes(sizes: list[Any]) -> list[Value]:
    """Undoes `with_odd_sizes`."""
    kept: list[Any] = []
    for size, following in itertools.zip_longest(sorted(sizes), sorted(sizes)[1:]):
        if not (kept and following and size == _odd_between(kept[-1], following)):
            kept.append(size)
    return kept
