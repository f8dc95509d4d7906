"""A tuned variant's configurations."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from .units import Params, Value

Space = Mapping[str, Sequence[Value]]
"""Each parameter's values. The first of each make the first configuration."""


def every(space: Space) -> Iterator[Params]:
    """None if there are no parameters."""
    distinct = ({repr(each): each for each in own}.values() for own in space.values())  # 1, 1.0 and True differ.
    values = itertools.product(*distinct) if space else ()
    return (dict(zip(space, each, strict=True)) for each in values)
