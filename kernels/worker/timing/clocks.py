"""The three ways to time calls. One contract: calls in, seconds out."""

import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from ...common.messages import Clock
from ...experiment import Call, Tensor
from ...frameworks.interface.framework import Adapter, Loop
from .faults import FaultCount

Gradients = list[tuple[str, Tensor, Tensor | None]]
"""After a call: each differentiated tensor's name, itself, and its gradient if it got one."""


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
    gradients: Callable[[], Gradients] = list
    inputs: list[Tensor] = field(default_factory=list)
    """Those that the variant made for itself."""
    compiles_values: bool = False
    """Its next call compiles a function that has arrays built in."""
    watching: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Around each call that the check reads. It may give an Answer that holds what the result does not show."""


def looped(call: Call) -> Loop:
    def loop(calls: int) -> Any:
        for _ in itertools.repeat(None, calls - 1):
            call()
        return call()

    return loop


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def time_calls(
    adapter: Adapter,
    built: Built,
    calls: int,
    clock: Clock = Clock.BATCH,
    before_each: Sequence[Callable[[], object]] = (),
    faults: FaultCount | None = None,
) -> float:
    """`before_each` runs before every call, outside the timed region and the count of page faults. It leaves no
    batch to time, so where a line has such steps the scheduler gives every line another clock."""
    wait, once, loop = adapter.wait, built.once, built.loop
    counting = faults or nullcontext()

    def each_call(count: int) -> float:
        if clock == Clock.DEVICE:
            return adapter.device_seconds(loop, count)
        total = 0.0
        for _ in range(count):
            start = perf_counter()
            once()
            wait()
            total += perf_counter() - start
        return total

    with no_garbage_collection():
        wait()
        if not before_each:
            with counting:
                if clock != Clock.BATCH:
                    return each_call(calls)
                start = perf_counter()
                loop(calls)
                wait()
                return perf_counter() - start
        total = 0.0
        for _ in range(calls):
            for step in before_each:
                step()
                wait()
            with counting:
                total += each_call(1)
        return total


def empty_call_seconds(adapter: Adapter, clock: Clock) -> float:
    nothing, calls = Built(lambda: None, looped(lambda: None)), 200 if clock is Clock.BATCH else 20
    return min(time_calls(adapter, nothing, calls, clock) for _ in range(5)) / calls
