"""Inside a worker: the parts of selfcheck that need the device itself. Each figure is a ratio of times."""

from statistics import median
from time import perf_counter

from ..backend import Backend
from ..experiment import Call
from ..framework import Adapter
from .clocks import time_calls
from .workload import Built, looped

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


def _against_peers(adapter: Adapter, work: Call, ours: float) -> dict[str, float]:
    from torch.utils.benchmark import Timer

    timer = Timer("work()", globals={"work": work}, num_threads=adapter.setup.threads)
    ratios = {"torch Timer": ours / timer.blocked_autorange(min_run_time=0.3).median}
    try:
        from triton.testing import do_bench
    except ImportError:  # Triton has no official build for Windows.
        return ratios
    device = median(time_calls(adapter, Built(work, looped(work)), 4, "device") / 4 for _ in range(_ROUNDS))
    return ratios | {"triton do_bench": device / (do_bench(work, return_mode="median") / 1000)}


def check_device(adapter: Adapter, backend: Backend) -> dict[str, float]:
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
    ratios = {"doubled": median(doubled), "waited": median(waited)}
    if backend.family == "torch" and backend.device == "cuda":
        ratios |= _against_peers(adapter, work, median(time_calls(adapter, single, 8) / 8 for _ in range(_ROUNDS)))
    return ratios
