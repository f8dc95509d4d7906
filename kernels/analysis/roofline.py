"""How close each point comes to what its device can do."""

from dataclasses import dataclass

import numpy as np

from ..model.messages import runs_backward
from ..model.records import Ceilings
from .result import Point, Result

# A copy this much faster than main memory's is being served from a cache.
_CACHE_ADVANTAGE = 1.2


@dataclass(frozen=True)
class Throughput:
    bytes_per_s: float | None = None
    flops_per_s: float | None = None
    bound: str | None = None
    """launch, memory or compute: whichever limit alone would take the longest."""
    share: float | None = None
    remark: str = ""


def device_ceilings(result: Result, backend: str) -> list[Ceilings]:
    """The limits belong to the device, so every backend that ran on it contributes its best."""
    devices = {name: facts.device for name, facts in result.backends.items()}
    return [each for name, each in result.ceilings.items() if devices.get(name) == devices.get(backend)]


def copy_rate(ceilings: list[Ceilings], moved: float = float("inf")) -> float:
    """The best copy of this many bytes or more, read off the measured curve. By default, main memory's."""
    rates = [rate for each in ceilings for rate in each.copy_rates]
    sizes = sorted({size for size, _ in rates})
    # A small copy is slowed by its launch, which is a limit of its own.
    best = [max(rate for size, rate in rates if size >= least) for least in sizes]
    return float(np.exp(np.interp(np.log1p(moved), np.log1p(sizes), np.log(best))))


def flop_rate(ceilings: list[Ceilings], dtype: str) -> float | None:
    return max((each.flop_rates[dtype] for each in ceilings if dtype in each.flop_rates), default=None)


def work_of(result: Result, point: Point) -> tuple[float, float]:
    """Bytes and FLOPs. For a user's code, all of its inputs and its result are taken to move once."""
    if runs_backward(point.params):  # Only the forward pass's work is known.
        return 0, 0
    if result.header.work:
        return result.header.work[point.case].bytes_moved, result.header.work[point.case].flops
    return point.measured.facts.input_bytes + point.measured.facts.output_bytes, 0


def throughput(result: Result, point: Point) -> Throughput:
    moved, flops = work_of(result, point)
    if runs_backward(point.params):
        return Throughput()
    if point.is_view or not moved:
        return Throughput(remark="a view moves no data" if point.is_view else "it moves no data")
    seconds = point.timing.value
    rates = moved / seconds, flops / seconds or None
    if point.line.backend not in result.ceilings:
        return Throughput(*rates)
    ceilings = device_ceilings(result, point.line.backend)
    cold = result.request.cache == "cold"
    bandwidth = copy_rate(ceilings) if cold else copy_rate(ceilings, moved)
    peak = flop_rate(ceilings, result.request.dtype_at(point.params))
    floors = {
        # The device clock leaves launching out.
        "launch": 0 if result.request.clock == "device" else result.ceilings[point.line.backend].launch_s,
        "memory": moved / bandwidth,
        "compute": flops / peak if peak else 0,
    }
    bound = max(floors, key=floors.__getitem__)
    share, remark = floors[bound] / seconds, ""
    if bound == "memory" and bandwidth > _CACHE_ADVANTAGE * copy_rate(ceilings):
        remark = "the limit allows for data in cache"
    if share > 1.05:
        remark = {
            "launch": "lighter than the smallest operation that was measured",
            "memory": "above a copy's rate: it only reads, only writes, or touches less than its whole input",
            "compute": "above the measured matrix product",
        }[bound]
    return Throughput(*rates, bound, share, remark)
