"""Walks the containers that inputs and results come in: lists, tuples, dicts, dataclasses and namespaces."""

import copy
import dataclasses
from collections import UserDict, deque
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

_SEQUENCES, _MAPPINGS = (list, tuple, deque), (dict, UserDict)


def _items(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """Each item with its key, index or field. None for a leaf."""
    if isinstance(value, _MAPPINGS):
        return value.items()
    if isinstance(value, _SEQUENCES):
        return enumerate(value)
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if hasattr(type(value), "__dataclass_fields__") and not hasattr(value, "named_parameters"):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        return (fields | getattr(value, "__dict__", {})).items()
    return None


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, in new containers."""
    if (items := _items(value)) is None:
        return function(value)
    mapped = {key: map_leaves(function, item) for key, item in items}
    if isinstance(value, tuple):
        is_same = all(new is old for new, old in zip(mapped.values(), value, strict=True))
        return value if is_same else getattr(value, "_make", type(value))(list(mapped.values()))
    made = copy.copy(value)
    for key, item in mapped.items():
        if isinstance(value, _SEQUENCES + _MAPPINGS):
            made[key] = item
        else:
            object.__setattr__(made, key, item)  # A dataclass may be frozen.
    return made


def children(value: Any) -> Iterator[tuple[str, Any]] | None:
    """Each with what is written after its container's name to reach it. None for a leaf."""
    if (items := _items(value)) is None:
        return None
    step = "[{!r}]" if isinstance(value, _SEQUENCES + _MAPPINGS) else ".{}"
    return ((step.format(key), item) for key, item in items)


def named_leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if (inner := children(value)) is None:
        yield name, value
    else:
        for step, item in inner:
            yield from named_leaves(item, name + step)


def leaves(value: Any) -> Iterator[Any]:
    if (items := _items(value)) is None:
        yield value
    else:
        for _, item in items:
            yield from leaves(item)
