"""The answer of a run that races environments: where each line is slower or faster than itself in the baseline's."""

from ..model import units
from . import places
from .point import Point
from .result import Result


def _clause(result: Result, points: list[Point], judged: list[Point], in_words: bool) -> str:
    """Such as: slower from n = 4 Ki up, by up to 1.2×."""
    factors = [max(point.ratio.value, 1 / point.ratio.value) for point in points if point.ratio]
    by = f"by {'up to ' if len(set(map(units.factor, factors))) > 1 else ''}{units.factor(max(factors))}"
    place = f"at {len(points)} of {len(judged)} points"
    if in_words and len(lines := {point.line for point in points}) == 1:
        which = f"for {points[0].line.variant} " if {point.line for point in judged} != lines else ""
        place = which + places.stretch(result, [point.case for point in points])
    return f"{points[0].verdict} {place}".strip() + f", {by}"


def answers(result: Result) -> list[str]:
    """The fullest first. Empty unless the run's ratios are between environments."""
    judged = [point for point in result.timed if point.ratio and point.verdict != "baseline"]
    judged = [point for point in judged if result.request.twin(point.line) and not point.is_approximate]
    if not (result.base_environment and judged):
        return []
    old = result.environments[result.base_environment]
    new = " or ".join(dict.fromkeys(result.environments[point.line.backend.python] for point in judged))
    groups = [group for kind in ("slower", "faster") if (group := [each for each in judged if each.verdict == kind])]
    open_count = sum(point.verdict == "unresolved" for point in judged)
    doubt = (
        f" {open_count} of {len(judged)} points {'is' if open_count == 1 else 'are'} unresolved." if open_count else ""
    )
    if not groups:
        same = "No difference shows" if open_count else f"There is no difference beyond {result.request.margin:.0%}"
        return [f"{same} between {old} and {new}.{doubt}", f"{same}.{doubt}"]
    told = [", and ".join(_clause(result, group, judged, in_words) for group in groups) for in_words in (True, False)]
    counts = " and ".join(f"{len(group)} {group[0].verdict}" for group in groups)
    full = [f"Against {old}, {new} is {each}.{ending}" for ending in (doubt, "") for each in told]
    return [*full, f"Of {len(judged)} points: {counts}."]
