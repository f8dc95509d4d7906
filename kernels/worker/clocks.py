"""The three ways to time calls. One contract: calls in, seconds out."""

import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from ..experiment import Call, Tensor
from ..framework import Adapter, Loop
from ..model.messages import Clock

Gradients = dict[str, list[tuple[str, Tensor]]]
"""After a call: names and gradients, under a key made from the values of the tensors that they belong to. Equal seeds
make those equal in every variant, whatever it calls them. A tensor that got no gradient leaves its list empty."""


@dataclass
class Built:
    once: Call
    loop: Loop
    outputs: list[Tensor] = field(default_factory=list)
    """What was allocated before the call."""
    names: dict[str, Any] = field(default_factory=dict)
    """What a user's setup defined."""
    before: Call | None = None
    """Runs before every call, untimed."""
    gradients: Callable[[], Gradients] = dict


def looped(call: Call) -> Loop:
    def loop(calls: int) -> None:
        for _ in itertools.repeat(None, calls):
            call()

    return loop


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def time_calls(
    adapter: Adapter, built: Built, calls: int, clock: Clock = "batch", before_each: Sequence[Callable[[], object]] = ()
) -> float:
    """`before_each` runs before every call, outside the timed region."""
    wait, once, loop = adapter.wait, built.once, built.loop
    with _no_garbage_collection():
        wait()
        if clock == "device" and not before_each:
            return adapter.device_seconds(loop, calls)
        if clock == "batch" and not before_each:
            start = perf_counter()
            loop(calls)
            wait()
            return perf_counter() - start
        total = 0.0
        for _ in range(calls):
            for step in before_each:
                step()
                wait()
            if clock == "device":
                total += adapter.device_seconds(loop, 1)
            else:
                start = perf_counter()
                once()
                wait()
                total += perf_counter() - start
        return total
