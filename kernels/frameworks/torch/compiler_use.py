"""Whether code that asks for torch.compile runs anything that was compiled."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch

from ..interface.library import CompilerUse


def is_compiled(value: Any) -> bool:
    """A function or a module that torch.compile has returned, or a module that was compiled in place."""
    if isinstance(value, torch.nn.Module):
        own = vars(value)
        return "dynamo_ctx" in own or value._compiled_call_impl is not None or is_compiled(own.get("forward"))
    return callable(value) and "get_compiler_config" in getattr(value, "__dict__", ())


@contextlib.contextmanager
def watched(use: CompilerUse) -> Iterator[None]:
    """torch's counters would not do: they stay at zero where earlier code has compiled the same."""
    frames: Any = sys.modules.get("torch._dynamo.eval_frame")
    if not frames:
        yield
        return
    optimize, callback_for = torch._dynamo.optimize, frames._callback_from_stance

    def asking(*args: Any, **kwargs: Any) -> Any:
        use.was_asked = True
        return optimize(*args, **kwargs)

    def entering(callback: Any) -> Any:
        chosen = callback_for(callback)
        use.has_run |= chosen is not None
        return chosen

    with patch.object(torch._dynamo, "optimize", asking), patch.object(frames, "_callback_from_stance", entering):
        yield
