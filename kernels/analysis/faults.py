"""How much of a point's time goes to page faults."""

from statistics import median

from .result import Point, Result

# From this share on they are worth a word, and from the next they decide the time.
TELLING, DECIDING = 0.25, 0.5
_PAGE = 4096
# malloc always keeps less than this for the next call.
_LEAST_GIVEN_BACK = 2**17


def per_call(point: Point) -> float | None:
    counts = [sample.faults[0] / sample.calls for sample in point.measured.samples if sample.faults]
    return median(counts) if counts else None


def _cost_and_threads(result: Result, point: Point) -> tuple[float, int]:
    backend = result.backends.get(point.line.backend)
    # On a GPU the host's faults may be hidden behind the device's work.
    if not backend or not backend.fault_s or not backend.name.endswith(":cpu"):
        return 0, 1
    return backend.fault_s, max(backend.threads or 1, result.request.threads or 1)


def share_of_time(result: Result, point: Point) -> float:
    """A lower bound: each fault at its least cost, with those of helper threads spread evenly over them."""
    cost, threads = _cost_and_threads(result, point)
    shares = [
        max(sample.faults[1], sample.faults[0] / threads) * cost / sample.seconds
        for sample in point.measured.samples
        if sample.faults
    ]
    return min(0.95, median(shares)) if shares else 0


def on_fresh_memory(result: Result, point: Point) -> float:
    """How many times as long it would take if malloc gave its temporaries back to the system after each call.

    A young process's often does, and a worker's seldom, since it has handled larger buffers.
    """
    peak, (cost, threads) = point.measured.peak_bytes or 0, _cost_and_threads(result, point)
    if peak - point.measured.facts.output_bytes < _LEAST_GIVEN_BACK or share_of_time(result, point) >= TELLING:
        return 1
    return 1 + peak / _PAGE * cost / threads / point.timing.value
