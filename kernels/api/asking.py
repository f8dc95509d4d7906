"""Makes a request of what a Python caller passes."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from .. import flags, frameworks
from ..experiment import DTYPES
from ..model.comparison import Comparison
from ..model.errors import Refused, first_problem, unknown
from ..request import Request
from ..worker.values import trees
from ..worker.workloads.functions import arguments
from .sending import source_of

_OF_THE_REQUEST = (
    "baseline",
    "threads",
    "budget",
    "timeout",
    "clock",
    "cache",
    "tf32",
    "margin",
    "stop_early",
    "seed",
    "explain",
    "crossover",
)
_OF_THE_COMPARISON = ("title", "check", "tolerance", "compare", "grad", "host")
_OTHERS = ("backend", "variant", "python", "fail_if", "dtype", "label")

Variants = dict[str, tuple[Any, str]]
"""By name: what is called, and the framework that it names, if any."""


def named(functions: Any) -> Variants:
    if not isinstance(functions, Mapping):
        listed = list(functions) if isinstance(functions, list | tuple) else [functions]
        names = [getattr(each, "__name__", type(each).__name__) for each in listed]
        if len(set(names)) < len(names):
            raise Refused("Two functions have one name. Pass a dict from a name to each.")
        functions = dict(zip(names, listed, strict=True))
    found = {str(name): each if isinstance(each, tuple) else (each, "") for name, each in functions.items()}
    for name, each in found.items():
        if len(each) != 2 or not callable(each[0]):
            raise Refused(f"{name} cannot be called. Pass the function or module itself, or that and its framework.")
    if not found:
        raise Refused("There is nothing to race. Pass a dict from a name to each function.")
    return found


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2].lower()


def _axes(axes: Mapping[str, Any]) -> dict[str, list[Any]]:
    def plain(axis: str, value: Any) -> Any:
        return (
            _dtype_name(value)
            if axis == "dtype"
            else value.tolist()
            if isinstance(value, np.generic | np.ndarray)
            else value
        )

    return {axis: [plain(axis, value) for value in _several(values)] for axis, values in axes.items()}


def _nature(inputs: Any, axes: dict[str, list[Any]]) -> tuple[str, str, str]:
    """The framework, the device and the dtype of the inputs, from those of the first case."""
    try:
        leaves = list(trees.leaves(arguments(inputs, {axis: values[0] for axis, values in axes.items() if values})))
    except TypeError as error:
        raise Refused(f"inputs cannot be called with the axes ({error}). Name its parameters after them.") from error
    libraries = frameworks.loaded()
    owned = [(name, leaf) for leaf in leaves for name, each in libraries.items() if isinstance(leaf, each.tensor_type)]
    tensors: list[Any] = [leaf for _, leaf in owned] or [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    dtypes = [_dtype_name(each.dtype).replace("complex128", "float64") for each in tensors]
    dtype = next((name for name in dtypes if name in DTYPES and "float" in name), "")
    return (owned[0][0], libraries[owned[0][0]].device_of(owned[0][1]), dtype) if owned else ("numpy", "cpu", dtype)


def request_of(variants: Variants, inputs: Any, axes: Mapping[str, Any], options: Mapping[str, Any]) -> Request:
    for name in options:
        if name not in (known := [*_OF_THE_REQUEST, *_OF_THE_COMPARISON, *_OTHERS]):
            raise unknown("option", name, known)
    listed = _axes(axes)
    framework, device, dtype = _nature(inputs, listed)
    given = {name: options[name] for name in _OF_THE_COMPARISON if options.get(name) is not None}
    tolerances = given.pop("tolerance") if isinstance(given.get("tolerance"), Mapping) else {}
    for name in tolerances.keys() - variants.keys():
        raise unknown("function under tolerance", name, variants)
    if callable(given.get("compare")):
        given["compare"] = source_of(given["compare"])
    written = [
        {"name": name, "framework": own or framework, "code": source_of(each), "tolerance": tolerances.get(name)}
        for name, (each, own) in variants.items()
    ]
    try:
        functions = Comparison.model_validate(
            {
                "title": " against ".join(variants)[:500],
                "inputs": source_of(inputs) if callable(inputs) else "",
                "axes": listed,
                "sweep": [axis for axis, values in listed.items() if len(values) > 1],
                "dtype": dtype,
                "variants": written,
                **given,
            }
        )
    except ValidationError as error:
        raise Refused(f"Bad {first_problem(error)}. Change it and call again.") from None
    # What a function closes over stays where it is, so the race does not move to a better device by itself.
    homes = [f"{framework}:{device}" if each.framework == framework else each.framework for each in functions.variants]
    return Request.of(
        functions=functions,
        folder=os.getcwd(),
        backends=_several(options.get("backend") or list(dict.fromkeys(homes))),
        variants=_several(options.get("variant") or []),
        pythons=flags.pythons(list(map(os.fspath, _several(options.get("python") or [])))),
        fail_if=flags.conditions(_several(options.get("fail_if") or [])),
        dtype=_dtype_name(options.get("dtype") or ""),
        **{name: options[name] for name in _OF_THE_REQUEST if name in options},
    )
