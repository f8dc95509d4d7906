"""What calls do to the inputs, and to the weights and buffers of modules."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from ... import frameworks
from ...experiment import Inputs
from ...framework import Adapter
from .. import own_modules, placement, trees
from ..answers import Answer, Keyed, Tensors, key_of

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

    def has_weights(self) -> bool:
        return any(held.kind == "weight" for held in self._before.values())

    def _unchanged(self, now: dict[str, _Held]) -> set[str]:
        shared = now.keys() & self._before.keys()
        return {name for name in shared if placement.are_equal(now[name].values, self._before[name].values)}

    def has_seen_a_change(self) -> bool:
        now = self._look()
        return any(now[name].kind != "gradient" for name in now.keys() - self._unchanged(now))

    def _change(self, name: str, held: _Held) -> tuple[str, np.ndarray]:
        """Its key and its step. What is new, or has a new shape, has stepped from zero."""
        now = held.values.astype(np.result_type(held.values, np.int64 if held.values.dtype.kind in "biu" else float))
        if held.kind == "gradient":
            owner = self._before.get(name.removesuffix(".grad"))
            return f"gradient {key_of(owner.values) if owner else name}", now
        if not (before := self._before.get(name)):
            return name, now
        start = np.nan_to_num(before.values, posinf=0, neginf=0) if before.values.shape == now.shape else 0
        return key_of(before.values), now - start

    def add_changes(self, answer: Answer, result: Any, is_reference: bool) -> set[str]:
        """Gives the names of what a variant must change too. A result may be made in place or not, as it likes."""
        now, of_result = self._look(), placement.extents(self._adapter, result)
        parts = {path: part for path, part in answer.results[-1].items() if isinstance(part, np.ndarray)}
        same = self._unchanged(now)
        answer.changes, owed = Tensors(idle={name for name in same if now[name].kind == "weight"}), set()
        for name, held in ((name, held) for name, held in now.items() if name not in same):
            equal = next((path for path, part in parts.items() if placement.are_equal(part, held.values)), None)
            overlaps = any(
                mine.overlaps(other) for mine in placement.extents(self._adapter, held.tensor) for other in of_result
            )
            is_result = (equal is not None and not np.isscalar(held.tensor)) or overlaps
            key, step = self._change(name, held)
            if not is_reference:
                answer.changes.items.append(
                    Keyed(name, key, step, not is_result and held.kind in ("weight", "scratch"))
                )
            elif held.kind == "gradient":
                # Before or after a step, gradients may be cleared or kept.
                if not is_result and name.removesuffix(".grad") in same:
                    answer.changes.items.append(Keyed(name, key, step))
            elif held.kind == "weight" or (held.kind == "input" and not is_result):
                answer.changes.items.append(Keyed(name, key, step))
                owed.add(name)
            elif held.kind == "input" and equal is not None and _is_small(step, held.values):
                answer.updates[equal] = name, held.values - step
        return owed
