"""Work that may not have ended when the user's code returns is waited for, or refused."""

import dataclasses
from typing import Any

import numpy as np

from ... import frameworks
from ...experiment import Call
from ...frameworks.interface.framework import Adapter
from ..timing.clocks import Built, looped
from ..values import answers, trees
from ..values.answers import library_of
from ..watching import own_modules
from ..workloads.workload import CannotRun


def _stray_waits(adapter: Adapter) -> list[Call]:
    """Code on a CPU backend may work on a GPU and leave no sign of that in its result."""
    libraries = frameworks.loaded().values() if adapter.device == "cpu" else ()
    return [wait for library in libraries for wait in library.waits()]


def _is_lazy(adapter: Adapter, value: Any) -> bool:
    """Whether reading it could run code: it is of the user's own class, or only offers to become an array."""
    inner = trees.children(value)
    is_record = hasattr(value, "_fields") or dataclasses.is_dataclass(value)
    if own_modules.is_users(type(value).__module__) and not is_record:
        return True
    if inner is not None:
        return not answers.is_plain_numbers(value) and any(_is_lazy(adapter, item) for _, item in inner)
    is_known = isinstance(value, (np.ndarray, np.generic, *adapter.tensor_types)) or library_of(value)
    return hasattr(value, "__array__") and not is_known


def returns_early(adapter: Adapter, result: Any) -> bool:
    """Raises CannotRun where the backend's own wait does not cover the result, and nothing else can."""
    early = bool(_stray_waits(adapter)) or _is_lazy(adapter, result)
    for _, leaf in trees.named_leaves(result):
        if hasattr(leaf, "block_until_ready"):
            early = early or not isinstance(leaf, adapter.tensor_types)
        elif callable(getattr(leaf, "done", None)):
            raise CannotRun(
                f"The result is a {type(leaf).__name__}, whose work may not have ended. Wait for it in the code."
            )
        elif (device := _device_of(leaf)) not in ("cpu", adapter.device):
            raise CannotRun(
                f"The result is on {device}, which {adapter.setup.backend} does not wait for, so its time would "
                "leave out the work. Choose a backend on that device, and use the name device in the code."
            )
    return early


def _device_of(leaf: Any) -> str:
    if library := library_of(leaf):
        return library.device_of(leaf)
    return "cuda" if hasattr(leaf, "__cuda_array_interface__") else "cpu"


def waited_for(adapter: Adapter, built: Built) -> Built:
    waits: list[Call] | None = None
    is_lazy = False

    def once() -> Any:
        nonlocal waits, is_lazy
        result = built.once()
        if waits is None:  # In a fresh worker, only a call opens the GPU.
            waits, is_lazy = _stray_waits(adapter), _is_lazy(adapter, result)
        if is_lazy:
            answers.to_host(adapter, result)
        for _, leaf in trees.named_leaves(result):
            if hasattr(leaf, "block_until_ready"):
                leaf.block_until_ready()
        for wait in waits:
            wait()
        return result

    return dataclasses.replace(built, once=once, loop=looped(once))
