"""Watches a model's weights being made, and gives them other values before its own code can fold or fuse them."""

import contextlib
import functools
import inspect
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.modules import module as modules
from torch.utils._pytree import tree_leaves

from ...experiment import Call, Tensor
from .parts import moved

_OF_TORCH = {*vars(torch.nn.Module()), "_flat_weights"}


@dataclass(eq=False)
class Weight:
    attribute: str
    shape: tuple[int, ...]
    """When it was made."""
    first: object
    """Some of the values that it was made with."""
    constant: float | None
    """Its one value, if it has only one."""
    is_learned: bool
    """A parameter or a running statistic."""
    is_late: bool
    """It was made or filled again after it could first be given values."""
    name: str = ""
    """Empty if the built model does not keep its layer."""
    values: Tensor | None = None
    """What the built model has in its place."""

    @property
    def is_initial(self) -> bool:
        return self.is_learned and self.values is not None and _constant(self.values) is not None

    @property
    def is_drawn(self) -> bool:
        """A lone value may have been drawn too."""
        return self.constant is None or (self.shape in ((), (1,)) and self.constant not in (0, 1))

    def kind(self, with_attribute: bool) -> object:
        return self.constant, math.prod(self.shape), with_attribute and self.attribute

    @property
    def samples(self) -> set[object]:
        return {self.first} if self.values is None else {self.first, sample_of(self.values)}


def is_plain(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value):
        return False
    return bool(value.is_floating_point() and value.layout == torch.strided and not value.is_meta and value.numel())


