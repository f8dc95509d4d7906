"""What a call gave, read back to the host: from any framework's tensors, in whatever they come in."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ... import frameworks
from ...draw import cast
from ...experiment import Expect
from ...frameworks.interface.framework import Adapter
from ...frameworks.interface.library import Library, Sparse
from ..timing.clocks import Gradients
from . import condensing, trees

Part = np.ndarray | Sparse
_LARGEST_FILLED = 2**22
LOGITS = " (its logits)"
"""Names that part of a result."""


class Called(NamedTuple):
    """One call's result and gradients, as the framework holds them."""

    result: Any
    gradients: Gradients
    inside: "Answer | None" = None
    """What was seen while it ran, such as the logits behind its tokens."""


class Keyed(NamedTuple):
    """A gradient or a change, under a key made from the first values of the tensor that it belongs to. Equal seeds make
    those equal in every variant, whatever it calls them."""

    name: str
    key: str
    part: Part
    may_stand_in: bool = True
    """It could hold several of the reference's in another form."""
    is_private: bool = False
    """The reference's setup made it. Where the results depend on it, a variant may keep that in any way it likes."""


@dataclass
class Tensors:
    items: list[Keyed] = field(default_factory=list)
    idle: set[str] = field(default_factory=set)
    """What got no gradient or did not change: by its key, or a weight that did not change by its name."""


@dataclass
class Answer:
    results: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    """Of each call, its parts by what is written after the result to reach them. An experiment's may be an Expect."""
    gradients: Tensors = field(default_factory=Tensors)
    changes: Tensors = field(default_factory=Tensors)
    updates: dict[str, tuple[str, np.ndarray]] = field(default_factory=dict)
    """For a part that is an input after a small step: that input's name, and its values before."""
    dtypes: set[str] = field(default_factory=set)
    forms: dict[str, str] | None = None
    """Where a drop-in is judged: what each part of the first result is, such as a float32 tensor."""
    changed_inputs: list[str] = field(default_factory=list)
    """Also only there."""
    drifts: list[float] = field(default_factory=list)
    """For each of several training steps, how far its gradients were from the reference's."""

    def outline(self) -> object:
        shapes = [{name: part.shape for name, part in parts.items()} for parts in self.results]
        return shapes, [each.name for each in self.gradients.items]

    def first_result(self) -> "Answer":
        return Answer(self.results[:1], forms=self.forms, changed_inputs=self.changed_inputs)

    def without_logits(self) -> "Answer":
        return replace(
            self, results=[{name: part for name, part in each.items() if LOGITS not in name} for each in self.results]
        )

    def thinned(self, most: int) -> "Answer":
        return Answer([{name: part.flat[:: part.size // most | 1] for name, part in self.results[0].items()}])

    def properties(self) -> list[str]:
        return [part.description for part in self.results[0].values() if isinstance(part, Expect)]

    def could_be_halves(self) -> bool:
        """Whether its floats may have been rounded to 16 bits, which would hide a small change."""
        floats = [each for each in self.results[0].values() if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
        with np.errstate(over="ignore"):
            return any(all((cast(each, half) == each).all() for each in floats) for half in ("float16", "bfloat16"))

    def is_telling(self) -> bool:
        """Whether other inputs would hardly give this very answer."""
        arrays = (part for part in self.results[0].values() if isinstance(part, np.ndarray))
        return any(
            part.any() and (part.size > 16 or (part.dtype.kind in "fc" and (part.real % 1).any())) for part in arrays
        )


def key_of(values: np.ndarray) -> str:
    """Rounded, so that a copy in lower precision has the same."""
    sample = values.flat[:: values.size // 64 | 1].astype(np.complex64).view(np.float32)
    return f"{values.shape} {zlib.crc32(cast(sample, 'bfloat16').tobytes())}"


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


def as_arrays(adapter: Adapter, result: Any) -> Any:
    """Copies, in containers like the result's."""

    def copied(leaf: Any) -> Any:
        found = None if leaf is None else _leaf(adapter, leaf)
        return filled(found) if isinstance(found, Sparse) else _kept(found)

    return np.array(result) if is_plain_numbers(result) else trees.map_leaves(copied, result)


def _kept(part: Any) -> Any:
    return part.copy() if isinstance(part, np.ndarray) else part


def dtypes_in(adapter: Adapter, result: Any) -> set[str]:
    return {
        adapter.dtype_name(leaf) for leaf in trees.leaves(result) if hasattr(leaf, "shape") and hasattr(leaf, "dtype")
    }


def forms_of(adapter: Adapter, result: Any) -> dict[str, str]:
    def form(leaf: Any) -> str:
        if not (library := library_of(leaf)):
            return f"a {type(leaf).__name__}"
        device = library.device_of(leaf)
        is_large = not getattr(leaf, "is_nested", False) and math.prod(leaf.shape) > condensing.LARGE
        shape = f" and shape {tuple(leaf.shape)}" if is_large else ""  # Its condensed values have another.
        return f"a tensor of {adapter.dtype_name(leaf)}{shape}" + (f" on {device}" if device != adapter.device else "")

    named = trees.named_leaves(dict(result) if isinstance(result, Mapping) else result, "result")
    return {path: form(leaf) for path, leaf in named if leaf is not None}


def gradients_of(adapter: Adapter, called: Called) -> Tensors:
    found = Tensors()
    for name, tensor, gradient in called.gradients:
        key = key_of(adapter.download(tensor))
        if gradient is None:
            found.idle.add(key)
        else:
            found.items.append(Keyed(name, key, _kept(_leaf(adapter, gradient))))
    return found


def parts_of(adapter: Adapter, result: Any, name: str = "", condenses: bool = False) -> dict[str, Part]:
    """As copies, since the next call may write over the result."""
    result = dict(result) if isinstance(result, Mapping) else result
    if (inner := trees.children(result)) is not None and not is_plain_numbers(result):
        items = (parts_of(adapter, item, name + step, condenses) for step, item in inner)
        return {path: part for parts in items for path, part in parts.items()}
    found = [] if result is None else _leaf(adapter, result)
    if condenses and not isinstance(found, list) and condensing.is_large(found):
        return {**condensing.condensed(name, found)}
    named = trees.named_leaves(found, name) if isinstance(found, list) else [(name, found)]
    return {path: _kept(part) for path, part in named}
