"""Walks the lists, tuples and dicts that inputs and results come in."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, in new containers."""
    if type(value) in (list, tuple):
        return type(value)(map_leaves(function, item) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_leaves(function, item) for item in value)
    if isinstance(value, dict):
        mapped = copy.copy(value)
        for key, item in value.items():
            mapped[key] = map_leaves(function, item)
        return mapped
    return function(value)


def children(value: Any) -> Iterator[tuple[str, Any]] | None:
    """Each with what is written after its container's name to reach it. None for a leaf."""
    if isinstance(value, Mapping):
        return ((f"[{key!r}]", item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return ((f"[{index}]", item) for index, item in enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return ((f".{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value))
    return None


def named_leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if (inner := children(value)) is None:
        yield name, value
    else:
        for step, item in inner:
            yield from named_leaves(item, name + step)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value
