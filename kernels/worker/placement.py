"""Moves inputs to a device and results back, whatever lists, tuples or dicts they are in."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..draw import cast
from ..framework import Adapter, Extent, array_extent


def map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(map_arrays(function, item) for item in value)
    if type(value) is dict:
        return {key: map_arrays(function, item) for key, item in value.items()}
    return value


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def _underlying(array: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """The run of memory that a non-contiguous array looks into, and its strides in elements."""
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        raise NotImplementedError("An input is reversed or a field of a record. Add .copy() to it in the inputs.")
    strides = tuple(stride // array.itemsize for stride in array.strides)
    length = 1 + sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
    return np.lib.stride_tricks.as_strided(array, (length,), (array.itemsize,)), strides


def in_dtype(array: np.ndarray, dtype: str) -> np.ndarray:
    """A user's array in the chosen dtype, with its layout kept."""
    whole = dtype.startswith("int")
    if array.dtype.kind == "f" and whole:
        raise NotImplementedError(f"The inputs hold floats, which {dtype} would cut off. Use rng.integers.")
    if array.dtype.kind != ("i" if whole else "f"):
        return array
    if array.flags.c_contiguous:
        return cast(array, dtype)
    flat, strides = _underlying(array)
    flat = cast(flat, dtype)
    return np.lib.stride_tricks.as_strided(flat, array.shape, [stride * flat.itemsize for stride in strides])


def place(adapter: Adapter, array: np.ndarray, dtype: str) -> Any:
    if array.dtype.kind not in "biufc":
        return array.copy()
    name = dtype if array.dtype.kind == "f" else array.dtype.name
    if array.flags.c_contiguous:
        return adapter.upload(array, name)
    flat, strides = _underlying(array)
    return adapter.strided(adapter.upload(flat, name), array.shape, strides)


def _plain_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(type(leaf) in (bool, int, float) for leaf in leaves(value))


def to_host(adapter: Adapter, result: Any) -> Any:
    """A result as a NumPy array, or as a list of them."""
    if isinstance(result, adapter.tensor_types):
        return adapter.download(result)
    if isinstance(result, list | tuple | dict) and not _plain_numbers(result):
        return [to_host(adapter, item) for item in (result.values() if isinstance(result, dict) else result)]
    array = np.asarray(result)
    if array.dtype == object:
        raise TypeError(f"The result holds a {type(result).__name__}. End with a tensor, a number or a tuple of them.")
    return array


def tensors_in(adapter: Adapter, value: Any) -> list[Any]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, (np.ndarray, *adapter.tensor_types))]


def extents(adapter: Adapter, value: Any) -> list[Extent]:
    tensors = tensors_in(adapter, value)
    return [array_extent(tensor) if isinstance(tensor, np.ndarray) else adapter.extent(tensor) for tensor in tensors]


def changed_inputs(adapter: Adapter, placed: Any, originals: Any) -> list[Any]:
    """The placed inputs that no longer equal what was drawn."""
    if isinstance(originals, np.ndarray):
        now = to_host(adapter, placed)
        same = np.array_equal(now, originals) or (now.dtype.kind in "fc" and np.array_equal(now, originals, True))
        return [] if same else [placed]
    if type(originals) in (list, tuple, dict):
        if len(placed) != len(originals) or (type(originals) is dict and placed.keys() != originals.keys()):
            return [placed]
        keys = originals if type(originals) is dict else range(len(originals))
        changed = []
        for key in keys:
            if not isinstance(originals[key], np.ndarray | list | tuple | dict) and placed[key] is not originals[key]:
                return [placed]
            changed += changed_inputs(adapter, placed[key], originals[key])
        return changed
    return []
