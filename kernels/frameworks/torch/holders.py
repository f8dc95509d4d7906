"""A model that is no module but holds some, as a pipeline does. The rest of a worker sees it as one module."""

import types
from collections.abc import Iterator
from typing import Any

import torch

_DEEPEST = 3
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType)
_LISTS = (list, tuple, torch.nn.Sequential, torch.nn.ModuleList)


def _held(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, torch.nn.Module):
        yield path, value
    elif len(path) < _DEEPEST and not isinstance(value, _CODE):
        inner = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        items = ((str(n), each) for n, each in enumerate(value)) if isinstance(value, list | tuple) else inner.items()
        for name, each in items:
            if isinstance(name, str) and name and "." not in name:
                yield from _held(each, (*path, name))


class Holder(torch.nn.Module):
    """Its submodules have the names by which its owner reaches them."""

    def __init__(self, owner: Any) -> None:
        super().__init__()
        self.owner, self.tops = owner, list[str]()
        for path, module in sorted(_held(owner), key=lambda each: len(each[0])):
            if module not in set(self.modules()):
                parent: Any = self
                for name in path[:-1]:
                    parent = parent._modules.setdefault(name, torch.nn.Module())
                parent._modules[path[-1]] = module
                self.tops.append(".".join(path))

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        """A pipeline moves its inputs to the device that it has on record."""
        super()._apply(fn, recurse)
        weight = next(self.parameters(), None)
        if weight is not None and isinstance(getattr(self.owner, "__dict__", {}).get("device"), torch.device):
            self.owner.device = weight.device
        return self


def is_module(value: Any) -> bool:
    return isinstance(value, torch.nn.Module)


def as_module(model: Any) -> Any:
    """None if it holds no module."""
    if isinstance(model, torch.nn.Module):
        return model
    holder = Holder(model)
    return holder if holder.tops else None


def as_given(model: Any) -> Any:
    """What the user's code is handed."""
    return model.owner if isinstance(model, Holder) else model


def tops(model: Any) -> list[str]:
    return model.tops if isinstance(model, Holder) else [""]


def code_for(model: Any, name: str) -> str:
    """The expression that reaches a submodule from a variable called `model`."""
    code, value = "model", as_given(model)
    for step in filter(None, name.split(".")):
        is_numbered = isinstance(value, list | tuple) or (
            isinstance(value, _LISTS) and list(value._modules) == list(map(str, range(len(value))))  # type: ignore[union-attr]
        )
        if is_numbered or isinstance(value, dict):
            key: Any = int(step) if is_numbered else step
            code, value = f"{code}[{key!r}]", value[key]
        else:
            code, value = (
                f"{code}.{step}" if step.isidentifier() else f"getattr({code}, {step!r})",
                getattr(value, step),
            )
    return code
