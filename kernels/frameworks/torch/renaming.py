"""Which layer of a rewrite stands for which of the model's, where their names differ."""

import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

Layer = dict[str, Any]
"""Its weights by their attribute. Each has a `name` and a `shape`."""
Pairing = dict[str, str]
"""For each of the model's weights, by name, the rewrite's."""
# Each costs a build and a call.
_MOST_ORDERS = 24


class Use(NamedTuple):
    of_the_model: list[str]
    """The names of its weights, in the order in which a call first uses them."""
    call_of: Callable[[Any], Callable[[], object]]
    """Puts a rewrite on the device, and gives its call."""


class FirstUses(torch.overrides.TorchFunctionMode):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self._names = {id(each): name for name, each in model.named_parameters()}
        self.used: dict[str, None] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") != "__get__":
            self.used |= {
                self._names[id(each)]: None for each in tree_leaves([args, kwargs]) if id(each) in self._names
            }
        return function(*args, **(kwargs or {}))


def _by_form(weights: list[Any]) -> dict[object, list[Layer]]:
    """Layers that could stand for each other, in the order of their making."""
    layers: dict[str, Layer] = defaultdict(dict)
    for each in weights:
        layers[each.name.rpartition(".")[0]][each.attribute] = each
    found: dict[object, list[Layer]] = defaultdict(list)
    for layer in layers.values():
        found[tuple((attribute, each.shape) for attribute, each in layer.items())].append(layer)
    return found


def _paired(theirs: list[Layer], mine: list[Layer] | tuple[Layer, ...]) -> Pairing:
    return {one[each].name: two[each].name for one, two in zip(theirs, mine, strict=True) for each in one}


def _in_order_of_use(layers: list[Layer], used: Mapping[str, int]) -> list[Layer] | None:
    places = [min(used.get(each.name, math.inf) for each in layer.values()) for layer in layers]
    return None if math.inf in places else [layers[n] for n in sorted(range(len(layers)), key=places.__getitem__)]


def _by_use(groups: list[tuple[list[Layer], list[Layer]]], use: Use, make: Callable[[], Any]) -> Pairing | None:
    """None unless both were seen to use every one of those layers."""
    with contextlib.suppress(Exception):  # Its first call will report that.
        call = use.call_of(model := make())
        with torch.no_grad(), FirstUses(model) as seen:
            call()
        orders = [{name: place for place, name in enumerate(names)} for names in (use.of_the_model, seen.used)]
        found: Pairing = {}
        for group in groups:
            theirs, mine = map(_in_order_of_use, group, orders)
            if not (theirs and mine):
                return None
            found |= _paired(theirs, mine)
        return found
    return None


def _joined(pairings: Iterator[Pairing] | tuple[Pairing, ...]) -> Pairing:
    return {theirs: mine for each in pairings for theirs, mine in each.items()}


def pairings(
    theirs: list[Any], mine: list[Any], use: Use | None, make: Callable[[], Any]
) -> tuple[list[Pairing], bool]:
    """The ways to pair these weights' layers, the likeliest first, and whether the right way must be among them."""
    own = _by_form(mine)
    groups = [(layers, own[form]) for form, layers in _by_form(theirs).items() if len(own.get(form, ())) == len(layers)]
    if not groups:
        return [], False
    if math.prod(math.factorial(len(layers)) for layers, _ in groups) <= _MOST_ORDERS:
        orders = ([_paired(one, order) for order in itertools.permutations(two)] for one, two in groups)
        return list(map(_joined, itertools.product(*orders))), True
    as_made, by_use = _joined(_paired(*group) for group in groups), use and _by_use(groups, use, make)
    return [as_made, *([by_use] if by_use and by_use != as_made else [])], bool(by_use)
