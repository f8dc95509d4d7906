"""Signs that a run's figures deserve less trust, each with its remedy."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from ..model import units
from ..model.records import Sample
from .result import Point, Result
from .stats import per_call

# Half a core is more than the dashboard and a browser take while they wait.
_BUSY_CORES = 0.5
# Both are well above the default margin, and above what a quiet machine shows.
_DRIFT = 1.15
_CLUSTER_GAP = 1.3
# Below this multiple, the loop and the wait are a fifth or more of the figure.
_NEAR_EMPTY = 5


class Caution(NamedTuple):
    kind: str
    message: str
    remedy: str


def drifts(samples: Sequence[Sample]) -> bool:
    """The first and last thirds differ, and hardly overlap."""
    third = len(samples) // 3
    if third < 4:
        return False
    low, high = sorted((sorted(map(per_call, part)) for part in (samples[:third], samples[-third:])), key=median)
    return median(high) / median(low) > _DRIFT and high[third // 4] > low[-1 - third // 4]


def has_two_clusters(samples: Sequence[Sample]) -> bool:
    """Two tight groups, each a fifth or more of the samples, with next to nothing between them."""
    logs = sorted(math.log(per_call(sample)) for sample in samples)
    if len(logs) < 20:
        return False
    cut = max(range(len(logs) // 5, len(logs) - len(logs) // 5), key=lambda index: logs[index] - logs[index - 1])
    low, high = median(logs[:cut]), median(logs[cut:])
    between = sum(low + (high - low) / 3 < value < high - (high - low) / 3 for value in logs)
    return high - low > math.log(_CLUSTER_GAP) and between <= len(logs) // 25


def _affected(result: Result, test: Callable[[Point], bool]) -> str:
    points = [point for point in result.ok if test(point)]
    if not points:
        return ""
    first = f"{result.name(points[0].line)} at {result.grid.name(points[0].case)}"
    return f"{first} and {units.counted(len(points) - 1, 'more point')}" if len(points) > 1 else first


def _near_empty(result: Result, point: Point) -> bool:
    facts = result.backends.get(point.line.backend)
    return bool(facts and facts.empty_call_s and point.timing.value < _NEAR_EMPTY * facts.empty_call_s)


def _about_the_check(result: Result) -> list[Caution]:
    found = []
    if where := _affected(result, lambda point: point.measured.facts.reuses_answer):
        message = f"The answer of {where} was computed before the timed call, so its time leaves out the work."
        found.append(Caution("reused_answer", message, "Move the work from the setup or the cache into the code."))
    if weak := next((point for point in result.ok if point.measured.facts.passing_input), None):
        message = f"These inputs make a weak check: {weak.measured.facts.passing_input}, unchanged, would pass it."
        remedy = "Unless the code only copies, draw inputs that it changes more, and read the errors."
        found.append(Caution("weak_check", message, remedy))
    if recast := next((point for point in result.ok if point.measured.facts.recast_input), None):
        name, dtype = recast.measured.facts.recast_input, result.request.dtype_at(recast.params)
        message = f"{name} was made in half precision, but ran as {dtype} like every floating input."
        found.append(Caution("recast", message, "Cast it in the variant's setup, or sweep dtype."))
    if result.header.check != "shape" and any(point.measured.facts.answer_changes for point in result.ok):
        message = "The reference's answer changes from call to call, so only first calls were compared."
        found.append(Caution("answer_changes", message, "If that is not meant, clear the state that it keeps."))
    return found


def cautions(result: Result) -> list[Caution]:
    found = _about_the_check(result)
    seconds = sum(each.seconds for each in result.conditions)
    # The system counts CPU time in ticks, which say little about less than half a second.
    if seconds > 0.5 and (cores := sum(each.other_cpu_seconds for each in result.conditions) / seconds) > _BUSY_CORES:
        message = f"Other programs kept {cores:.1f} cores busy. Ratios allow for that, but times may read high."
        found.append(Caution("busy", message, "Close them, or lower the thread count, and run again."))
    if others := max((each.other_gpu_processes for each in result.conditions), default=0):
        found.append(
            Caution("gpu_shared", f"{others} other process(es) held the GPU.", "Stop them, or pick another card.")
        )
    if causes := sorted({cause for each in result.conditions for cause in each.throttled_by}):
        remedy = "Let it cool, plug the laptop in, or lock its clocks with nvidia-smi."
        found.append(Caution("throttled", f"The GPU was throttled by {units.joined(causes)}.", remedy))
    if where := _affected(result, lambda point: drifts(point.measured.samples)):
        found.append(Caution("drift", f"Times drifted for {where}.", "Let the machine settle, and take more samples."))
    if where := _affected(result, lambda point: has_two_clusters(point.measured.samples)):
        remedy = "Look at the distribution: the median shows only one of them. Fewer threads often helps."
        found.append(Caution("two_clusters", f"Times fall in two clusters for {where}.", remedy))
    if where := _affected(result, lambda point: _near_empty(result, point)):
        remedy = "Read it as call overhead, or use a larger size."
        found.append(Caution("near_empty", f"The time is near that of an empty call for {where}.", remedy))
    if result.run.unreadable_lines:
        message = f"{result.run.unreadable_lines} stored line(s) could not be read, so points may be missing."
        found.append(Caution("damaged", message, "Run it again for the whole sweep."))
    return found
