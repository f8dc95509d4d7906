"""Finds a call that only hands back an answer which its setup, or an earlier call, computed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..framework import Adapter
from . import answers, placement, trees
from .answers import Called
from .clocks import Built


def _spoilt(values: np.ndarray) -> np.ndarray:
    """Another value in every place."""
    if values.dtype.kind in "fc":
        return np.where(values == 96, 48, 96).astype(values.dtype)
    return np.asarray(~values)


def _writable(adapter: Adapter, tensor: Any) -> bool:
    if isinstance(tensor, np.ndarray):
        return tensor.dtype.kind in "biufc" and tensor.flags.writeable
    return adapter.extent(tensor).contiguous and "sparse" not in str(getattr(tensor, "layout", ""))


def _write(adapter: Adapter, tensor: Any, values: np.ndarray) -> None:
    if isinstance(tensor, np.ndarray):
        tensor[...] = values
    else:
        adapter.write(tensor, values)


def reuses_answer(adapter: Adapter, built: Built, inputs: Any, result: Any, again: Callable[[], Called]) -> bool:
    """Spoil the last result and every copy of it that the setup holds. Real work gives the answer back."""
    leaf = next(iter(trees.leaves(result)), None)
    if leaf is None or isinstance(leaf, bool | int | str | np.bool_):
        return False  # Python shares equal ones, so nothing tells a kept one from a new one.
    if not placement.tensors_in(adapter, leaf) or (adapter.immutable and isinstance(leaf, adapter.tensor_types)):
        is_input = any(leaf is each for each in trees.leaves(inputs))
        return not is_input and leaf is next(iter(trees.leaves(again().result)))
    of_inputs = placement.extents(adapter, inputs)

    def is_of_inputs(tensor: Any) -> bool:
        return any(map(placement.extents(adapter, tensor)[0].overlaps, of_inputs))

    if is_of_inputs(leaf) or not _writable(adapter, leaf):
        return False
    answer = placement.on_host(adapter, leaf).copy()
    copies = [
        tensor
        for tensor in placement.tensors_in(adapter, [leaf, built.names])
        if tuple(getattr(tensor, "shape", (-1,))) == answer.shape
        and _writable(adapter, tensor)
        and not is_of_inputs(tensor)
        and np.array_equal(placement.on_host(adapter, tensor), answer)
    ]
    if not answer.size or not copies:
        return False
    spoilt = _spoilt(answer)
    try:
        for tensor in copies:
            _write(adapter, tensor, spoilt)
        return bool(np.array_equal(answers.to_host(adapter, next(trees.leaves(again().result))), spoilt))
    finally:
        for tensor in copies:
            _write(adapter, tensor, answer)
