"""Inside a worker: the parts of selfcheck that need the device itself. Each figure is a ratio of times."""

from statistics import median
from time import perf_counter

from ..experiment import Call
from ..framework import Adapter
from ..model.messages import Clock
from .clocks import Built, looped, time_calls

_ROUNDS = 15


def _busy_work(adapter: Adapter) -> tuple[Call, Call]:
    """A call of some milliseconds, and one that reads a value which cannot exist before it ends."""
    size = 2**25 if adapter.device == "cuda" else 2**22
    source, target = (adapter.full((size,), 1, "float32") for _ in range(2))
    copy = adapter.stream_copier(source, target)

    def work() -> None:
        for _ in range(4):
            copy()

    return work, lambda: float(target[size - 1])


def check_device(adapter: Adapter) -> dict[str, float]:
    work, read = _busy_work(adapter)
    single = Built(work, looped(work))

    def twice() -> None:
        work()
        work()

    def until_read(call: Call) -> float:
        read()
        start = perf_counter()
        call()
        read()
        return perf_counter() - start

    until_read(work)
    doubled, waited, times = [], [], []
    for _ in range(_ROUNDS):
        # Reading a value waits by itself, so it shows the true time whether or not `wait` works.
        true_time = until_read(work) - until_read(lambda: None)
        times.append(time_calls(adapter, single, 1))
        read()
        waited.append(times[-1] / true_time)
        doubled.append(time_calls(adapter, Built(twice, looped(twice)), 1) / times[-1])

    def seconds(clock: Clock) -> float:
        calls = 4 if clock == "device" else 8
        return median(time_calls(adapter, single, calls, clock) / calls for _ in range(_ROUNDS))

    return {"doubled": median(doubled), "waited": median(waited), **adapter.against_peers(work, seconds)}
