"""What a call does with a model's layers: which of them run, on what, and for how long."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch

from ...experiment import Call

_LEAST_CALLS, _MOST_CALLS, _SECONDS = 5, 50, 1.0
_LONGEST_DEFINITION = 300


class _Functions(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(getattr(function, "__name__", ""))
        return function(*args, **(kwargs or {}))


def kinds_in(model: Any, call: Call) -> list[str]:
    """torch's classes of its layers, and words for what else it does."""
    kinds = {kind.__name__ for each in model.modules() for kind in type(each).__mro__ if kind.__module__[:5] == "torch"}
    with torch.no_grad(), _Functions() as called:
        call()
    found = {
        "attention": called.names & {"scaled_dot_product_attention", "multi_head_attention_forward"},
        "eager attention": getattr(getattr(model, "config", None), "_attn_implementation", "") == "eager"
        and getattr(model, "_supports_sdpa", False),
        "float buffers": any(
            each.is_floating_point() and "running_" not in name for name, each in model.named_buffers()
        ),
        "dropout": any("dropout" in name or "bernoulli" in name or "rand" in name for name in called.names),
    }
    return sorted(kinds | {word for word, holds in found.items() if holds})


def _shapes(values: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(each.shape) for each in values if torch.is_tensor(each) and not each.is_nested)


def _definition(layer: Any) -> str:
    """Code that builds a layer of torch's own, where what it prints is that."""
    is_torchs = getattr(torch.nn, type(layer).__name__, None) is type(layer) and not any(layer.children())
    with contextlib.suppress(Exception), torch.device("meta"):
        code = f"torch.nn.{layer!r}"
        if is_torchs and len(code) < _LONGEST_DEFINITION and repr(eval(code)) == repr(layer):
            return code
    return ""


@contextlib.contextmanager
def _timing(model: Any, wait: Callable[[], None]) -> Iterator[tuple[dict[Any, float], Counter[Any]]]:
    """Gives each layer's own seconds and its calls, by its name and shapes, as they add up.

    Not with hooks, whose presence turns off the fused path of torch's transformer layers.
    """
    seconds: dict[Any, float] = defaultdict(float)
    calls: Counter[Any] = Counter()
    inner = [0.0]

    def timed(name: str, forward: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            wait()
            entered = time.perf_counter()
            key = name, _shapes([*args, *kwargs.values()])
            inner.append(0.0)
            start = time.perf_counter()
            try:
                return forward(*args, **kwargs)
            finally:
                wait()
                seconds[key] += time.perf_counter() - start - inner.pop()
                calls[key] += 1
                inner[-1] += time.perf_counter() - entered  # With this function's own time, which is no layer's.

        return call

    layers = [(name, each) for name, each in model.named_modules() if not isinstance(each, torch.jit.ScriptModule)]
    before = [(each, vars(each).get("forward")) for _, each in layers]
    for name, layer in layers:
        layer.forward = timed(name, layer.forward)
    try:
        yield seconds, calls
    finally:
        for layer, forward in before:
            del layer.forward
            if forward:
                layer.forward = forward


def layers(model: Any, call: Call, before: Call, wait: Callable[[], None]) -> dict[str, Any]:
    """Each layer's own time in a call, and the whole call's with nothing watching. Both are medians."""

    def whole() -> float:
        before()
        wait()
        start = time.perf_counter()
        call()
        wait()
        return time.perf_counter() - start

    wholes, runs = [], []
    for _ in range(min(_MOST_CALLS, max(_LEAST_CALLS, int(_SECONDS / 2 / whole())))):
        wholes.append(whole())
        with _timing(model, wait) as (seconds, calls):
            before()
            call()
        runs.append(seconds)
    modules = dict(model.named_modules())
    found = [
        {
            "name": name,
            "kind": type(modules[name]).__name__,
            "shapes": shapes,
            "calls": count,
            "seconds": max(0.0, median(run[name, shapes] for run in runs)),
            "definition": _definition(modules[name]),
        }
        for (name, shapes), count in calls.items()
    ]
    return {"layers": found, "whole_s": median(wholes)}