def sample_of(tensor: Tensor) -> object:
    flat = tensor.detach().flatten()
    return tuple(tensor.shape), *flat[:: flat.numel() // 8 | 1].tolist()


def _constant(tensor: Tensor) -> float | None:
    flat = tensor.detach().flatten()
    return float(flat[0]) if flat[0] == flat[-1] and (flat == flat[0]).all() else None


def _own(layer: Any) -> dict[str, Tensor]:
    """Also those that are plain attributes, or lie in lists."""
    found = layer._parameters | layer._buffers
    for name, value in vars(layer).items():
        if name not in _OF_TORCH:
            leaves = tree_leaves(value)
            found |= {name if each is value else f"{name}[{number}]": each for number, each in enumerate(leaves)}
    return {name: each for name, each in found.items() if is_plain(each)}


@contextlib.contextmanager
def _watching(see: Callable[[Any, str, Tensor], None]) -> Iterator[None]:
    """Shows each weight as soon as it has its first values: when one of torch's layers has been made, or when the
    user's own module registers it."""
    making: list[Any] = []

    def watched(make: Any) -> Any:
        @functools.wraps(make)
        def make_and_show(layer: Any, *args: Any, **kwargs: Any) -> None:
            making.append(layer)
            try:
                make(layer, *args, **kwargs)
            finally:
                making.pop()
            for each in () if making else layer.modules():
                for name, tensor in {**each._parameters, **each._buffers}.items():
                    see(each, name, tensor)

        return make_and_show

    def registered(layer: Any, name: str, tensor: Tensor) -> None:
        if not making and not type(layer).__module__.startswith("torch."):
            see(layer, name, tensor)

    kinds = {each for each in vars(torch.nn).values() if isinstance(each, type) and issubclass(each, torch.nn.Module)}
    with contextlib.ExitStack() as stack:
        for kind in kinds - {torch.nn.Module}:
            stack.enter_context(patch.object(kind, "__init__", watched(inspect.getattr_static(kind, "__init__"))))
        stack.enter_context(modules.register_module_parameter_registration_hook(registered))
        stack.enter_context(modules.register_module_buffer_registration_hook(registered))
        yield


def _write(tensor: Tensor, values: Tensor) -> None:
    if tensor.numel() == values.numel():
        tensor.data.copy_(values.reshape(tensor.shape))


class _AfterFills(torch.overrides.TorchFunctionMode):
    """A model's own loop may set its layers to ones and zeros again, just before a rewrite folds them."""

    def __init__(self, see: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._see = see

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if getattr(function, "__name__", "") in ("fill_", "zero_", "constant_") and is_plain(result):
            self._see(result)
        return result


def built(make: Call, given: Mapping[int, Tensor] = {}) -> tuple[Any, list[Weight]]:
    """The model, and its weights in the order of their making. Those at the `given` places start with these values."""
    found: list[tuple[Any, Tensor, Weight]] = []
    seen: set[int] = set()

    def see(layer: Any, attribute: str, tensor: Tensor, is_late: bool = False) -> None:
        if is_plain(tensor) and id(tensor) not in seen:
            seen.add(id(tensor))
            is_learned = isinstance(tensor, torch.nn.Parameter) or attribute.startswith("running_")
            weight = Weight(attribute, tuple(tensor.shape), sample_of(tensor), _constant(tensor), is_learned, is_late)
            if len(found) in given:
                _write(tensor, given[len(found)])
            found.append((layer, tensor, weight))

    def refill(filled: Tensor) -> None:
        for place, (_, tensor, weight) in enumerate(found):
            if place in given and (tensor.data_ptr(), tensor.shape) == (filled.data_ptr(), filled.shape):
                weight.is_late = True
                _write(tensor, given[place])

    with _watching(see), _AfterFills(refill) if given else contextlib.nullcontext():
        model = make()
    layers = list(model.named_modules()) if isinstance(model, torch.nn.Module) else []
    kept = {id(layer): (path, _own(layer)) for path, layer in layers if not isinstance(layer, torch.jit.ScriptModule)}
    places = {(id(layer), weight.attribute) for layer, _, weight in found}
    for _, layer in (each for each in layers if id(each[1]) in kept):
        for attribute, tensor in kept[id(layer)][1].items():
            if (id(layer), attribute) not in places:  # Such as a copy, or a plain attribute.
                see(layer, attribute, tensor, is_late=True)
    for place, (layer, tensor, weight) in enumerate(found):
        if place in given and tensor.numel() and _constant(tensor) not in (None, _constant(given[place])):
            weight.is_late = True  # The model's own code has initialised it again.
            _write(tensor, given[place])
        if id(layer) in kept:
            path, tensors = kept[id(layer)]
            weight.name = f"{path}.{weight.attribute}".removeprefix(".")
            if weight.attribute in tensors:
                weight.values = tensors[weight.attribute].detach()
                weight.constant = _constant(weight.values)
    return model, [weight for _, _, weight in found]


def placed_like(weights: list[Weight], model: Any, device: str, dtype: str) -> Any:
    """Cast as the model is. What it chose to hold in another precision than the model's weights stays so."""
    usual = {each.values.dtype for each in weights if each.values is not None} | {torch.float32}

    def placed(tensor: Tensor) -> Tensor:
        is_cast = tensor.dtype in usual or tensor.is_complex()
        return moved(tensor, device, getattr(torch, dtype)) if is_cast else tensor.to(device)

    return model._apply(placed)


def trained(name: str, values: Tensor) -> Tensor:
    """Varied values for a weight that starts as one constant. They differ by name, so that swapped layers show."""
    rng, shape, constant = np.random.default_rng(zlib.crc32(name.encode())), tuple(values.shape), _constant(values)
    steps = rng.integers(8, 33, shape) * rng.choice([-1, 1], shape) / 64
    return torch.tensor(constant * (1 + steps) if constant else steps).to(values)


def initial_weights(model: Any) -> dict[str, Tensor]:
    """The parameters and running statistics that hold one value throughout, as before training."""
    statistics = {name: each for name, each in model.named_buffers() if name.rpartition(".")[2].startswith("running_")}
    learned = dict(model.named_parameters()) | statistics
    return {name: each for name, each in learned.items() if is_plain(each) and _constant(each) is not None}


def as_if_trained(model: Any) -> Any:
    """Give those other values, in place."""
    for name, tensor in initial_weights(model).items():
        _write(tensor, trained(name, tensor))
    return model
