"""Pairs a model's weights with those of a rewrite, and builds the rewrite with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ...common import units
from ...experiment import Call, Tensor
from . import renaming
from .weights import Weight, built, is_plain, sample_of, trained

BY_NAME = "by name"
"""As each layer is made, and again when the whole is built."""
AS_MADE = "only as each layer is made"
BY_SEED = "by seed"
_RENAMED = "to layers of other names, in order "
_MOST_NAMED = 4


def _fits(shape: Sequence[int], other: Sequence[int]) -> bool:
    return [size for size in shape if size != 1] == [size for size in other if size != 1]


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
            state |= {name: trained(name, each.values) for name, each in self._theirs.items() if each.is_initial}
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
                elif is_plain(loaded[name]) and _fits(loaded[name].shape, values.shape):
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
        seeded = [each for each in unnamed if sample_of(each.values) in mine]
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
