"""Signs that a run's figures deserve less trust, each with its remedy. Those that could change the answer warn."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from ..common import units
from ..schema.records import Sample
from . import faults, stats
from .doubts import Caution as Caution
from .doubts import about_the_check, named
from .point import Point
from .result import Result
from .standing import Standing, standings
from .stats import per_call

# Half a core is more than the dashboard and a browser take while they wait.
BUSY_CORES = 0.5
# Both are well above the default margin, and above what a quiet machine shows.
_DRIFT = 1.15
_CLUSTER_GAP = 1.3
# Below this multiple, the loop and the wait are a fifth or more of the figure.
_NEAR_EMPTY = 5
_FAR_SLOWER = 1.5


# Each follows "But" in a headline.
_GISTS = {
    "other_inputs": "a variant fails on other inputs",
    "work_in_setup": "a variant works in its untimed setup",
    "unchecked_part": "part of a result is unchecked",
    "nothing_compiled": "a variant compiles nothing",
    "reused_answer": "a variant reuses an answer",
    "reused_buffer": "a variant reuses a buffer",
    "constant_output": "the output is constant, so nothing was checked",
    "no_reference": "configurations disagree",
    "more_cores": "a variant uses more cores",
    "weak_check": "these inputs make a weak check",
    "recast": "an input's dtype was changed",
    "answer_changes": "only first calls were checked",
    "busy": "the CPU was busy, so this may change",
    "gpu_shared": "the GPU was shared, so this may change",
    "throttled": "the GPU throttled, so this may change",
    "drift": "times drifted, so this may change",
    "two_clusters": "times were uneven, so this may change",
    "near_empty": "this is mostly call overhead",
    "page_faults": "page faults decide the lead",
    "reused_memory": "the lead needs reused memory",
    "damaged": "some data is missing",
}
PASSING = {"busy", "gpu_shared", "throttled", "drift", "two_clusters"}
"""The kinds that show an unsteady machine, which another run may not meet."""
_OF_A_MODEL = {"busy", "gpu_shared", "throttled", "recast", "answer_changes", "nothing_compiled", "constant_output"}
_THREADS = "CPU threads (More options, or --threads)"

Parts = tuple[Sequence[Sample], ...]


def gist(caution: Caution) -> str:
    return _GISTS[caution.kind]


def drifted_thirds(samples: Sequence[Sample]) -> Parts:
    """The first and last thirds, if they differ and hardly overlap."""
    if (third := len(samples) // 3) < 4:
        return ()
    parts = samples[:third], samples[-third:]
    low, high = sorted((sorted(map(per_call, part)) for part in parts), key=median)
    return parts if median(high) / median(low) > _DRIFT and high[third // 4] > low[-1 - third // 4] else ()


def two_clusters(samples: Sequence[Sample]) -> Parts:
    """Two tight groups, each a fifth or more of the samples, with next to nothing between them."""
    if len(samples) < 20:
        return ()
    ordered = sorted(samples, key=per_call)
    logs = [math.log(per_call(sample)) for sample in ordered]
    cut = max(range(len(logs) // 5, len(logs) - len(logs) // 5), key=lambda index: logs[index] - logs[index - 1])
    low, high = median(logs[:cut]), median(logs[cut:])
    between = sum(low + (high - low) / 3 < value < high - (high - low) / 3 for value in logs)
    is_split = high - low > math.log(_CLUSTER_GAP) and between <= len(logs) // 25
    return (ordered[:cut], ordered[cut:]) if is_split else ()


def _differs_in_part(result: Result, lead: Standing, point: Point, parts: Parts) -> bool:
    """Whether one part of this point's samples would, by itself, undo a win or a tie."""
    if lead.kind in ("alone", "unresolved"):  # Alone, its time is the answer. Unresolved, there is none to undo.
        return lead.kind == "alone"
    (first, *rest), limit = result.contenders(lead.case), 1 + result.request.margin
    for other in rest if point is first else [first]:
        for part in parts:
            if ratio := stats.paired_median(part, other.measured.samples):
                behind = 1 / ratio if point is first else ratio
                are_tied = point.line in lead.front and other.line in lead.front
                if 1 / behind > limit or (are_tied and behind > limit):
                    return True
    return False


def _leads_without_faults(result: Result, lead: Standing, point: Point) -> bool:
    if point.line not in lead.beaten:
        return False
    mine, leaders = (1 - faults.share_of_time(result, each) for each in (point, result.contenders(lead.case)[0]))
    return lead.beaten[point.line] * mine / leaders < 1


def _slowdown(point: Point) -> float:
    return point.measured.on_fresh_memory or 1


def _loses_on_fresh_memory(result: Result, lead: Standing, point: Point) -> bool:
    if point.line != lead.leader:
        return False
    slowed = {each.line: _slowdown(each) for each in result.contenders(lead.case)}
    return any(behind * slowed[line] < slowed[point.line] for line, behind in lead.beaten.items())


def _near_empty(result: Result, point: Point) -> bool:
    facts = result.backends.get(point.line.backend)
    return bool(facts and facts.empty_call_s and point.timing.value < _NEAR_EMPTY * facts.empty_call_s)


