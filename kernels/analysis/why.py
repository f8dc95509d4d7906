"""Why the winner wins, put together from the facts of one case. Nothing here knows any experiment."""

from collections.abc import Callable, Iterator

from ..model import units
from . import faults
from .point import Point
from .result import Result
from .roofline import throughput, work_of

# A copy below this share of the least work explains nothing.
_TELLING_COPY = 0.1
_MANY_CALLS = 16
_MOST_REMARKS = 3


def _copied(result: Result, point: Point) -> tuple[str, str] | None:
    """How much it copies, and where."""
    hidden, asked = (point.profile.hidden_copies, point.profile.asked_copies) if point.profile else ([], [])
    copied = sum(copy.bytes for copy in hidden + asked)
    if not copied or copied < _TELLING_COPY * work_of(result, point)[0]:
        return None
    largest = max(hidden + asked, key=lambda copy: copy.bytes)
    if largest in asked:
        return units.memory(copied), f"in {largest.inside}, as asked"
    return units.memory(copied), "of broadcast operands" if largest.broadcast else f"inside {largest.inside}"


def _copies(result: Result, ranked: list[Point]) -> Iterator[str]:
    """Lines that copy as much are named together, so that none is blamed for what its rival does too."""
    groups: dict[str, dict[str, list[str]]] = {}
    for point in ranked:
        if copied := _copied(result, point):
            groups.setdefault(copied[0], {}).setdefault(copied[1], []).append(result.name(point.line))
    for amount, places in groups.items():
        names = [name for group in places.values() for name in group]
        where = units.joined([f"{units.joined(group)} {place}" for place, group in places.items()])
        told = f"{units.joined(names)} {'first copies' if len(names) == 1 else 'each copy'} about {amount}"
        yield f"{told} {next(iter(places))}" if len(places) == 1 else f"{told} ({where})"


def _page_faults(result: Result, ranked: list[Point]) -> str:
    point = max(ranked, key=lambda each: faults.share_of_time(result, each))
    if (share := faults.share_of_time(result, point)) < faults.TELLING:
        return ""
    count = units.three_digits(faults.per_call(point) or 0)
    told = (
        f"{result.name(point.line)} takes {count} page faults a call for fresh memory, {share:.0%} of its time or more"
    )
    return f"{told}, so they decide it rather than the arithmetic." if share >= faults.DECIDING else f"{told}."


def _against_the_limit(result: Result, point: Point) -> str:
    limit, name = throughput(result, point), result.name(point.line)
    if limit.share is None:
        return f"For {name}, {limit.remark}." if limit.beats_limit else ""
    remark, share = f" ({limit.remark})" if limit.remark else "", units.share(limit.share)
    if limit.is_bound:
        return f"The lowest time, that of {name}, is {limit.bound}-bound and reaches {share} of that limit{remark}."
    return (
        f"No limit of the device explains the lowest time: {name} reaches {share} of the nearest, "
        f"which is {limit.bound}{remark}."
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
    yield from _copies(result, ranked)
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
    if not ranked:
        return ""
    remarks = "; ".join(list(_remarks(result, ranked))[:_MOST_REMARKS])
    sentences = [remarks and f"{remarks}.", _page_faults(result, ranked), _against_the_limit(result, ranked[0])]
    return " ".join(filter(None, sentences))
