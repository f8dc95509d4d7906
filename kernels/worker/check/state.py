"""What calls do to the inputs, and to the weights and buffers of modules."""

from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from ... import frameworks
from ...experiment import Inputs
from ...frameworks.interface.framework import Adapter
from ..values import placement, trees
from ..values.answers import Answer, Keyed, Tensors, key_of
from ..watching import own_modules

Kind = Literal["input", "weight", "gradient", "scratch"]
"""Scratch is whatever else a setup has made. It is the variant's own affair, unless it stands for one of the rest."""
# A result that is within this share of an input is a step from it.
_SMALL_STEP = 0.1


class _Held(NamedTuple):
    kind: Kind
    tensor: Any
    values: np.ndarray


def _leaves(names: Inputs) -> Iterator[tuple[str, Any]]:
    for name, value in names.items():
        for path, leaf in trees.named_leaves(value, name):
            yield path, leaf
            for attribute, held in own_modules.attributes(leaf).items():
                yield from trees.named_leaves(held, f"{path}.{attribute}")


def weights(names: Inputs) -> Iterator[tuple[str, Any]]:
    """The parameters and buffers of all the modules among these, and bare parameters."""
    libraries = frameworks.loaded().values()
    for path, leaf in _leaves(names):
        for library in libraries:
            yield from ((path + within, tensor) for within, tensor in library.weights(leaf))


def _is_small(step: np.ndarray, values: np.ndarray) -> bool:
    return step.dtype.kind in "fc" and bool(np.abs(step).sum() < _SMALL_STEP * np.abs(values).sum())


class Watch:
    def __init__(self, adapter: Adapter, inputs: Inputs, made: Inputs, with_inputs: bool, with_gradients: bool) -> None:
        """`made` is what the setup defined. Without `with_inputs`, the arrays among the inputs are known to stay."""
        self._adapter, self._inputs = adapter, inputs
        self._made = {f"{name} of the setup" if name in inputs else name: value for name, value in made.items()}
        self._with_inputs, self._with_gradients = with_inputs, with_gradients
        self._before = self._look()

    def _tensors(self) -> Iterator[tuple[str, Kind, Any]]:
        def could_change(leaf: Any) -> bool:
            return (
                self._with_inputs
                or not placement.is_dense(self._adapter, leaf)
                or getattr(leaf, "requires_grad", False)
            )

        candidates = {name: each for name, each in self._inputs.items() if any(map(could_change, trees.leaves(each)))}
        yield from ((name, "weight", tensor) for name, tensor in weights(candidates | self._made))
        for path, leaf in _leaves(candidates):
            # A number can change only inside something else.
            if not (path in self._inputs and np.isscalar(leaf)):
                yield path, "input", leaf
        yield from ((path, "scratch", leaf) for path, leaf in _leaves(self._made) if not np.isscalar(leaf))

    def _look(self) -> dict[str, _Held]:
        found, seen = {}, set()
        for name, kind, tensor in self._tensors():
            is_number = isinstance(tensor, int | float)
            if is_number or (id(tensor) not in seen and placement.is_dense(self._adapter, tensor)):
                seen.add(id(tensor))
                found[name] = _Held(kind, tensor, np.array(tensor if is_number else self._on_host(tensor)))
                is_leaf = self._with_gradients and kind != "scratch" and getattr(tensor, "is_leaf", False)
                if is_leaf and placement.is_dense(self._adapter, gradient := getattr(tensor, "grad", None)):
                    found[f"{name}.grad"] = _Held("gradient", gradient, np.array(self._on_host(gradient)))
        return {name: held for name, held in found.items() if held.values.dtype.kind in "biufc"}

    def _on_host(self, tensor: Any) -> np.ndarray:
        return placement.on_host(self._adapter, tensor)

    def _unchanged(self, now: dict[str, _Held]) -> set[str]:
        shared = now.keys() & self._before.keys()
        return {name for name in shared if placement.are_equal(now[name].values, self._before[name].values)}

    def changed(self, *kinds: Kind) -> set[str]:
        now = self._look()
        return {name for name in now.keys() - self._unchanged(now) if now[name].kind in kinds}

    def has(self, kind: Kind) -> bool:
        return any(held.kind == kind for held in self._before.values())

    def _change(self, name: str, held: _Held) -> tuple[str, np.ndarray]:
        """Its key and its step. What is new, or has a new shape, has stepped from zero."""
        now = held.values.astype(np.result_type(held.values, np.int64 if held.values.dtype.kind in "biu" else float))
        if held.kind == "gradient":
            owner = self._before.get(name.removesuffix(".grad"))
            return f"gradient {key_of(owner.values) if owner else name}", now
        if not (before := self._before.get(name)):
            return name, now
        start = np.nan_to_num(before.values, posinf=0, neginf=0) if before.values.shape == now.shape else 0
        return key_of(before.values), np.asarray(now - start)

    def _changes(self, answer: Answer, result: Any) -> Iterator[tuple[_Held, Keyed, str | None]]:
        """Each with the part of the result that equals it. `may_stand_in` is false for what is in the result."""
        now, of_result = self._look(), placement.extents(self._adapter, result)
        parts = {path: part for path, part in answer.results[-1].items() if isinstance(part, np.ndarray)}
        same = self._unchanged(now)
        answer.changes = Tensors(idle={name for name in same if now[name].kind == "weight"})
        answer.changes.idle |= {key_of(now[name].values) for name in same if now[name].kind == "scratch"}
        for name, held in now.items():
            # Before or after a step, gradients may be cleared or kept.
            if name not in same and (held.kind != "gradient" or name.removesuffix(".grad") in same):
                equal = next((path for path, part in parts.items() if placement.are_equal(part, held.values)), None)
                mine = placement.extents(self._adapter, held.tensor)
                is_result = bool(mine) and (equal is not None or any(map(mine[0].overlaps, of_result)))
                yield held, Keyed(name, *self._change(name, held), may_stand_in=not is_result), equal

    def add_changes(self, answer: Answer, result: Any) -> None:
        """Of a variant: all that it changed, among which the reference's changes are then looked for."""
        for held, change, _ in self._changes(answer, result):
            is_own = held.kind in ("weight", "scratch")
            answer.changes.items.append(change._replace(may_stand_in=change.may_stand_in and is_own))

    def add_owed_changes(self, answer: Answer, result: Any, own_state: Collection[str] = ()) -> set[str]:
        """Of the reference: what a variant must change too. Gives the names of the weights and inputs among that.

        A result may be made in place or not, so an input that became the result is not owed.
        """
        names = set()
        for held, change, equal in self._changes(answer, result):
            if held.kind == "weight" or (held.kind in ("input", "gradient") and change.may_stand_in):
                answer.changes.items.append(change)
                names |= {change.name} if held.kind != "gradient" else set()
            elif change.name in own_state:
                answer.changes.items.append(change._replace(is_private=True))
            elif held.kind == "input" and equal is not None and _is_small(step := np.asarray(change.part), held.values):
                answer.updates[equal] = change.name, held.values - step
        answer.changes.idle &= self._before.keys()
        return names
