"""Why the winner wins, put together from the facts of one case. Nothing here knows any experiment."""

from collections.abc import Callable, Iterator

from ..model import units
from .result import Point, Result
from .roofline import throughput, work_of

# A copy below this share of the least work explains nothing.
_TELLING_COPY = 0.1
_MANY_CALLS = 16
_MOST_REMARKS = 3


def _hidden_copy(result: Result, point: Point) -> str | None:
    copies = point.profile.hidden_copies if point.profile else []
    copied = sum(copy.bytes for copy in copies)
    if not copies or copied < _TELLING_COPY * work_of(result, point)[0]:
        return None
    largest = max(copies, key=lambda copy: copy.bytes)
    if largest.broadcast:
        return f"about {units.memory(copied)} of broadcast operands"
    return f"about {units.memory(copied)} inside {largest.inside}"


def _remarks(result: Result, ranked: list[Point]) -> Iterator[str]:
    def grouped(fact: Callable[[Point], object], one: str, many: str) -> Iterator[str]:
        groups: dict[object, list[str]] = {}
        for point in ranked:
            if value := fact(point):
                groups.setdefault(value, []).append(result.name(point.line))
        for value, names in groups.items():
            yield f"{units.joined(names)} {(many if len(names) > 1 else one).format(value)}"

    def peak(point: Point) -> int:
        return point.peak_bytes or 0

    yield from grouped(lambda p: p.is_view, "returns a view and moves no data", "return views and move no data")
    yield from grouped(lambda p: _hidden_copy(result, p), "first copies {}", "first copy {}")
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
    ranked = result.ranked(case)
    if not ranked:
        return ""
    sentences = []
    if remarks := list(_remarks(result, ranked))[:_MOST_REMARKS]:
        sentences.append("; ".join(remarks) + ".")
    limit = throughput(result, ranked[0])
    if limit.share is not None:
        remark = f" ({limit.remark})" if limit.remark else ""
        sentences.append(
            f"The lowest time, that of {result.name(ranked[0].line)}, is {limit.bound}-bound "
            f"and reaches {units.share(limit.share)} of that limit{remark}."
        )
    return " ".join(sentences)
