"""How large a model file's inputs and weights are, found on torch's meta device."""

import contextlib
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves


class Sizes(NamedTuple):
    inputs: int
    weights: int


def without_allocating(source: str, path: str, dtype: str) -> Sizes | None:
    """In bytes, once floats have the run's dtype. None for a file that needs values to build its model or inputs."""

    def size(values: Any) -> int:
        tensors = filter(torch.is_tensor, tree_leaves(values))
        return sum(t.numel() * (getattr(torch, dtype) if t.is_floating_point() else t.dtype).itemsize for t in tensors)

    names: dict[str, Any] = {"__name__": "__model__", "__file__": path}
    with contextlib.suppress(Exception), torch.device("meta"):
        exec(source, names)
        model = names["Model"](*names.get("get_init_inputs", list)() or ())
        return Sizes(size(names["get_inputs"]()), size(list(model.state_dict().values())))
    return None
