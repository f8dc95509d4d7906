"""How close each point comes to what its device can do."""

from dataclasses import dataclass

from ..common.messages import Clock, runs_backward
from ..schema.backend import Backend
from ..schema.records import Ceilings
from .limits import copy_rate, flop_rate
from .point import Point
from .result import Result

# A copy this much faster than main memory's is being served from a cache.
_CACHE_ADVANTAGE = 1.2
# A limit is one measurement too, so a time may pass it by this much and only have reached it.
_LEEWAY = 1.05
# Below this share, something other than the limit decides the time.
_BINDING = 0.5
LIMITS = {"launch": "call overhead", "memory": "memory bandwidth", "compute": "arithmetic speed"}
_BEATEN = {
    "launch": "the run has a call that is lighter than the smallest one measured",
    "memory": "the run beats a plain copy, as code may that only reads or touches part of its input",
    "compute": "the run beats the measured matrix product",
}


@dataclass(frozen=True)
class Throughput:
    bytes_per_s: float | None = None
    flops_per_s: float | None = None
    bound: str | None = None
    """launch, memory or compute: whichever limit alone would take the longest."""
    share: float | None = None
    """None where the run has beaten that limit, which is then no limit."""
    remark: str = ""

    @property
    def beats_limit(self) -> bool:
        return self.bound is not None and self.share is None

    @property
    def is_bound(self) -> bool:
        return (self.share or 0) >= _BINDING


def device_ceilings(result: Result, backend: Backend) -> list[Ceilings]:
    """The limits belong to the device, so every backend that ran on it contributes its best."""
    devices = {name: facts.device for name, facts in result.backends.items()}
    return [each for name, each in result.ceilings.items() if devices.get(name) == devices.get(backend)]


def work_of(result: Result, point: Point) -> tuple[float, float]:
    """Bytes and FLOPs. For a user's code, all of its inputs and its result are taken to move once."""
    if runs_backward(point.params):  # Only the forward pass's work is known.
        return 0, 0
    if result.work:
        return result.work[point.case].bytes_moved, result.work[point.case].flops
    # Variants compute the same, so the least that any was counted to do is taken as what is needed.
    counted = [each.profile.flops for each in result.at(point.case) if each.profile and each.profile.flops]
    return point.measured.facts.input_bytes + point.measured.facts.output_bytes, min(counted, default=0)


def throughput(result: Result, point: Point) -> Throughput:
    moved, flops = work_of(result, point)
    if runs_backward(point.params):
        return Throughput()
    if point.is_view or not moved:
        return Throughput(remark="a view moves no data" if point.is_view else "it moves no data")
    seconds = point.timing.value
    rates = moved / seconds, flops / seconds or None
    if point.measured.facts.crosses_bus:
        return Throughput(*rates, remark="no limit is given: it moves data between the host and the GPU")
    if point.line.backend not in result.ceilings:
        return Throughput(*rates)
    ceilings = device_ceilings(result, point.line.backend)
    cold = result.request.cache == "cold"
    bandwidth = copy_rate(ceilings) if cold else copy_rate(ceilings, moved)
    peak = flop_rate(ceilings, result.request.dtype_at(point.params))
    floors = {
        # The device clock leaves launching out.
        "launch": 0 if point.measured.clock is Clock.DEVICE else result.ceilings[point.line.backend].launch_s,
        "memory": moved / bandwidth,
        "compute": flops / peak if peak else 0,
    }
    bound = max(floors, key=floors.__getitem__)
    # The lines of a device share its limits, and those of a backend its launch.
    kin = {point.line.backend} if bound == "launch" else {each.backend for each in ceilings}
    rivals = [each for each in result.ranked(point.case) if each.line.backend in kin and not each.is_view]
    rivals = [each for each in rivals if each is point or not each.is_approximate]  # Lower precision has other limits.
    rivals = [point] if result.request.model else rivals  # A speed-up may do less arithmetic.
    if floors[bound] > _LEEWAY * min(each.timing.value for each in rivals):
        return Throughput(*rates, bound, remark=f"no {bound} limit is given: {_BEATEN[bound]}")
    in_cache = bound == "memory" and bandwidth > _CACHE_ADVANTAGE * copy_rate(ceilings)
    remark = "the limit allows for data in cache" if in_cache else ""
    return Throughput(*rates, bound, min(1, floors[bound] / seconds), remark)


def beaten_limits(result: Result, backend: Backend) -> set[str]:
    """Those of this backend's limits that the run has beaten, and that are therefore not quoted."""
    kin = {each.backend for each in device_ceilings(result, backend)}
    limits = ((point, throughput(result, point)) for point in result.timed if point.line.backend in kin)
    return {
        str(limit.bound)
        for point, limit in limits
        if limit.beats_limit and (limit.bound != "launch" or point.line.backend == backend)
    }