def _about_the_machine(result: Result, leads: dict[int, Standing]) -> list[Caution]:
    found = []
    seconds = sum(each.seconds for each in result.conditions)
    # The system counts CPU time in ticks, which say little about less than half a second.
    if seconds > 0.5 and (cores := sum(each.other_cpu_seconds for each in result.conditions) / seconds) > BUSY_CORES:
        message = f"Other programs were using the CPU ({cores:.1f} cores), so close results may change."
        # Pairing evens out a load among lines of one thread. Several threads lose more, by waiting on each other.
        is_threaded = result.request.threads != 1 or any(point.measured.ran_with for point in result.timed)
        is_open = any(lead.kind in ("alone", "unresolved") for lead in leads.values())
        remedy = f"Close them, or use fewer {_THREADS}."
        found.append(Caution("busy", message, remedy, is_threaded or is_open))
    if others := max((each.other_gpu_processes for each in result.conditions), default=0):
        message = f"{units.counted(others, 'other program')} used the GPU, so close results may change."
        found.append(Caution("gpu_shared", message, "Stop whatever shares it, or pick another card."))
    if causes := sorted({cause for each in result.conditions for cause in each.throttled_by}):
        remedy = "Let it cool, plug the laptop in, or lock its clocks with nvidia-smi."
        message = f"The GPU was throttled by {units.joined(causes)}, so close results may change."
        found.append(Caution("throttled", message, remedy))
    return found


def _about_the_samples(result: Result, leads: dict[int, Standing]) -> list[Caution]:
    found = []

    def add(
        kind: str, told: str, remedy: str, has: Callable[[Point], object], matters: Callable[[Point], bool]
    ) -> None:
        points = list(filter(has, result.timed))
        decisive = [point for point in points if not point.is_approximate and matters(point)]
        if points:
            found.append(Caution(kind, told.format(named(result, decisive or points)), remedy, bool(decisive)))

    def add_split(kind: str, told: str, remedy: str, split: Callable[[Sequence[Sample]], Parts]) -> None:
        def parts(point: Point) -> Parts:
            return split(point.measured.samples)

        add(kind, told, remedy, parts, lambda point: _differs_in_part(result, leads[point.case], point, parts(point)))

    drifted = "Times drifted during the run for {}, so close results may change."
    add_split("drift", drifted, "Let the machine settle, and run again.", drifted_thirds)
    add_split(
        "two_clusters",
        "Calls ran at two distinct speeds for {}, so close results may change.",
        f"It often helps to use fewer {_THREADS}.",
        two_clusters,
    )
    add(
        "near_empty",
        "The time is mostly call overhead for {}, so it says little about the work.",
        "Use a larger size.",
        lambda point: _near_empty(result, point),
        lambda point: leads[point.case].kind != "win" and point.line in leads[point.case].front,
    )
    add(
        "page_faults",
        "Getting fresh memory from the system (page faults) takes a quarter or more of the time of {}.",
        "A program that reuses its memory would not pay for them. Race a variant with a preallocated output too.",
        lambda point: faults.share_of_time(result, point) >= faults.TELLING,
        lambda point: _leads_without_faults(result, leads[point.case], point),
    )
    return found


def _about_reused_memory(result: Result, leads: dict[int, Standing]) -> list[Caution]:
    points = sorted((point for point in result.timed if _slowdown(point) >= _FAR_SLOWER), key=_slowdown, reverse=True)
    decisive = [
        point for point in points if point.case in leads and _loses_on_fresh_memory(result, leads[point.case], point)
    ]
    if not (slowed := decisive or points):
        return []
    factor = units.factor(_slowdown(slowed[0]))
    which = "it" if len(slowed) == 1 else "the first of these"
    message = (
        f"The temporaries of {named(result, slowed)} reused their memory. "
        f"With fresh memory at every call, as a short script may get, {which} took {factor} as long"
        + (", and would lose its lead." if decisive else ".")
    )
    where = "before Python starts" if result.request.functions else "under each variant's environment variables"
    remedy = f"To race that way, set MALLOC_MMAP_THRESHOLD_ to 131072 {where}."
    return [Caution("reused_memory", message, remedy, bool(decisive))]


def cautions(result: Result) -> list[Caution]:
    leads = {lead.case: lead for lead in standings(result)}
    found = [*about_the_check(result, leads), *_about_the_machine(result, leads), *_about_the_samples(result, leads)]
    found += _about_reused_memory(result, leads)
    if result.request.model:  # Its variants are many. A speed-up that is in doubt is not offered, but a candidate is.
        kinds = _OF_A_MODEL | {each.kind for each in found if result.candidates and each.lines}
        found = [each._replace(could_change_answer=each.kind in kinds) for each in found]
    if result.run.unreadable_lines:
        message = f"{result.run.unreadable_lines} stored record(s) could not be read, so times may be missing."
        found.append(Caution("damaged", message, "Run it again for the whole sweep."))
    return found


def warnings(result: Result) -> list[Caution]:
    return [caution for caution in cautions(result) if caution.could_change_answer]


def asides(result: Result) -> list[Caution]:
    return [caution for caution in cautions(result) if not caution.could_change_answer]
