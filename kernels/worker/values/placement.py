"""Moves inputs to a device, gives each variant its own, and sees whether they were changed."""

import copy
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ...draw import cast
from ...frameworks.interface.framework import Adapter, Extent, array_extent
from ..watching import own_modules
from .answers import is_scipy_sparse
from .trees import children, leaves, map_leaves

_LARGE_BYTES = 2**28
_SCALARS = (bool, int, float, complex, str, bytes, type(None), np.generic)


class Placed:
    """An input array on the device, which variants share through aliases."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor


class StaysNumPy(np.ndarray):
    """An input that the user's code takes as the NumPy array that it is."""


def map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, np.ndarray) else leaf, value)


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
    if array.dtype.kind in "fc" and whole:
        raise NotImplementedError(f"The inputs hold floats, which {dtype} would cut off. Use rng.integers.")
    if array.dtype.kind == "c":
        dtype = "complex128" if dtype == "float64" else "complex64"
    elif array.dtype.kind != ("i" if whole else "f"):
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


def _adopted(adapter: Adapter, value: Any, dtype: str) -> Any:
    """An object of the user's own class stays whole, and what it holds is moved and cast within it."""
    for name, held in own_modules.attributes(value).items():
        vars(value)[name] = map_leaves(
            lambda leaf: in_dtype(leaf, dtype) if isinstance(leaf, np.ndarray) else adapter.adopt(leaf, dtype), held
        )
    return adapter.adopt(value, dtype)


def own_copy(adapter: Adapter, value: Any, copies: dict[int, Any], dtype: str | None) -> Any:
    """Arrays as new objects on the same memory, and everything else as a copy, cast to `dtype` unless that is None.

    `copies` is shared between a variant's inputs, so that an optimiser still belongs to its module.
    """

    def own(leaf: Any) -> Any:
        if isinstance(leaf, (*_SCALARS, types.ModuleType)):
            return leaf
        if isinstance(leaf, np.ndarray):
            return leaf.view()
        if isinstance(leaf, Placed):
            return adapter.alias(leaf.tensor)
        try:
            copied = copy.deepcopy(leaf, copies)
        except (TypeError, RuntimeError):  # Such as an open file, which the variants then share.
            return leaf
        return _adopted(adapter, copied, dtype) if dtype else copied

    return map_leaves(own, value)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def arrays_in(value: Any) -> list[np.ndarray]:
    return list(filter(is_array, leaves(value)))


def is_large(inputs: Any) -> bool:
    """Such values are drawn again whenever they are needed, rather than held."""
    return sum(array.nbytes for array in arrays_in(inputs)) > _LARGE_BYTES


def is_writable(array: np.ndarray) -> bool:
    """Numbers that each have a place of their own, unlike those of a broadcast or a sliding window."""
    is_plain = array.flags.c_contiguous or array.flags.f_contiguous
    return array.dtype.kind in "biufc" and (
        is_plain or (min(array.strides) > 0 and _underlying(array)[0].size >= array.size)
    )


def empty_like(array: np.ndarray) -> np.ndarray:
    """With the gaps between its values too."""
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return np.empty_like(array)
    flat = np.zeros_like(_underlying(array)[0])
    return np.lib.stride_tricks.as_strided(flat, array.shape, array.strides).view(type(array))


def is_dense(adapter: Adapter, value: Any) -> bool:
    is_tensor = isinstance(value, (np.ndarray, *adapter.tensor_types))
    return is_tensor and "sparse" not in str(getattr(value, "layout", "")) and not getattr(value, "is_nested", False)


def write(adapter: Adapter, tensor: Any, values: np.ndarray) -> None:
    """Nothing is written where the tensor has since been given another shape, or replaced by something else."""
    if is_array(tensor) and tensor.shape == values.shape and tensor.flags.writeable:
        np.copyto(tensor, values, "unsafe")
    elif not is_array(tensor) and is_dense(adapter, tensor) and tuple(tensor.shape) == values.shape and values.size:
        adapter.write(tensor, np.asarray(values, order="C"))


def outline(adapter: Adapter, inputs: Any) -> list[object]:
    """It changes when a list is changed or a tensor reshaped."""
    return [(id(part), getattr(part, "shape", None)) for part in leaves(inputs)] + [extents(adapter, inputs)]


def copier(adapter: Adapter, source: Any, target: Any) -> Callable[[], object]:
    return (lambda: np.copyto(target, source)) if is_array(target) else adapter.copier(source, target)


def holds_only_own_memory(adapter: Adapter, result: Any) -> bool:
    """Whether the backend's count of memory covers a result, which another library's buffers would escape."""

    def is_counted(leaf: Any) -> bool:
        while isinstance(leaf, np.ndarray) and leaf.base is not None:
            leaf = leaf.base
        if isinstance(leaf, (np.ndarray, np.generic, *adapter.tensor_types)) or is_scipy_sparse(leaf):
            return True
        return not hasattr(leaf, "shape")

    return all(map(is_counted, leaves(result)))


def on_host(adapter: Adapter, tensor: Any) -> np.ndarray:
    return tensor if isinstance(tensor, np.ndarray) else adapter.download(tensor)


def tensors_in(adapter: Adapter, value: Any) -> list[Any]:
    kinds = (np.ndarray, *adapter.tensor_types)
    return [leaf for leaf in leaves(value) if isinstance(leaf, kinds)]


def extents(adapter: Adapter, value: Any) -> list[Extent]:
    tensors = tensors_in(adapter, value)
    return [array_extent(tensor) if isinstance(tensor, np.ndarray) else adapter.extent(tensor) for tensor in tensors]


def pairs_of_arrays(placed: Any, drawn: Any) -> list[tuple[Any, np.ndarray]]:
    """Each input that stands for an array, with that array. The two must have one structure."""
    pairs = zip(leaves(placed), leaves(drawn), strict=True)
    return [(tensor, array) for tensor, array in pairs if isinstance(array, np.ndarray)]


def snapshot(adapter: Adapter, inputs: Any) -> Any:
    """The inputs as they are now, on the host."""
    return map_leaves(lambda leaf: on_host(adapter, leaf).copy() if is_dense(adapter, leaf) else leaf, inputs)


def are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    if np.array_equal(one, other):
        return True
    may_hold_nan = one.shape == other.shape and {one.dtype.kind, other.dtype.kind} <= set("fc")
    return may_hold_nan and bool(np.isnan(one).any()) and np.array_equal(one, other, equal_nan=True)


def changed_inputs(adapter: Adapter, placed: Any, drawn: Any) -> list[Any]:
    """The placed inputs that no longer equal what was drawn."""
    if isinstance(drawn, np.ndarray):
        if not isinstance(placed, (np.ndarray, *adapter.tensor_types)):
            return [placed]
        return [] if are_equal(on_host(adapter, placed), drawn) else [placed]
    if (before := children(drawn)) is None:
        return []
    then, now = dict(before), dict(children(placed) or ())
    if type(placed) is not type(drawn) or then.keys() != now.keys():
        return [placed]
    if any(isinstance(item, _SCALARS) and now[step] is not item for step, item in then.items()):
        return [placed]
    return [each for step, item in then.items() for each in changed_inputs(adapter, now[step], item)]
