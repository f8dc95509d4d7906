"""A model's training step, and what the check sees of it: gradients, and how weights and the optimizer's state move."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from ...experiment import Tensor
from .parts import as_array

# Of each tensor. All of them, for the weights and two moments over several steps, would take minutes to compare.
_MOST_VALUES = 2**14


def default_loss(result: Any) -> Tensor | None:
    """The result's `loss` if it has one, a lone number as it is, and else the mean square of the first output."""
    own = result.get("loss") if isinstance(result, dict) else None
    floats = (each for each in tree_leaves([own, result]) if torch.is_tensor(each) and each.requires_grad)
    first = next(floats, None)
    return first if first is None or not first.dim() else first.square().mean()


def default_optimizer(model: Any) -> Any:
    return torch.optim.AdamW(model.parameters())


def is_optimizer(value: Any) -> bool:
    return isinstance(value, torch.optim.Optimizer)


def about_optimizer(optimizer: Any) -> list[str]:
    """Words for the forms that it has and does not use. On a card, foreach is the default."""
    groups = optimizer.param_groups
    if any(group.get("fused") for group in groups):
        return []
    return [f"can be {form}" for form in ("fused", "foreach") if all(not group.get(form, True) for group in groups)]


def make_step(model: Any, optimizer: Any, loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The step as written. subjects/recipe.py has the same lines as text."""

    def step(*args: Any, **kwargs: Any) -> Tensor:
        value = loss(model, *args, **kwargs)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value.detach()

    return step


@functools.cache
def _places(size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(size, _MOST_VALUES, replace=False))


def _thinned(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach().to_dense()
    if tensor.numel() > _MOST_VALUES:
        tensor = tensor.take(torch.tensor(_places(tensor.numel()), device=tensor.device))
    return as_array(tensor).copy()


class Seen(NamedTuple):
    name: str
    start: np.ndarray
    """Some first values of the weight that it belongs to, which tell that weight under any name."""
    values: np.ndarray


class Trainee:
    """A model whose weights can be put back, since every step moves them."""

    def __init__(self, model: Any) -> None:
        self.weights = dict(model.named_parameters())
        self._state = {
            name: each
            for name, each in itertools.chain(self.weights.items(), model.named_buffers())
            if each.layout == torch.strided and each.is_floating_point()
        }
        self._start = [(each, each.detach().clone()) for each in self._state.values()]
        self.starts = {name: _thinned(each) for name, each in self._state.items()}

    def reset(self) -> None:
        with torch.no_grad():
            for tensor, values in self._start:
                tensor.copy_(values)

    @contextlib.contextmanager
    def watching(self, optimizer: Any, before_update: Callable[[], object]) -> Iterator[None]:
        """Put the weights back, and call `before_update` between each backward pass and its update."""

        def hook(*_: Any) -> None:
            before_update()

        self.reset()
        with optimizer.register_step_pre_hook(hook):
            yield

    def _with_gradients(self) -> dict[str, Tensor]:
        return {name: each for name, each in self.weights.items() if each.grad is not None and name in self.starts}

    def thinned_gradients(self) -> list[Seen]:
        return [Seen(name, self.starts[name], _thinned(each.grad)) for name, each in self._with_gradients().items()]

    def gradients(self) -> dict[str, np.ndarray]:
        return {name: as_array(each.grad).copy() for name, each in self._with_gradients().items()}

    def take(self, gradients: dict[str, np.ndarray]) -> float:
        """Replace the weights' gradients with these, and give the relative distance between the two sets."""
        apart = size = 0.0
        for name, weight in self._with_gradients().items():
            given = torch.from_numpy(gradients[name]).to(weight) if name in gradients else torch.zeros_like(weight)
            known = given.isfinite()
            apart += float((weight.grad.to_dense().float() - given).where(known, 0).norm()) ** 2
            size += float(given.float().where(known, 0).norm()) ** 2
            weight.grad = given.to_sparse(1) if weight.grad.is_sparse else weight.grad.copy_(given)
        return float(np.sqrt(apart / (size or 1)))

    def changes(self, optimizer: Any) -> Iterator[Seen]:
        """Since the start: of the weights, the running statistics and the optimizer's state."""
        for name, tensor in self._state.items():
            start = self.starts[name]
            yield Seen(name, start, _thinned(tensor) - start)
            for part, held in optimizer.state.get(tensor, {}).items():
                if torch.is_tensor(held):
                    yield Seen(f"the optimizer's {part} for {name}", start, _thinned(held))
