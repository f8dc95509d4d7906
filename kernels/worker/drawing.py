"""Runs a user's inputs, and makes what they define the same in every worker."""

import random
import sys
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from .. import frameworks
from ..experiment import Inputs
from . import placement, trees
from .answers import is_scipy_sparse, library_of


class Tracked(np.ndarray):
    """An input that was made with requires_grad."""


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    for library in frameworks.loaded().values():
        library.seed(seed)


def _as_input(leaf: Any, dtype: str) -> Any:
    if isinstance(leaf, np.ndarray):
        return placement.in_dtype(leaf, dtype)
    if is_scipy_sparse(leaf):
        return leaf.astype(dtype) if leaf.dtype.kind == "f" and dtype in ("float32", "float64") else leaf
    if (library := library_of(leaf)) and (found := library.as_input(leaf)):
        array = placement.in_dtype(found[0], dtype)
        return array.view(Tracked) if found[1] else array
    return leaf


def draw(code: Any, params: dict[str, Any], seed: int, dtype: str, on_host: Sequence[str]) -> Inputs:
    def run() -> dict[str, Any]:
        names = {"__name__": "__inputs__", "np": np, "rng": np.random.default_rng(seed), **params}
        seed_all(seed)
        with ExitStack() as settings:
            for library in frameworks.loaded().values():
                settings.enter_context(library.as_started())
            exec(code, names)
        return names

    modules, names, inputs = len(sys.modules), run(), {}
    if len(sys.modules) != modules:  # An import may have drawn numbers, or brought a generator to seed.
        names = run()
    for name, value in list(names.items()):
        if name not in ("__builtins__", "__name__"):
            inputs[name] = value if name in on_host else trees.map_leaves(lambda leaf: _as_input(leaf, dtype), value)
            if isinstance(value, np.ndarray):
                names[name] = inputs[name]  # Lets go of the array in its first dtype.
    return inputs


def _arrays(inputs: Inputs) -> list[np.ndarray]:
    found = []
    libraries = frameworks.loaded().values()
    for leaf in trees.leaves(inputs):
        if isinstance(leaf, np.ndarray):
            found.append(leaf)
        elif is_scipy_sparse(leaf):
            found.append(leaf.tocoo().data)
        elif not isinstance(leaf, int | float | str):
            found += [array for library in libraries for array in library.arrays_in(leaf)]
    return [array for array in found if array.dtype != object]


def fingerprint(inputs: Inputs) -> int:
    return sum(zlib.crc32(array.flat[:: array.size // 64 | 1].tobytes()) for array in _arrays(inputs))


def dtypes_of(inputs: Inputs, dtype: str, on_host: Sequence[str]) -> list[str]:
    """Floats and complex numbers first, and the larger before the smaller."""
    sizes: dict[str, int] = {}
    for name, value in inputs.items():
        for array in _arrays({name: value}):
            label = dtype if array.dtype.kind == "f" and name not in on_host else array.dtype.name
            sizes[label] = sizes.get(label, 0) + array.size
    return sorted(sizes, key=lambda label: ("float" not in label and "complex" not in label, -sizes[label]))
