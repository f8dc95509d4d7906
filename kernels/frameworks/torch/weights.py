"""Gives a rewrite of a model that model's weights, early enough for it to fold or fuse them as it is built."""

import contextlib
import functools
import inspect
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.modules import module as modules
from torch.utils._pytree import tree_leaves

from ...common import units
from ...experiment import Call, Tensor
from . import renaming
from .parts import moved

BY_NAME = "by name"
"""As each layer is made, and again when the whole is built."""
AS_MADE = "only as each layer is made"
BY_SEED = "by seed"
_RENAMED = "to layers of other names, in order "
_MOST_NAMED = 4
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
        return {self.first} if self.values is None else {self.first, _sample(self.values)}


def _is_plain(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value):
        return False
    return bool(value.is_floating_point() and value.layout == torch.strided and not value.is_meta and value.numel())


def _sample(tensor: Tensor) -> object:
    flat = tensor.detach().flatten()
    return tuple(tensor.shape), *flat[:: flat.numel() // 8 | 1].tolist()


def _constant(tensor: Tensor) -> float | None:
    flat = tensor.detach().flatten()
    return float(flat[0]) if flat[0] == flat[-1] and (flat == flat[0]).all() else None


def _fits(shape: Sequence[int], other: Sequence[int]) -> bool:
    return [size for size in shape if size != 1] == [size for size in other if size != 1]


def _own(layer: Any) -> dict[str, Tensor]:
    """Also those that are plain attributes, or lie in lists."""
    found = layer._parameters | layer._buffers
    for name, value in vars(layer).items():
        if name not in _OF_TORCH:
            leaves = tree_leaves(value)
            found |= {name if each is value else f"{name}[{number}]": each for number, each in enumerate(leaves)}
    return {name: each for name, each in found.items() if _is_plain(each)}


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
        if getattr(function, "__name__", "") in ("fill_", "zero_", "constant_") and _is_plain(result):
            self._see(result)
        return result


def built(make: Call, given: Mapping[int, Tensor] = {}) -> tuple[Any, list[Weight]]:
    """The model, and its weights in the order of their making. Those at the `given` places start with these values."""
    found: list[tuple[Any, Tensor, Weight]] = []
    seen: set[int] = set()

    def see(layer: Any, attribute: str, tensor: Tensor, is_late: bool = False) -> None:
        if _is_plain(tensor) and id(tensor) not in seen:
            seen.add(id(tensor))
            is_learned = isinstance(tensor, torch.nn.Parameter) or attribute.startswith("running_")
            weight = Weight(attribute, tuple(tensor.shape), _sample(tensor), _constant(tensor), is_learned, is_late)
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


def _trained(name: str, values: Tensor) -> Tensor:
    """In place of one initial value. Each name gets its own, so that two layers cannot stand in for each other."""
    rng, shape, constant = np.random.default_rng(zlib.crc32(name.encode())), tuple(values.shape), _constant(values)
    steps = rng.integers(8, 33, shape) * rng.choice([-1, 1], shape) / 64
    return torch.tensor(constant * (1 + steps) if constant else steps).to(values)


def initial_weights(model: Any) -> dict[str, Tensor]:
    """The parameters and running statistics that hold one value throughout, as before training."""
    statistics = {name: each for name, each in model.named_buffers() if name.rpartition(".")[2].startswith("running_")}
    learned = dict(model.named_parameters()) | statistics
    return {name: each for name, each in learned.items() if _is_plain(each) and _constant(each) is not None}


def as_if_trained(model: Any) -> Any:
    """Give those other values, in place."""
    for name, tensor in initial_weights(model).items():
        _write(tensor, _trained(name, tensor))
    return model


def _named(weights: Iterable[Weight]) -> str:
    names = [each.name for each in weights]
    return units.joined(names[:_MOST_NAMED] + [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED))


class Matching:
    """Between a model's weights and those of a rewrite."""

    def __init__(self, weights: list[Weight], make: Call, use: renaming.Use | None = None) -> None:
        self._make, self._theirs = make, {each.name: each for each in weights if each.values is not None}
        self._plain, self._mine = built(make)
        self._by_name = {
            each.name: place
            for place, each in enumerate(self._mine)
            if each.name in self._theirs and _fits(each.shape, self._values(each.name).shape)
        }
        self._differing = {name: place for name, place in self._by_name.items() if not self._is_equal(name, place)}
        self._initial, self._guessed = self._pair_initial()
        self._late: list[Weight] = []
        self._renamings, self._renamed = self._pair_renamed(use)
        self._renaming: dict[str, int] = {}
        """The one of those that the last model with unmoved weights was built with."""

    def _pair_renamed(self, use: renaming.Use | None) -> tuple[list[dict[str, int]], dict[str, int]]:
        """The ways to give drawn weights to layers of other names, and the weights whose places are thereby certain."""
        taken, places = set(self._by_name.values()), {each.name: place for place, each in enumerate(self._mine)}
        drawn = (each for each in self._theirs.values() if each.is_learned and each.is_drawn)
        own = (each for place, each in enumerate(self._mine) if place not in taken and each.values is not None)
        theirs = [each for each in drawn if each.name not in self._by_name]
        found, is_sure = renaming.pairings(theirs, [e for e in own if e.is_learned and e.is_drawn], use, self._make)
        ways = [{name: places[mine] for name, mine in pairing.items()} for pairing in found]
        # The seed may have given it one of these already.
        return [way for way in ways if not all(map(self._is_equal, way, way.values()))], ways[0] if is_sure else {}

    def _values(self, name: str) -> Tensor:
        return self._theirs[name].values

    def _is_equal(self, name: str, place: int) -> bool:
        mine, theirs = self._mine[place].values, self._values(name)
        return mine is not None and torch.equal(mine.to(theirs).squeeze(), theirs.squeeze())

    def _pair_initial(self) -> tuple[dict[str, int], list[Weight]]:
        """Where the rewrite has each weight that starts as one value: under its name, or else in the order of those
        like it. Also gives those for which another order is possible."""
        pairs = {name: place for name, place in self._by_name.items() if self._theirs[name].is_initial}
        guessed: list[Weight] = []
        for with_attribute in (True, False):
            groups: dict[object, tuple[list[Weight], list[int]]] = defaultdict(lambda: ([], []))
            for each in self._theirs.values():
                if each.is_initial and each.name not in pairs:
                    groups[each.kind(with_attribute)][0].append(each)
            taken = {*pairs.values(), *self._by_name.values()}
            for place, each in enumerate(self._mine):
                if place not in taken:
                    groups[each.kind(with_attribute)][1].append(place)
            for theirs, places in groups.values():
                pairs |= {each.name: place for each, place in zip(theirs, places, strict=False)}
                is_sure = len(theirs) == len(places) == 1 and self._mine[places[0]].is_learned
                guessed += theirs if places and not is_sure else []
        return pairs, guessed

    def ways(self, is_moved: bool) -> list[str]:
        usual = [BY_NAME, AS_MADE, BY_SEED] if self._differing else [BY_NAME, AS_MADE] if is_moved else [BY_NAME]
        return usual + [f"{_RENAMED}{number}" for number in range(0 if is_moved else len(self._renamings))]

    def model(self, way: str, is_moved: bool) -> Any:
        """With `is_moved`, each weight that starts as one value has others, as after training."""
        state = {name: self._values(name) for name in self._theirs}
        if not is_moved:
            self._renaming = self._renamings[int(way.removeprefix(_RENAMED))] if way.startswith(_RENAMED) else {}
        places = ({} if way == BY_SEED else self._differing) | self._renaming
        if is_moved:
            state |= {name: _trained(name, each.values) for name, each in self._theirs.items() if each.is_initial}
            places |= self._initial
        model, self._plain = self._plain, None
        if places or model is None:
            model, weights = built(self._make, {place: state[name] for name, place in places.items()})
            self._late = [each for place, each in enumerate(weights) if each.is_late and place in places.values()]
        if way == BY_NAME:  # A rewrite may convert them as it loads them.
            loaded = model.state_dict()
            for name, values in state.items():
                if name not in loaded:
                    loaded[name] = values
                elif _is_plain(loaded[name]) and _fits(loaded[name].shape, values.shape):
                    loaded[name] = values.reshape(loaded[name].shape)
            model.load_state_dict(loaded, strict=False)
        return model

    def _spare(self) -> list[Weight]:
        """Those that stand for none of the model's, as far as can be seen."""
        taken, known = (
            {*self._by_name.values(), *self._initial.values(), *self._renamed.values()},
            self._samples(self._theirs.values()),
        )
        others = (each for place, each in enumerate(self._mine) if place not in taken)
        return [each for each in others if not (each.is_drawn and each.samples & known)]

    @staticmethod
    def _samples(weights: Iterable[Weight]) -> set[object]:
        return {sample for each in weights for sample in each.samples}

    def _unnamed(self) -> tuple[list[Weight], list[Weight]]:
        """The model's drawn weights that the rewrite has under another name, by the seed, and those that it lacks."""
        drawn = [each for each in self._theirs.values() if each.is_learned and each.is_drawn]
        unnamed = [each for each in drawn if each.name not in self._by_name and each.name not in self._renamed]
        mine = self._samples(self._mine)
        seeded = [each for each in unnamed if _sample(each.values) in mine]
        return seeded, [each for each in unnamed if each not in seeded]

    def _missing(self, is_moved: bool) -> list[Weight]:
        initial = (each for each in self._theirs.values() if each.is_initial and each.name not in self._initial)
        return list(initial) if is_moved else self._unnamed()[1]

    def lacking(self, is_moved: bool) -> str:
        return _named(missing) if (missing := self._missing(is_moved)) else ""

    def why_unsure(self, is_moved: bool, is_unchanged: bool = False) -> str:
        """Why a result that differs could be the fault of the matching. If moving its weights left its result
        unchanged, no other order of them would have helped."""
        spare, missing = self._spare(), self._missing(is_moved)
        if missing and any(each.is_drawn != is_moved for each in spare):
            return f"It has no {_named(missing)}, by name or from the seed, and has weights of its own."
        seeded = [each for each in self._unnamed()[0] if each.attribute != "bias"]  # That goes with its layer.
        counts = Counter(each.shape for each in seeded)
        alike = self._guessed if is_moved else [each for each in seeded if counts[each.shape] > 1]
        if alike and not is_unchanged:
            return f"It names {_named(alike)} differently, and may make them in another order."
        redrawn = (self._mine[place] for place in self._differing.values())
        late = self._late if is_moved else [each for each in redrawn if len(each.samples) > 1]
        if late and (spare or (is_moved and self._differing)):
            return f"It initialises {_named(late)} itself, and may have derived other weights from that."
        return ""
