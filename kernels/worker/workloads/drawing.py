"""Runs a user's inputs, and makes what they define the same in every worker."""

import random
import sys
import types
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ... import frameworks
from ...experiment import Inputs
from ...frameworks.interface.library import Sparse
from ..values import placement, trees
from ..values.answers import is_scipy_sparse, library_of
from ..values.precision import precision_of

_NAMESPACE = "__inputs__"
_HALVES = {"float16", "bfloat16"}


class Tracked(np.ndarray):
    """An input that was made with requires_grad."""


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    for library in frameworks.loaded().values():
        library.seed(seed)


def allow_repeats() -> None:
    for library in frameworks.loaded().values():
        library.allow_repeats()


def _as_input(leaf: Any, dtype: str) -> Any:
    if isinstance(leaf, np.ndarray):
        return leaf if isinstance(leaf, placement.StaysNumPy) else placement.in_dtype(leaf, dtype)
    if is_scipy_sparse(leaf):
        return leaf.astype(dtype) if leaf.dtype.kind == "f" and dtype in ("float32", "float64") else leaf
    if (library := library_of(leaf)) and (found := library.as_input(leaf)):
        array = placement.in_dtype(found[0], dtype)
        return array.view(Tracked) if found[1] else array
    return leaf


def _is_half(value: Any, unless: str) -> bool:
    is_module = not isinstance(value, type | types.ModuleType) and hasattr(value, "named_parameters")
    leaves = value.parameters() if is_module else trees.leaves(value)
    dtypes = {leaf.dtype for leaf in leaves if isinstance(leaf, np.ndarray) or library_of(leaf)}
    return bool({str(dtype).rpartition(".")[2].lower() for dtype in dtypes} & _HALVES - {unless})


def draw(
    define: Callable[[dict[str, Any]], object], params: dict[str, Any], seed: int, dtype: str, on_host: Sequence[str]
) -> tuple[Inputs, str | None]:
    """`define` adds the inputs to a namespace. Also names one that was made in half precision and then cast."""

    def run() -> dict[str, Any]:
        names = {"__name__": _NAMESPACE, "np": np, "rng": np.random.default_rng(seed), **params}
        seed_all(seed)
        allow_repeats()
        with ExitStack() as settings:
            for library in frameworks.loaded().values():
                settings.enter_context(library.as_started())
            define(names)
        return names

    modules, names, inputs = len(sys.modules), run(), {}
    if len(sys.modules) != modules:  # An import may have drawn numbers, or brought a generator to seed.
        names = run()
    recast = next((name for name, value in names.items() if name not in on_host and _is_half(value, dtype)), None)
    for name, value in list(names.items()):
        if name not in ("__builtins__", "__name__"):
            inputs[name] = value if name in on_host else trees.map_leaves(lambda leaf: _as_input(leaf, dtype), value)
            if isinstance(value, np.ndarray):
                names[name] = inputs[name]  # Lets go of the array in its first dtype.
    return inputs, recast


def arrays_of(inputs: Inputs) -> list[np.ndarray]:
    found = []
    libraries = frameworks.loaded().values()
    for leaf in trees.leaves(inputs):
        if isinstance(leaf, np.ndarray):
            found.append(leaf)
        elif is_scipy_sparse(leaf):
            found.append(leaf.tocoo().data)
        elif library := library_of(leaf):
            held = library.to_host(leaf)
            found += [held.values] if isinstance(held, Sparse) else held if isinstance(held, list) else [held]
        elif not isinstance(leaf, int | float | str):
            found += [array for library in libraries for array in library.arrays_in(leaf)]
    return [array for array in found if array.dtype != object]


def some_values(inputs: Inputs) -> np.ndarray:
    arrays = (array for array in arrays_of(inputs) if array.dtype.kind in "biufc")
    return np.concatenate([np.zeros(0), *(array.flat[:: array.size // 32 | 1] for array in arrays)])


def alike(values: np.ndarray, others: np.ndarray, dtype: str) -> bool:
    """Inputs that are computed may round differently in a worker with other threads."""
    close = 10 * precision_of(dtype).tolerance
    return values.shape == others.shape and np.allclose(values, others, close, close, equal_nan=True)


def with_own_functions(inputs: Inputs) -> Inputs:
    """A function that the inputs define gets this variant's copies of their modules and torch tensors."""
    functions = {
        name: value
        for name, value in inputs.items()
        if isinstance(value, types.FunctionType) and value.__globals__.get("__name__") == _NAMESPACE
    }
    names = next((dict(function.__globals__) for function in functions.values()), {})
    libraries = frameworks.loaded().values()
    copied = [name for name in inputs if any(library.describe(names.get(name)) for library in libraries)]
    if not copied:
        return inputs
    for name, function in functions.items():
        names[name] = types.FunctionType(function.__code__, names, name, function.__defaults__, function.__closure__)
        names[name].__kwdefaults__ = function.__kwdefaults__
    names.update({name: inputs[name] for name in copied})
    return inputs | {name: names[name] for name in functions}


def dtypes_of(inputs: Inputs, dtype: str, on_host: Sequence[str]) -> list[str]:
    """Floats and complex numbers first, and the larger before the smaller."""
    sizes: dict[str, int] = {}
    for name, value in inputs.items():
        for array in arrays_of({name: value}):
            label = dtype if array.dtype.kind == "f" and name not in on_host else array.dtype.name
            sizes[label] = sizes.get(label, 0) + array.size
    return sorted(sizes, key=lambda label: ("float" not in label and "complex" not in label, -sizes[label]))
