"""Pickles what torch.compile returns. torch cannot for a function, and for a module it loses the compiling."""

import copy
import inspect
from typing import Any

import torch


def _settings(context: Any) -> dict[str, Any]:
    backend = context.callback
    for link in ("_torchdynamo_orig_backend", "_torchdynamo_orig_callable"):  # The second is its earlier name.
        while hasattr(backend, link):
            backend = getattr(backend, link)
    return {"backend": backend, "dynamic": context._dynamic, "nopython": getattr(context, "fullgraph", False)}


def _settings_of_function(function: Any) -> dict[str, Any]:
    return _settings(inspect.getclosurevars(function).nonlocals["self"])


def _compiled(original: Any, settings: dict[str, Any]) -> Any:
    return torch._dynamo.optimize(**settings)(original)


def _compiled_in_place(module: Any, settings: dict[str, Any]) -> Any:
    module._compiled_call_impl = _compiled(module._call_impl, settings)
    return module


def reduced(value: Any) -> tuple | None:
    if inspect.isfunction(value) and hasattr(value, "get_compiler_config"):
        return _compiled, (vars(value)["_torchdynamo_orig_callable"], _settings_of_function(value))
    if isinstance(value, torch.nn.Module) and "dynamo_ctx" in vars(value):
        return _compiled, (value._orig_mod, _settings(value.dynamo_ctx))
    if isinstance(value, torch.nn.Module) and value._compiled_call_impl:
        return _compiled_in_place, (copy.copy(value), _settings_of_function(value._compiled_call_impl))
    return None
