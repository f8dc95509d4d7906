"""The answer of a run that races environments: where each line is slower or faster than itself in the baseline's."""

from ..common import units
from . import places
from .point import Point
from .result import Result
from .standing import TOO_CLOSE


def _share(result: Result, judged: list[Point], some: int, count: int) -> str:
    """With one variant, each timing is a size."""
    is_one = len({point.line for point in judged}) == 1 and count <= len(result.cases)
    return f"at {some} of {units.counted(count, result.case_noun)}" if is_one else f"in {some} of {count} timings"


def _clause(result: Result, points: list[Point], judged: list[Point], count: int, in_words: bool) -> str:
    """Such as: at n = 4,096 and above, by up to 1.2×."""
    factors = [max(point.ratio.value, 1 / point.ratio.value) for point in points if point.ratio]
    by = f"by {'up to ' if len(set(map(units.factor, factors))) > 1 else ''}{units.factor(max(factors))}"
    place = _share(result, judged, len(points), count)
    if in_words and len(lines := {point.line for point in points}) == 1:
        which = f"for {units.quoted(points[0].line.variant)} " if {point.line for point in judged} != lines else ""
        place = which + places.stretch(result, [point.case for point in points])
    return f" {place}".rstrip() + f", {by}"


def _not_compared(result: Result, judged: list[Point]) -> int:
    """The points that have no ratio to their twin, though one of the two applies to the case."""
    raced = (point for point in result.points if result.request.twin(point.line) and point.outcome != "unsupported")
    expected = {(point.line.in_environment(0), point.case) for point in raced}
    return len(expected) * (len(result.request.pythons) - 1) - len(judged)


def answers(result: Result) -> list[str]:
    """The fullest first. Empty unless the run's ratios are between environments."""
    judged = [point for point in result.timed if point.ratio and point.verdict != "baseline"]
    judged = [point for point in judged if result.request.twin(point.line) and not point.is_approximate]
    if not (result.base_environment and judged):
        return []
    old = result.environments[result.base_environment]
    new = " or ".join(dict.fromkeys(result.environments[point.line.backend.python] for point in judged))
    groups = [group for kind in ("slower", "faster") if (group := [each for each in judged if each.verdict == kind])]
    open_count, missing = sum(point.verdict == "unresolved" for point in judged), _not_compared(result, judged)
    count = len(judged) + missing
    doubt = f" It is {TOO_CLOSE} {_share(result, judged, open_count, count)}." if open_count else ""
    if missing:
        doubt = f" Could not tell {_share(result, judged, missing + open_count, count)}."
    if not groups:
        is_whole = not doubt and result.run.state.status == "done"
        same = f"There is no difference beyond {result.request.margin:.0%}" if is_whole else "No difference shows"
        return [f"{same} between {old} and {new}.{doubt}", f"{same}.{doubt}"]
    told = []
    for in_words in (True, False):
        first, *rest = (_clause(result, group, judged, count, in_words) for group in groups)
        also = "".join(f", and faster{each}" for each in rest)
        told.append(f"{new} is {groups[0][0].verdict} than {old}{first}{also}.")
    counts = " and ".join(f"{group[0].verdict} {_share(result, judged, len(group), count)}" for group in groups)
    full = [each + doubt for each in told] + ([] if missing else told)
    return [*full, f"Against {old}, {new} is {counts}.", f"{new} is {counts}."]
