"""What a call gave, read back to the host: from any framework's tensors, in whatever they come in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import frameworks
from ..framework import Adapter
from ..library import Library, Sparse
from . import trees
from .clocks import Gradients

Part = np.ndarray | Sparse
_LARGEST_FILLED = 2**22


class Called(NamedTuple):
    """One call's result and gradients, as the framework holds them."""

    result: Any
    gradients: Gradients


@dataclass
class Answer:
    parts: dict[str, Part] = field(default_factory=dict)
    """By what is written after the result to reach each."""
    gradients: dict[str, list[tuple[str, Part]]] = field(default_factory=dict)
    dtypes: set[str] = field(default_factory=set)


def library_of(value: Any) -> Library | None:
    return next((each for each in frameworks.loaded().values() if isinstance(value, each.tensor_type)), None)


def is_scipy_sparse(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.sparse") and hasattr(value, "tocoo")


def filled(sparse: Sparse) -> np.ndarray:
    dense = np.zeros(math.prod(sparse.shape), sparse.values.dtype)
    dense[sparse.positions] = sparse.values
    return dense.reshape(sparse.shape)


def from_scipy(matrix: Any) -> Sparse:
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    coordinates = entries.coords if hasattr(entries, "coords") else (entries.row, entries.col)
    return Sparse(entries.shape, np.asarray(np.ravel_multi_index(coordinates, entries.shape)), entries.data)


def _leaf(adapter: Adapter, value: Any) -> Any:
    if library := library_of(value):
        found = library.to_host(value)
    elif isinstance(value, adapter.tensor_types):
        found = adapter.download(value)
    else:
        found = from_scipy(value) if is_scipy_sparse(value) else np.asarray(value)
    if isinstance(found, Sparse):
        return filled(found) if math.prod(found.shape) <= _LARGEST_FILLED else found
    if isinstance(found, np.ndarray) and found.dtype == object:
        raise TypeError(f"The result holds a {type(value).__name__}. End with a tensor, a number or a tuple of them.")
    if isinstance(found, np.ndarray) and found.dtype.kind == "V" and not found.dtype.fields:
        return found.astype(np.float32)  # JAX's bfloat16 and its kin.
    return found


def is_plain_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(type(leaf) in (bool, int, float) for leaf in trees.leaves(value))


def to_host(adapter: Adapter, result: Any) -> Any:
    """A result as an array, or as a list of them."""
    if (inner := trees.children(result)) is None or is_plain_numbers(result):
        return _leaf(adapter, result)
    return [to_host(adapter, item) for _, item in inner]


def _kept(part: Part) -> Part:
    return part.copy() if isinstance(part, np.ndarray) else part


def read(adapter: Adapter, called: Called) -> Answer:
    return read_with(lambda value: _leaf(adapter, value), adapter.dtype_name, called)


def read_with(on_host: Callable[[Any], Any], dtype_name: Callable[[Any], str], called: Called) -> Answer:
    """As copies, since the next call may write over the result."""
    answer = Answer()

    def take(name: str, value: Any) -> None:
        if (inner := trees.children(value)) is not None and not is_plain_numbers(value):
            for step, item in inner:
                take(name + step, item)
        elif value is not None:
            if hasattr(value, "shape"):
                answer.dtypes.add(dtype_name(value))
            found = on_host(value)
            for step, part in trees.named_leaves(found) if isinstance(found, list) else [("", found)]:
                answer.parts[name + step] = _kept(part)

    take("", called.result)
    for key, named in called.gradients.items():
        answer.gradients[key] = [(name, _kept(on_host(gradient))) for name, gradient in named]
    return answer
