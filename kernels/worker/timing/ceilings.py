"""Inside a worker: the most that its device can do."""

from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import numpy as np

from ...experiment import Call
from ...frameworks.interface.framework import Adapter
from .clocks import Built, looped, time_calls

# float32 elements per buffer: from inside the first caches to well outside the last.
_COPY_SIZES = (2**13, 2**16, 2**19, 2**21, 2**22, 2**23, 2**25)
# An idle GPU lowers its clocks within seconds, and needs some work to raise them.
_IDLE_SECONDS, _RAISING_SECONDS = 2.0, 0.1
_raised_at = -_IDLE_SECONDS


def raise_clocks(adapter: Adapter) -> None:
    global _raised_at
    if adapter.device == "cpu" or adapter.software or perf_counter() - _raised_at < _IDLE_SECONDS:
        return
    copy = adapter.stream_copier(*(adapter.full((2**22,), 1, "float32") for _ in range(2)))
    copy()  # It may have to be compiled.
    began = perf_counter()
    while perf_counter() - began < _RAISING_SECONDS:
        looped(copy)(50)
        adapter.wait()
    _raised_at = perf_counter()


def best_seconds(adapter: Adapter, call: Call, batch_seconds: float = 0.003, repeats: int = 7) -> float:
    built = Built(call, looped(call))
    raise_clocks(adapter)
    time_calls(adapter, built, 1)
    calls = min(1000, max(1, int(batch_seconds / max(time_calls(adapter, built, 1), 1e-9))))
    return min(time_calls(adapter, built, calls) for _ in range(repeats)) / calls


def _host_copy_seconds(adapter: Adapter, size: int) -> float:
    """A framework's own copy may use one thread, and the ceiling is the processor's."""
    threads = adapter.setup.threads
    sources, targets = (np.array_split(np.ones(size, np.float32), threads) for _ in range(2))
    with ThreadPoolExecutor(threads) as pool:
        return best_seconds(adapter, lambda: list(pool.map(np.copyto, targets, sources)))


def _copy_rate(adapter: Adapter, size: int) -> tuple[int, float]:
    source, target = (adapter.full((size,), 1, "float32") for _ in range(2))
    seconds = best_seconds(adapter, adapter.stream_copier(source, target))
    del source, target
    if adapter.device == "cpu":
        seconds = min(seconds, _host_copy_seconds(adapter, size))
    return 8 * size, 8 * size / seconds


def _flop_rate(adapter: Adapter, dtype: str) -> float | None:
    rates = []
    for size in (128, 256, 512, 1024, 2048, 4096):
        try:
            call = adapter.multiplier(size, dtype)
            seconds = call and best_seconds(adapter, call, repeats=3)
        except (NotImplementedError, RuntimeError):  # No product in this dtype.
            break
        if not seconds:
            break
        rates.append(2 * size**3 / seconds)
        if seconds > 0.01:
            break
    return max(rates, default=None)


def measure_ceilings(adapter: Adapter, dtypes: list[str]) -> dict[str, Any]:
    """The fields of records.Ceilings."""
    return {
        "backend": adapter.setup.backend,
        "launch_s": best_seconds(adapter, adapter.smallest_call()),
        "copy_rates": [_copy_rate(adapter, size) for size in _COPY_SIZES],
        "flop_rates": {dtype: rate for dtype in dtypes if (rate := _flop_rate(adapter, dtype))},
    }
