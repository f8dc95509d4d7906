"""What an experiment file is written with.

`inputs`, `reference`, `work` and the variants name what they need as parameters: inputs, axes, and
the names that the harness offers (see docs/extending.md). So no experiment imports a framework.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from .common.axes import Axis
from .common.axes import Choice as Choice
from .common.axes import Share as Share
from .common.axes import Size as Size
from .common.cases import Grid, Sweep
from .common.configurations import Space as Space
from .common.errors import unknown
from .common.units import Params, Value

Tensor = Any
Module = Any
Call = Callable[[], Any]
Inputs = dict[str, Any]
Build = TypeVar("Build", bound=Callable[..., Call])

ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "int32": 4, "int64": 8}
DTYPES = tuple(ITEM_BYTES)
FLOATS = DTYPES[:4]


def call_with(function: Callable[..., Any], offered: Mapping[str, Any]) -> Any:
    wanted = inspect.signature(function).parameters.values()
    return function(
        **{each.name: offered[each.name] for each in wanted if each.name in offered or each.default is each.empty}
    )


def blocks(device: str, iterations: int) -> tuple[int, ...]:
    """For a Taichi loop, with Taichi's own first: the fewest iterations of a CPU thread, or a GPU block's threads."""
    if device != "cpu":
        return 128, 32, 64, 256, 512
    return (512, 32, 1) if iterations < 2**17 else (512,)


def powers(low: int, high: int, step: int = 2) -> list[int]:
    return [2**exponent for exponent in range(low, high + 1, step)]


@dataclass(frozen=True)
class Work:
    """The least that a call must do, in elements of the chosen dtype."""

    read: float
    written: float
    flops: float = 0
    scratch: float = 0
    """The intermediates of the hungriest variant. Counts as memory, not as work."""


@dataclass(frozen=True)
class Expect:
    """A reference for random or undefined output: a shape, and what is checked instead of values."""

    shape: tuple[int, ...]
    description: str
    holds: Callable[[np.ndarray], bool] = lambda _: True


@dataclass(frozen=True)
class Variant:
    name: str
    framework: str
    build: Callable[..., Call]
    when: Mapping[str, tuple[str, ...]]
    any_order: bool
    from_host: bool = False
    """Its values start on the host, though it has no input there."""
    tune: Callable[..., Space] | None = None
    """Gives its parameters' values, each default first. It may ask for the axes and `device`."""

    def applies(self, params: Params) -> bool:
        return all(params[axis] in options for axis, options in self.when.items())

    def applies_within(self, grid: Grid) -> bool:
        return all(set(options) & set(grid.values_of(axis)) for axis, options in self.when.items())


@dataclass
class Experiment:
    name: str
    group: str
    question: str
    axes: Sequence[Axis]
    sweep: tuple[str, Sequence[Value]] | Mapping[str, Sequence[Value]]
    """One axis with its values, or several for a map."""
    inputs: Callable[..., Inputs]
    reference: Callable[..., Any]
    work: Callable[..., Work]
    opens_with: Sequence[str]
    frameworks: Sequence[str] = ("torch", "numpy", "taichi")
    """Whose lines are selected at first."""
    presets: Mapping[str, Params] = field(default_factory=dict)
    """Named cases: one click each, and together the axis `case`."""
    dtypes: Sequence[str] = DTYPES
    exact: bool = False
    """Values are only moved, so the reference needs no more precision and allows no tolerance."""
    differentiable: bool = False
    """It has the axis `pass`. The gradients of its first torch variant, in float64, are the reference for the rest."""
    usual_pass: str = ""
    """For a question that is about training."""
    impossible: Callable[..., str | None] = lambda: None
    """Why a case makes no sense. It may ask for the axes, `dtype` and `backward`."""
    small: Params = field(default_factory=dict)
    """Sizes for selfcheck and the tests, where the primes that they choose would not fit together."""
    on_host: Sequence[str] = ()
    """Inputs that stay NumPy arrays."""
    readout: Callable[[Any], Any] | None = None
    """Turns a result, already on the host, into the reference's form. Not timed."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Parts of error messages that are the answer rather than a fault, each with its reason."""
    avoid: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """Pairs of a backend and a dtype that must not even be tried, each with its reason."""
    dtype_axis: str = ""
    """An axis that gives the data's dtype, for an experiment whose variants make their own inputs."""
    variants: list[Variant] = field(default_factory=list)

    def variant(
        self,
        *frameworks: str,
        name: str = "",
        any_order: bool = False,
        from_host: bool = False,
        tune: Callable[..., Space] | None = None,
        **when: str | tuple[str, ...],
    ) -> Callable[[Build], Build]:
        """Register a function that sets up and returns the call to time.

        Other keywords name choice axes, and limit the variant to those choices.
        """
        choices = {axis: (only,) if isinstance(only, str) else only for axis, only in when.items()}

        def register(build: Build) -> Build:
            for framework in frameworks:
                self.variants.append(
                    Variant(name or build.__name__, framework, build, choices, any_order, from_host, tune)
                )
            return build

        return register

    def axis(self, name: str) -> Axis:
        for axis in self.axes:
            if axis.name == name:
                return axis
        raise unknown(f"{self.name} axis", name, (axis.name for axis in self.axes))

    def usual_sweep(self) -> Sweep:
        pairs = self.sweep.items() if isinstance(self.sweep, Mapping) else [self.sweep]
        return {axis: list(values) for axis, values in pairs}

    def defaults(self) -> Params:
        return {axis.name: axis.default for axis in self.axes}

    def find(self, name: str, framework: str) -> Variant | None:
        return next((v for v in self.variants if (v.name, v.framework) == (name, framework)), None)
