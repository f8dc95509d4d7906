"""Where the time of a call goes among a model's layers."""

import contextlib
import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils._pytree import tree_leaves

from ...common.messages import OUTSIDE
from ...common.work import OPTIMIZER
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


class _Watch:
    """Each module's own seconds in one call and how often it ran, by its name and shapes. The rest is OUTSIDE."""

    def __init__(self, wait: Callable[[], None]) -> None:
        self.seconds: dict[Any, float] = defaultdict(float)
        self.backward: dict[Any, float] = defaultdict(float)
        self.calls: Counter[Any] = Counter()
        self._wait, self._starts, self._inner = wait, list[float](), [0.0]
        self._nodes: set[Any] = set()
        self.hooks = contextlib.ExitStack()

    def enter(self, *_: Any) -> None:
        self._wait()
        self._inner.append(0.0)
        self._starts.append(time.perf_counter())

    def leave(self, times: dict[Any, float], key: Any, *_: Any) -> None:
        self._wait()
        spent = time.perf_counter() - self._starts.pop()
        times[key] += spent - self._inner.pop()
        self._inner[-1] += spent

    def _claim_nodes(self, result: Any, first: int, key: Any) -> None:
        """Time, as this module's backward pass, the nodes of the graph that it made and no module inside it did."""
        waiting, seen = [each.grad_fn for each in tree_leaves(result) if torch.is_tensor(each)], set()
        while waiting:
            node = waiting.pop()
            if node is None or node in seen or node._sequence_nr() < first:
                continue
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
            if node not in self._nodes:
                self._nodes.add(node)
                self.hooks.enter_context(node.register_prehook(self.enter))
                self.hooks.enter_context(node.register_hook(functools.partial(self.leave, self.backward, key)))

    def timed(self, name: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._wait()
        entered, earlier = time.perf_counter(), self._inner[-1]
        key, first, result = (name, shapes_in([*args, *kwargs.values()])), torch.autograd._get_sequence_nr(), None
        self.enter()
        try:
            result = forward(*args, **kwargs)
        finally:
            self.leave(self.seconds, key)
            self.calls[key] += 1
            if name != OUTSIDE and torch.is_grad_enabled():
                self._claim_nodes(result, first, key)
            # With this function's own time, which is no layer's.
            self._inner[-1] = earlier + time.perf_counter() - entered
        return result


def _timed(modules: dict[str, Any], call: Call, wait: Callable[[], None], before: Call = lambda: None) -> _Watch:
    watch = _Watch(wait)

    def after_update(*_: Any) -> None:
        watch.leave(watch.seconds, (OPTIMIZER, ()))
        watch.calls[OPTIMIZER, ()] += 1

    with watch.hooks, forwards_wrapped(modules, watch.timed):
        watch.hooks.enter_context(register_optimizer_step_pre_hook(watch.enter))
        watch.hooks.enter_context(register_optimizer_step_post_hook(after_update))
        before()  # Where only the backward pass is timed, this is the forward pass.
        watch.seconds.clear()
        watch.timed(OUTSIDE, call)
    return watch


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
    runs = (_timed(entries, fresh_call(), wait).seconds for _ in _repeats(_whole(fresh_call(), lambda: None, wait)))
    return median(min(1, max(0, run[OUTSIDE, ()] / sum(run.values()))) for run in runs)


def layers(model: Any, call: Call, before: Call, wait: Callable[[], None], with_outside: bool) -> dict[str, Any]:
    """Each layer's own time in a call, and the whole call's with nothing watching. Both are medians."""
    modules, wholes, runs = dict(model.named_modules()), [], []
    for _ in _repeats(_whole(call, before, wait)):
        wholes.append(_whole(call, before, wait))
        watch = _timed(modules, call, wait, before)
        runs.append((watch.seconds, watch.backward))
    found = []
    for key, count in watch.calls.items():
        name, shapes = key
        forward_s, backward_s = (max(0.0, median(run[part][key] for run in runs)) for part in (0, 1))
        layer = {
            "name": name,
            "kind": type(modules[name]).__name__ if name in modules else name,
            "shapes": shapes,
            "calls": count,
            "seconds": forward_s + backward_s,
            "backward_s": backward_s,
            "definition": _definition(modules[name]) if name in modules else "",
        }
        found.append(layer if with_outside or name != OUTSIDE else layer | {"name": ""})
    return {"layers": found, "whole_s": median(wholes)}
