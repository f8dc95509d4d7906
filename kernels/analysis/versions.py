"""The answer of a run that races environments: where each line is slower or faster than itself in the baseline's."""

from ..model import units
from . import places
from .point import Point
from .result import Result


def _clause(result: Result, points: list[Point], judged: list[Point], count: int, in_words: bool) -> str:
    """Such as: slower from n = 4 Ki up, by up to 1.2×."""
    factors = [max(point.ratio.value, 1 / point.ratio.value) for point in points if point.ratio]
    by = f"by {'up to ' if len(set(map(units.factor, factors))) > 1 else ''}{units.factor(max(factors))}"
    place = f"at {len(points)} of {count} points"
    if in_words and len(lines := {point.line for point in points}) == 1:
        which = f"for {points[0].line.variant} " if {point.line for point in judged} != lines else ""
        place = which + places.stretch(result, [point.case for point in points])
    return f"{points[0].verdict} {place}".strip() + f", {by}"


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
    doubt = f" {open_count} of {count} points {'is' if open_count == 1 else 'are'} unresolved." if open_count else ""
    if missing:
        doubt = f" Could not tell at {missing + open_count} of {count} points."
    if not groups:
        is_whole = not doubt and result.run.state.status == "done"
        same = f"There is no difference beyond {result.request.margin:.0%}" if is_whole else "No difference shows"
        return [f"{same} between {old} and {new}.{doubt}", f"{same}.{doubt}"]
    told = [
        ", and ".join(_clause(result, group, judged, count, in_words) for group in groups) for in_words in (True, False)
    ]
    counts = " and ".join(f"{group[0].verdict} at {len(group)}" for group in groups)
    full = [f"Against {old}, {new} is {each}.{doubt}" for each in told]
    if not missing:
        full += [f"Against {old}, {new} is {each}." for each in told]
    return [*full, *(f"{new} is {counts} of {count} points{against}." for against in (f", against {old}", ""))]
