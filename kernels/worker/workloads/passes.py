"""Turns a variant's call into its forward pass, its backward pass, or both."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...common.messages import STEP
from ...draw import cast
from ...experiment import Inputs, Tensor
from ...frameworks.interface.library import Autograd
from ..timing.clocks import Built, Gradients, looped
from ..values import trees

# Keeps these draws apart from the inputs', which start from the bare seed.
_OWN_STREAM = 0x9E3779B9


class NoGradient(Exception):
    def __str__(self) -> str:
        return (
            "The result carries no gradient, so it has no backward pass. Remove any detach or no_grad, "
            "and see that a floating input or a module's weights lead to it."
        )


def _without_gradients(autograd: Autograd, built: Built) -> Built:
    def once() -> Any:
        with autograd.switched_off():
            return built.once()

    def loop(calls: int) -> Any:
        with autograd.switched_off():
            return built.loop(calls)

    return dataclasses.replace(built, once=once, loop=loop)


def _parts(result: Any) -> list[Any]:
    """In an order that does not depend on how a dict was written."""
    named = list(trees.named_leaves(result))
    return [part for _, part in (sorted(named, key=lambda each: each[0]) if isinstance(result, dict) else named)]


def _differentiated(autograd: Autograd, *namespaces: Inputs) -> list[tuple[str, Tensor]]:
    found: dict[int, tuple[str, Tensor]] = {}
    for name, value in (each for names in namespaces for each in names.items()):
        for path, leaf in trees.named_leaves(value, name):
            for within, tensor in autograd.parameters(leaf):
                found.setdefault(id(tensor), (path + within, tensor))
    return list(found.values())


class Passes:
    def __init__(
        self,
        autograd: Autograd | None,
        download: Callable[[Tensor], np.ndarray],
        which: object,
        seed: int,
        dtype: str,
        wanted: Sequence[str] | None,
        any_order: bool,
    ) -> None:
        """`wanted` names the inputs to differentiate. None is every floating array."""
        self._autograd, self._download, self._which = autograd, download, which
        self._seed, self._wanted = seed, wanted
        self._any_order, self._rounded_to = any_order, dtype if "float" in dtype else "float32"
        self._output_gradients: dict[object, Tensor] = {}

    def track(self, inputs: Inputs) -> None:
        """Before the setup, so that what it derives from an input passes the gradient on."""
        if (autograd := self._autograd) and self._which in ("backward", "both"):
            for name in inputs if self._wanted is None else self._wanted:
                for leaf in filter(autograd.is_floating, trees.leaves(inputs[name])):
                    autograd.track(leaf)

    def _output_gradient(self, autograd: Autograd, variant: str, position: int, output: Tensor) -> Tensor:
        """Random, since a gradient of ones hides mistakes: that of a softmax is zero."""
        key = variant, position, tuple(output.shape), output.dtype
        if key not in self._output_gradients or (self._any_order and not variant):
            rng = np.random.default_rng([self._seed, _OWN_STREAM, position])
            values = cast(rng.standard_normal(math.prod(output.shape), np.float32), self._rounded_to)
            if self._any_order:  # Each value gets the same gradient wherever it stands.
                values = values[self._download(output).ravel().argsort().argsort()]
            self._output_gradients[key] = autograd.like(output, values.reshape(key[2]))
        return self._output_gradients[key]

    def wrap(self, variant: str, built: Built, inputs: Inputs) -> Built:
        """`variant` is empty where the inputs do not hold the values that it is timed on."""
        autograd = self._autograd
        if autograd is None or self._which in (None, STEP):
            return built
        if self._which == "forward":
            return _without_gradients(autograd, built)
        # The part of the graph that a setup made is walked again in every call.
        keep_graph = any(map(autograd.is_derived, trees.leaves(built.names)))
        held: list[Any] = []
        differentiated = _differentiated(autograd, inputs, built.names)

        def forward() -> None:
            result = built.once()
            parts = [result] if hasattr(result, "requires_grad") else _parts(result)
            outputs = [(position, part) for position, part in enumerate(parts) if getattr(part, "requires_grad", False)]
            if not outputs:
                raise NoGradient
            gradients = [self._output_gradient(autograd, variant, *each) for each in outputs]
            held[:] = result, [part for _, part in outputs], gradients

        def backward() -> Any:
            result, outputs, gradients = held
            held.clear()
            autograd.backward(outputs, gradients, keep_graph)
            return result

        def both() -> Any:
            forward()
            return backward()

        def before() -> None:
            for _, tensor in differentiated:
                tensor.grad = None
            if self._which == "backward":
                forward()

        def gradients() -> Gradients:
            return [(name, tensor, tensor.grad) for name, tensor in differentiated]

        once = backward if self._which == "backward" else both
        return dataclasses.replace(built, once=once, loop=looped(once), before=before, gradients=gradients)
