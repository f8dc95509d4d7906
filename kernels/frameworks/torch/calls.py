"""Where the time of a call goes among a model's layers."""

import contextlib
import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch

from ...common.messages import OUTSIDE
from ...experiment import Call

_LEAST_CALLS, _MOST_CALLS, _SECONDS = 5, 50, 1.0
_LONGEST_DEFINITION = 300


Wrapper = Callable[..., Any]
"""It gets a module's name, its own forward, and the arguments."""


@contextlib.contextmanager
def forwards_wrapped(modules: dict[str, Any], wrapper: Wrapper) -> Iterator[None]:
    """Not with hooks, which miss a direct call of `forward` and turn off the fused path of transformer layers."""
    modules = {name: each for name, each in modules.items() if not isinstance(each, torch.jit.ScriptModule)}
    before = [(vars(each), vars(each).get("forward")) for each in modules.values()]
    for name, each in modules.items():
        # `generate` reads the signature.
        vars(each)["forward"] = functools.wraps(each.forward)(functools.partial(wrapper, name, each.forward))
    try:
        yield
    finally:
        for attributes, forward in before:
            del attributes["forward"]
            if forward:
                attributes["forward"] = forward


def shapes_in(values: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(each.shape) for each in values if torch.is_tensor(each) and not each.is_nested)


def _definition(layer: Any) -> str:
    """Code that builds a layer of torch's own, where what it prints is that."""
    is_torchs = getattr(torch.nn, type(layer).__name__, None) is type(layer) and not any(layer.children())
    with contextlib.suppress(Exception), torch.device("meta"):
        code = f"torch.nn.{layer!r}"
        if is_torchs and len(code) < _LONGEST_DEFINITION and repr(eval(code)) == repr(layer):
            return code
    return ""


def _timed(modules: dict[str, Any], call: Call, wait: Callable[[], None]) -> tuple[dict[Any, float], Counter[Any]]:
    """Each module's own seconds in one call and how often it ran, by its name and shapes. The rest is OUTSIDE."""
    seconds: dict[Any, float] = defaultdict(float)
    calls: Counter[Any] = Counter()
    inner = [0.0]

    def timed(name: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        wait()
        entered = time.perf_counter()
        key = name, shapes_in([*args, *kwargs.values()])
        inner.append(0.0)
        start = time.perf_counter()
        try:
            return forward(*args, **kwargs)
        finally:
            wait()
            seconds[key] += time.perf_counter() - start - inner.pop()
            calls[key] += 1
            inner[-1] += time.perf_counter() - entered  # With this function's own time, which is no layer's.

    with forwards_wrapped(modules, timed):
        timed(OUTSIDE, call)
    return seconds, calls


def _whole(call: Call, before: Call, wait: Callable[[], None]) -> float:
    before()
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def _repeats(seconds: float) -> range:
    return range(min(_MOST_CALLS, max(_LEAST_CALLS, int(_SECONDS / 2 / seconds))))


def share_outside(entries: dict[str, Any], fresh_call: Callable[[], Call], wait: Callable[[], None]) -> float:
    """Of a call's time, what is spent in none of these modules."""
    runs = (_timed(entries, fresh_call(), wait)[0] for _ in _repeats(_whole(fresh_call(), lambda: None, wait)))
    return median(min(1, max(0, run[OUTSIDE, ()] / sum(run.values()))) for run in runs)


def layers(model: Any, call: Call, before: Call, wait: Callable[[], None], with_outside: bool) -> dict[str, Any]:
    """Each layer's own time in a call, and the whole call's with nothing watching. Both are medians."""
    modules, wholes, runs = dict(model.named_modules()), [], []
    for _ in _repeats(_whole(call, before, wait)):
        wholes.append(_whole(call, before, wait))
        before()
        seconds, calls = _timed(modules, call, wait)
        runs.append(seconds)
    found = [
        {
            "name": name,
            "kind": type(modules[name]).__name__ if name in modules else name,
            "shapes": shapes,
            "calls": count,
            "seconds": max(0.0, median(run[name, shapes] for run in runs)),
            "definition": _definition(modules[name]) if name in modules else "",
        }
        for (name, shapes), count in calls.items()
        if with_outside or name in modules
    ]
    return {"layers": found, "whole_s": median(wholes)}
