"""Makes a request of what a Python caller passes."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from .. import frameworks
from ..commands import flags
from ..common.errors import Refused, first_problem, unknown
from ..common.messages import PASS, STEP
from ..experiment import DTYPES
from ..schema.comparison import Comparison
from ..schema.request import ModelFile, Request
from ..worker.values import trees
from ..worker.workloads import examples
from ..worker.workloads.functions import arguments
from ..worker.workloads.workload import CannotRun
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
    "max_memory",
    "max_score_drop",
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


def _require_known(options: Mapping[str, Any], *own: str) -> None:
    for name in options:
        if name not in (known := [*_OF_THE_REQUEST, *own, *_OTHERS]):
            raise unknown("option", name, known)


def _tunings(variants: Variants, options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each function's `tune` and `where`, as in a file."""
    tune, where = options.get("tune") or {}, options.get("where") or {}
    if not isinstance(tune, Mapping) or not all(isinstance(each, Mapping) for each in tune.values()):
        raise Refused(
            'tune must be a dict from a function\'s name to its parameters, as in {"mine": {"block": [64, 256]}}.'
        )
    where = dict.fromkeys(tune, where) if isinstance(where, str) else where
    if not isinstance(where, Mapping) or not all(isinstance(each, str) for each in where.values()):
        raise Refused('where must be a dict from a function\'s name to an expression, as in {"mine": "block <= n"}.')
    for name in {*tune, *where} - variants.keys():
        raise unknown("function to tune", name, variants)
    return {name: {"tune": _axes(tune.get(name, {})), "where": where.get(name, "")} for name in {*tune, *where}}


def request_of(variants: Variants, inputs: Any, axes: Mapping[str, Any], options: Mapping[str, Any]) -> Request:
    _require_known(options, *_OF_THE_COMPARISON, "setup", "tune", "where")
    listed = _axes(axes)
    framework, device, dtype = _nature(inputs, listed)
    given = {name: options[name] for name in _OF_THE_COMPARISON if options.get(name) is not None}
    tolerances = given.pop("tolerance") if isinstance(given.get("tolerance"), Mapping) else {}
    for name in tolerances.keys() - variants.keys():
        raise unknown("function under tolerance", name, variants)
    if callable(given.get("compare")):
        given["compare"] = source_of(given["compare"])
    tunings = _tunings(variants, options)
    written = [
        {"name": name, "framework": own or framework, "code": source_of(each), "tolerance": tolerances.get(name)}
        | ({"setup": source_of(setup)} if setup else {})
        | tunings.get(name, {})
        for (name, (each, own)), setup in zip(variants.items(), setups(variants, options), strict=True)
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
    return _request(options, list(dict.fromkeys(homes)), functions=functions)


def _request(options: Mapping[str, Any], homes: list[str], **fields: Any) -> Request:
    return Request.of(
        folder=os.getcwd(),
        backends=_several(options.get("backend") or homes),
        variants=_several(options.get("variant") or []),
        pythons=flags.pythons(list(map(os.fspath, _several(options.get("python") or [])))),
        fail_if=flags.conditions(_several(options.get("fail_if") or [])),
        **{"dtype": _dtype_name(options.get("dtype") or ""), **fields},
        **{name: options[name] for name in _OF_THE_REQUEST if name in options},
    )


def setups(variants: Variants, options: Mapping[str, Any]) -> list[Any]:
    """Each function's, or None."""
    given = options.get("setup") or {}
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise Refused("setup must be a dict from a function's name to a function that makes its first argument.")
    for name in given.keys() - variants.keys():
        raise unknown("function under setup", name, variants)
    return [given.get(name) for name in variants]


def taken(given: Any) -> Any:
    """A few of a model's examples, since a generator cannot be sent and a loader may be large. A function is sent."""
    try:
        return given if given is None or callable(given) else examples.take(lambda: given)
    except CannotRun as error:
        raise Refused(str(error)) from error.__cause__


def request_for_a_model(
    model: Any, inputs: Any, axes: Mapping[str, Any], options: Mapping[str, Any], functions: Mapping[str, Any]
) -> Request:
    """`functions` are those that a model file may define, by name. Those that were not given are None."""
    _require_known(options, "title")
    given = {name: each for name, each in functions.items() if each is not None}
    if not callable(given.get("score")) and ("score" in given or options.get("max_score_drop") is not None):
        raise Refused("score must be a function that takes a model and returns a number, such as its accuracy.")
    for name in (name for name, each in given.items() if not callable(each)):
        raise Refused(f"{name} must be a function that takes the model first, and is a {type(given[name]).__name__}.")
    module = None
    if "torch" in frameworks.loaded():
        from ..frameworks.torch import holders

        module = holders.as_module(model)
    if module is None:
        told = f"speed_up takes a torch.nn.Module or an object that holds one, and this is a {type(model).__name__}."
        raise Refused(f"{told} Use race for functions.")
    listed = _axes(axes)
    if given.keys() & {"loss", "get_optimizer"}:
        listed.setdefault(PASS, [STEP])
    _, device, dtype = _nature(inputs, listed)
    if (weight := next((each for each in module.parameters() if each.is_floating_point()), None)) is not None:
        device, dtype = weight.device.type, _dtype_name(weight.dtype)
    source = "\n\n".join(map(source_of, [model, *filter(callable, [inputs, given.get("call"), given.get("loss")])]))
    try:
        file = ModelFile(name=options.get("title") or type(model).__name__, source=source, sent_axes=listed)
    except ValidationError as error:
        raise Refused(f"Bad {first_problem(error)}. Change it and call again.") from None
    return _request(options, [f"torch:{device}"], model=file, dtype=_dtype_name(options.get("dtype") or dtype))
