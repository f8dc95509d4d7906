"""Inside a worker: the parts of selfcheck that need the device itself. Each figure is a ratio of times."""

from statistics import median
from time import perf_counter

from ...common import units
from ...experiment import Call
from ...frameworks.interface.framework import Adapter
from .ceilings import raise_clocks
from .clocks import Built, looped, time_calls

_ROUNDS = 15
# Long enough to hide the cost of a wait, and few enough launches for a GPU's queue.
_WORK_SECONDS, _MOST_COPIES = 0.01, 400


def _until_read(call: Call, read: Call) -> float:
    """Reading a value waits by itself, so it shows the true time whether or not `wait` works."""
    read()
    start = perf_counter()
    call()
    read()
    return perf_counter() - start


def _busy_work(adapter: Adapter) -> tuple[Call, Call]:
    """A call of some milliseconds, and one that reads a value which cannot exist before it ends."""
    size = 2**22 if adapter.device == "cpu" or adapter.software else 2**25
    source, target = (adapter.full((size,), 1, "float32") for _ in range(2))
    copy, copies = looped(adapter.stream_copier(source, target)), 4

    def work() -> None:
        copy(copies)

    def read() -> float:
        return float(target[size - 1])

    work()
    raise_clocks(adapter)
    while 2 * copies <= _MOST_COPIES and _until_read(work, read) < _WORK_SECONDS:
        copies *= 2
    return work, read


def _against_peers(adapter: Adapter, work: Call) -> dict[str, float | str]:
    """Our time over each peer's, or why that peer gave none."""
    built = Built(work, looped(work))
    found: dict[str, float | str] = {}
    for peer in adapter.peers():
        raise_clocks(adapter)
        try:
            theirs = peer.seconds(work)
        except Exception as error:  # Such as Triton without a C compiler, which says nothing against the backend.
            found[peer.name] = f"It does not run here. {type(error).__name__}: {units.clipped(str(error), 200)}"
            continue
        calls, before = (1, [adapter.flush_cache]) if peer.cold else (4, [])
        ours = median(time_calls(adapter, built, calls, peer.clock, before) / calls for _ in range(_ROUNDS))
        found[peer.name] = ours / theirs
    return found


def copy_against_peers(adapter: Adapter, size: int) -> dict[str, float | str]:
    return _against_peers(adapter, adapter.stream_copier(*(adapter.full((size,), 1, "float32") for _ in range(2))))


def check_device(adapter: Adapter) -> dict[str, float | str]:
    work, read = _busy_work(adapter)
    single = Built(work, looped(work))

    def twice() -> None:
        work()
        work()

    doubled, waited = [], []
    for _ in range(_ROUNDS):
        true_time = _until_read(work, read) - _until_read(lambda: None, read)
        seconds = time_calls(adapter, single, 1)
        read()
        waited.append(seconds / true_time)
        doubled.append(time_calls(adapter, Built(twice, looped(twice)), 1) / seconds)
    return {"doubled": median(doubled), "waited": median(waited), **_against_peers(adapter, work)}
