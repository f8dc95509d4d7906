"""Why the winner wins, put together from the facts of one case. Nothing here knows any experiment."""

from collections.abc import Callable, Iterator

from ..common import units
from . import faults
from .point import Point
from .result import Result
from .roofline import LIMITS, throughput, work_of

# A copy below this share of the least work explains nothing.
_TELLING_COPY = 0.1
_MANY_CALLS = 16
_MOST_REMARKS = 4


def _copied(result: Result, point: Point) -> str:
    """How much it copies in each operator, the most first."""
    hidden, asked = (point.profile.hidden_copies, point.profile.asked_copies) if point.profile else ([], [])
    total = sum(copy.bytes for copy in hidden + asked)
    if not total or total < _TELLING_COPY * work_of(result, point)[0]:
        return ""
    told = [
        f"{units.memory(copy.bytes)} {'of broadcast operands ' if copy.broadcast else ''}"
        f"{'in' if copy in asked else 'inside'} {copy.inside}"
        for copy in sorted(hidden + asked, key=lambda copy: -copy.bytes)[:3]
        if copy.bytes >= _TELLING_COPY * total
    ]
    return units.joined(told) or f"{units.memory(total)} in many small steps"


def _page_faults(result: Result, ranked: list[Point]) -> str:
    point = max(ranked, key=lambda each: faults.share_of_time(result, each))
    if (share := faults.share_of_time(result, point)) < faults.TELLING:
        return ""
    count = units.three_digits(faults.per_call(point) or 0)
    told = (
        f"{result.name(point.line)} takes {count} page faults a call for fresh memory, {share:.0%} of its time or more"
    )
    return f"{told}, so they decide it rather than the arithmetic." if share >= faults.DECIDING else f"{told}."


def _against_the_limit(result: Result, point: Point, who: str = "") -> str:
    limit, name = throughput(result, point), result.name(point.line)
    if limit.share is None:
        return f"For {name}, {limit.remark}." if limit.beats_limit else ""
    who = who or f"{'The' if limit.is_bound else 'Even the'} fastest, {name},"
    if limit.bound == "launch":
        longer = f"takes {units.factor(1 / limit.share)} as long as the smallest possible call"
        return f"{who} {'is mostly call overhead' if limit.is_bound else longer}."
    share, device = units.share(limit.share), "this CPU" if point.line.backend.device == "cpu" else "this GPU"
    speed = f"{device}'s {LIMITS[str(limit.bound)]}" + (f" ({limit.remark})" if limit.remark else "")
    return (
        f"{who} uses {share} of {speed}, so that is what limits it."
        if limit.is_bound
        else f"{who} uses only {share} of {speed}."
    )


def _remarks(result: Result, ranked: list[Point]) -> Iterator[str]:
    def grouped(fact: Callable[[Point], object], one: str, many: str) -> Iterator[str]:
        groups: dict[object, list[str]] = {}
        for point in ranked:
            if value := fact(point):
                groups.setdefault(value, []).append(result.name(point.line))
        for value, names in groups.items():
            yield f"{units.joined(names)} {(many if len(names) > 1 else one).format(value)}"

    def peak(point: Point) -> int:
        return point.measured.peak_bytes or 0

    yield from grouped(lambda p: p.is_view, "returns a view and moves no data", "return views and move no data")
    # Lines that copy alike are named together, so that none is blamed for what its rival does too.
    yield from grouped(lambda p: _copied(result, p), "copies {}", "each copy {}")
    yield from grouped(
        lambda p: p.measured.facts.contiguous is False and not p.is_view,
        "leaves a result that is not contiguous, which a later step may have to copy",
        "leave results that are not contiguous, which a later step may have to copy",
    )
    yield from grouped(
        lambda p: p.profile and units.joined(p.profile.host_waits),
        "makes the host wait for the GPU in {}",
        "make the host wait for the GPU in {}",
    )
    yield from grouped(
        lambda p: p.profile and (p.profile.calls or 0) >= _MANY_CALLS and p.profile.calls,
        "makes {:,} operator calls",
        "make {:,} operator calls each",
    )
    if any(peak(point) for point in ranked):
        yield from grouped(
            lambda p: p.measured.facts.preallocated, "writes to a preallocated output", "write to preallocated outputs"
        )
    hungriest = max(ranked, key=peak)
    if peak(hungriest) > 1.5 * max(peak(ranked[0]), 1024):
        yield f"{result.name(hungriest.line)} allocates {units.memory(peak(hungriest))} in every call"


def why(result: Result, case: int) -> str:
    ranked = result.contenders(case)
    if result.request.model:  # A speed-up may do less arithmetic, so only the model's own is held against the limit.
        ranked = [point for point in ranked if point.line == result.reference]
    if not ranked:
        return ""
    if result.request.model:
        return _against_the_limit(result, ranked[0], "The model as written")
    remarks = ". ".join(list(_remarks(result, ranked))[:_MOST_REMARKS])
    sentences = [remarks and f"{remarks}.", _page_faults(result, ranked), _against_the_limit(result, ranked[0])]
    return " ".join(filter(None, sentences))
