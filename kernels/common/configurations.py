"""A tuned variant's configurations. In a search each races as a variant, whose name holds its values."""

import ast
import itertools
from collections.abc import Iterator, Mapping, Sequence

from . import units
from .units import Params, Value

Space = Mapping[str, Sequence[Value]]
"""Each parameter's values. The first of each make the first configuration."""
MARK = "\x1f"


def every(space: Space) -> Iterator[Params]:
    """None if there are no parameters."""
    distinct = ({repr(each): each for each in own}.values() for own in space.values())  # 1, 1.0 and True differ.
    values = itertools.product(*distinct) if space else ()
    return (dict(zip(space, each, strict=True)) for each in values)


def named(variant: str, configuration: Params) -> str:
    return f"{variant}{MARK}{configuration!r}"


def variant_of(name: str) -> str:
    return name.partition(MARK)[0]


def values_of(name: str) -> Params:
    values: Params = ast.literal_eval(name.partition(MARK)[2] or "{}")
    return values


def in_words(name: str) -> str:
    return f"{variant_of(name)} with {units.settings(values)}" if (values := values_of(name)) else name
