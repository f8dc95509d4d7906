"""Work that may not have ended when the user's code returns is waited for, or refused."""

import dataclasses
from typing import Any

from ..framework import Adapter
from . import trees
from .answers import library_of
from .clocks import Built, looped


class Unfinished(Exception):
    pass


def returns_early(adapter: Adapter, result: Any) -> bool:
    """Raises Unfinished where the backend's own wait does not cover the result, and nothing else can."""
    early = False
    for _, leaf in trees.named_leaves(result):
        if hasattr(leaf, "block_until_ready"):
            early = True
        elif callable(getattr(leaf, "done", None)):
            raise Unfinished(
                f"The result is a {type(leaf).__name__}, whose work may not have ended. Wait for it in the code."
            )
        elif (device := _device_of(leaf)) not in ("cpu", adapter.device):
            raise Unfinished(
                f"The result is on {device}, which {adapter.setup.backend} does not wait for, so its time would "
                "leave out the work. Choose a backend on that device, and use the name device in the code."
            )
    return early


def _device_of(leaf: Any) -> str:
    if library := library_of(leaf):
        return library.device_of(leaf)
    return "cuda" if hasattr(leaf, "__cuda_array_interface__") else "cpu"


def waited_for(built: Built) -> Built:
    def once() -> Any:
        result = built.once()
        for _, leaf in trees.named_leaves(result):
            if hasattr(leaf, "block_until_ready"):
                leaf.block_until_ready()
        return result

    return dataclasses.replace(built, once=once, loop=looped(once))
