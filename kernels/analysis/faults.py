"""How much of a point's time goes to page faults."""

from statistics import median

from . import stats
from .point import Point
from .result import Result

# From this share on they are worth a word, and from the next they decide the time.
TELLING, DECIDING = 0.25, 0.5


def per_call(point: Point) -> float | None:
    return stats.faults_per_call(point.measured.samples)


def share_of_time(result: Result, point: Point) -> float:
    """A lower bound: each fault at its least cost, with those of helper threads spread evenly over them."""
    backend = result.backends.get(point.line.backend)
    # On a GPU the host's faults may be hidden behind the device's work.
    if not backend or not backend.fault_s or backend.name.device != "cpu":
        return 0
    threads = max(backend.threads or 1, result.request.threads or 1)
    shares = [
        max(sample.faults[1], sample.faults[0] / threads) * backend.fault_s / sample.seconds
        for sample in point.measured.samples
        if sample.faults
    ]
    return min(0.95, median(shares)) if shares else 0
