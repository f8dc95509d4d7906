"""Turns a variant's call into its forward pass, its backward pass, or both."""

import dataclasses
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..draw import cast
from ..experiment import Inputs, Tensor
from ..framework import Adapter
from ..library import Autograd
from ..model.messages import PASS, Job
from . import trees
from .clocks import Built, looped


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

    def loop(calls: int) -> None:
        with autograd.switched_off():
            built.loop(calls)

    return dataclasses.replace(built, once=once, loop=loop)


class Passes:
    def __init__(self, adapter: Adapter, job: Job, wanted: Sequence[str] | None) -> None:
        """`wanted` names the inputs to differentiate. None is every floating array."""
        self._adapter, self._job, self._wanted = adapter, job, wanted
        self._which = job.params.get(PASS)
        self._output_gradients: dict[object, Tensor] = {}

    def track(self, inputs: Inputs) -> None:
        """Before the setup, so that what it derives from an input passes the gradient on."""
        if (autograd := self._adapter.autograd) and self._which in ("backward", "both"):
            for name in inputs if self._wanted is None else self._wanted:
                for leaf in filter(autograd.is_floating, trees.leaves(inputs[name])):
                    autograd.track(leaf)

    def _differentiated(self, autograd: Autograd, inputs: Inputs, made: Inputs) -> dict[str, tuple[str, Tensor]]:
        """An input is known by its name. What a setup makes is known by its values, which equal seeds make equal."""
        found: dict[str, tuple[str, Tensor]] = {}
        seen: set[int] = set()
        counts: Counter[str] = Counter()
        for names in (inputs, made):
            leaves = (each for name, value in names.items() for each in trees.named_leaves(value, name))
            for name, tensor in (
                (name + within, each) for name, leaf in leaves for within, each in autograd.parameters(leaf)
            ):
                if id(tensor) not in seen:
                    seen.add(id(tensor))
                    key = name
                    if names is made:
                        values = self._adapter.download(tensor).flat[:64].astype(np.complex64)
                        key = f"{tuple(tensor.shape)} {zlib.crc32(values.tobytes())}"
                    counts[key] += 1
                    found[f"{key} {counts[key]}"] = name, tensor
        return found

    def _output_gradient(self, autograd: Autograd, variant: str, position: int, output: Tensor) -> Tensor:
        """Random, since a gradient of ones hides mistakes: that of a softmax is zero."""
        key = variant, position, tuple(output.shape), output.dtype
        if key not in self._output_gradients:
            values = np.random.default_rng([self._job.seed, position]).standard_normal(key[2], np.float32)
            rounded = cast(np.asarray(values), self._job.dtype) if "float" in self._job.dtype else np.asarray(values)
            self._output_gradients[key] = autograd.like(output, np.asarray(rounded))
        return self._output_gradients[key]

    def wrap(self, variant: str, built: Built, inputs: Inputs) -> Built:
        autograd = self._adapter.autograd
        if autograd is None or self._which is None:
            return built
        if self._which == "forward":
            return _without_gradients(autograd, built)
        # The part of the graph that a setup made is walked again in every call.
        keep_graph = any(map(autograd.is_derived, trees.leaves(built.names)))
        held: list[Any] = []
        differentiated = self._differentiated(autograd, inputs, built.names)

        def forward() -> None:
            result = built.once()
            parts = trees.leaves(
                dict(sorted(result.items(), key=lambda item: str(item[0]))) if isinstance(result, dict) else result
            )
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
            for _, tensor in differentiated.values():
                tensor.grad = None
            if self._which == "backward":
                forward()

        def gradients() -> dict[str, tuple[str, Tensor]]:
            """No gradient counts as one of zeros."""
            return {
                key: (name, np.zeros(tuple(tensor.shape), np.float32) if tensor.grad is None else tensor.grad)
                for key, (name, tensor) in differentiated.items()
            }

        once = backward if self._which == "backward" else both
        return dataclasses.replace(built, once=once, loop=looped(once), before=before, gradients=gradients)
