"""What the user's program does with a model: its `call`, or for a training step its `loss` and `get_optimizer`."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...frameworks.torch import holders, training
from .workload import CannotRun


def where(function: Any) -> str:
    """Such as "call, on line 7 of model,"."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (
        f"{code.co_name.strip('<>')}, on line {code.co_firstlineno} of {Path(code.co_filename).stem}," if code else "It"
    )


def as_score(given: Any) -> float:
    """What the user's `score` returned, as a number."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        if not isinstance(given, str) and math.isfinite(given):
            return float(given)
    what = given if isinstance(given, float) else f"a {type(given).__name__}"
    raise CannotRun(f"score gave {what}. It must return one finite number, which is higher for a better model.")


class Program:
    def __init__(self, file: Any, is_step: bool) -> None:
        names = ("call", "loss", "get_optimizer") if is_step else ("call",)
        self._own = {name: getattr(file, name) for name in names if hasattr(file, name)}
        for name, function in self._own.items():
            if not callable(function) or holders.is_module(function):
                told = f"{name} is a {type(function).__name__}, and must be a function that takes the model first."
                raise CannotRun(f"{told} If it means something else, rename it.")
        self.is_step, self.has_unused_loss = is_step, not is_step and inspect.isfunction(getattr(file, "loss", None))
        self.function = self._own.get("loss") or self._own.get("call")
        """The user's, which gets the model and one example. None if the model itself gets the example."""

    def does_more_than_call(self, model: Any) -> bool:
        """Whether other code than the module's runs, such as a tokenizer."""
        return bool(self.function) or holders.as_given(model) is not model

    def bound(self, model: Any) -> Callable[..., Any]:
        """`model` is as the user's code gets it."""
        if self.function:
            return functools.partial(self.function, model)
        if not callable(model):
            told = f"Model gave a {type(model).__name__}, which cannot be called."
            raise CannotRun(f"{told} Define call(model, ...) with what your program does with it.")
        bound: Callable[..., Any] = model
        return bound

    def loss(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = self.function(model, *args, **kwargs) if self.function else model(*args, **kwargs)
        value: Any = result if "loss" in self._own else training.default_loss(result)
        if not (getattr(value, "requires_grad", False) and value.numel() == 1):
            told = (
                f"{where(self._own['loss'])} must return"
                if "loss" in self._own
                else "Define loss(model, ...) to return"
            )
            raise CannotRun(f"There is no loss to train on. {told} one number, as a tensor that has a gradient.")
        return value

    def optimizer(self, model: Any) -> Any:
        own = self._own.get("get_optimizer")
        made = own(holders.as_given(model)) if own else training.default_optimizer(model)
        if not training.is_optimizer(made):
            raise CannotRun(f"{where(own)} gave a {type(made).__name__}. It must give one torch.optim.Optimizer.")
        if set(model.parameters()).isdisjoint(each for group in made.param_groups for each in group["params"]):
            raise CannotRun(f"{where(own)} trains none of the weights of the model that it is given. Use that model.")
        return made
