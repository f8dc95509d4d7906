"""Which of a model's layers a speed-up has changed, from comparing its result with the model."""

from typing import Any

import torch

from ...common.findings import Touched
from ...common.work import OPTIMIZER


def _weights(layer: Any) -> list[object]:
    dense = (each for each in layer.parameters(recurse=False) if each.layout == torch.strided)
    return [(type(each), each.dtype, each.stride()) for each in dense]


def _is_wrapped(before: Any, after: Any) -> bool:
    """A method of its own, such as a compiled `forward`, also runs all the layers inside it."""
    return any(callable(value) and not callable(vars(before).get(name)) for name, value in vars(after).items()) or (
        getattr(vars(after).get("forward"), "__wrapped__", None) is not None
        and vars(after)["forward"] is not vars(before).get("forward")
    )


def _changed(before: Any, after: Any, name: str = "") -> list[str]:
    if type(after) is not type(before):
        return [each for each, _ in before.named_modules(prefix=name)]
    stand_in = getattr(after.forward, "__self__", after)
    if isinstance(stand_in, torch.fx.GraphModule) and stand_in is not after:  # It holds the layers that now run.
        held = dict(stand_in.named_modules(prefix=name))
        layers = ((each, layer) for each, layer in before.named_modules(prefix=name) if not layer._modules)
        return [each for each, layer in layers if type(held.get(each)) is not type(layer)]
    if _is_wrapped(before, after):
        return [each for each, _ in before.named_modules(prefix=name)]
    found = [name] * (_weights(before) != _weights(after))
    for child, layer in before.named_children():
        found += _changed(layer, getattr(after, child, None), f"{name}.{child}".lstrip("."))
    return found


def touched(model: Any, made: Any, layers: dict[str, str | None], aims_at: list[str]) -> Touched:
    """`layers` are those that run, with their kinds. Without `made`, all that the speed-up aims at count."""
    if OPTIMIZER in aims_at:
        return Touched(0, 0, [OPTIMIZER])
    aimed = [name for name, kind in layers.items() if kind in aims_at or not aims_at]
    if made is None:
        return Touched(len(aimed), len(aimed), aimed if aims_at else None)
    changed = _changed(model, made)
    reached = sorted(set(changed).intersection(aimed))
    return Touched(len(reached), len(aimed), reached if aims_at else changed)
