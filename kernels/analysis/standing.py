"""Who leads at one case. The headline, the finding, the strip and the map all read it."""

from dataclasses import dataclass, replace
from typing import Literal

from ..schema.request import Line
from . import stats
from .point import Point
from .result import Result
from .stopping import Question, open_pairs

Kind = Literal["win", "tie", "unresolved", "alone"]
TOO_CLOSE = "too close to call"
"""What people read for unresolved."""
_CLOSE = 1.25


@dataclass(frozen=True)
class Standing:
    case: int
    kind: Kind
    leader: Line
    """The first in the ranking that is confirmed."""
    front: tuple[Line, ...]
    """The leader, and every line that it is not known to beat."""
    beaten: dict[Line, float]
    """Each line that is behind the front, with its time over the leader's."""


def lead_over(result: Result, point: Point, other: Point) -> float | None:
    """The other's time over this one's, if it is known to be slower."""
    margin, direct = result.request.margin, result.ratio(other, point)
    if direct and stats.verdict(direct, margin) == "slower":
        return direct.value
    # Two lines may share few blocks, and still be far apart in the table.
    if point.ratio and other.ratio and other.ratio.low / point.ratio.high > 1 + margin:
        return other.ratio.value / point.ratio.value if stats.verdict(direct, margin) == "unresolved" else None
    return None


def standing(result: Result, case: int) -> Standing | None:
    """A line wins only if it is faster than every other but the approximations. An entrant needs a final too."""
    ranked = result.contenders(case)
    first = next((point for point in ranked if point.is_confirmed), None)
    if not first:
        return None
    rest = [point for point in ranked if point is not first]
    beaten = {point.line: lead for point in rest if (lead := lead_over(result, first, point))}
    level = [point for point in rest if point.line not in beaten]
    kind: Kind = "win" if rest else "alone"
    if level:
        ties = (stats.verdict(result.ratio(point, first), result.request.margin) == "tie" for point in level)
        kind = "tie" if all(ties) else "unresolved"
    front = sorted((point.line for point in [first, *level]), key=result.lines.index)
    return Standing(case, kind, first.line, tuple(front), beaten)


def standings(result: Result) -> list[Standing]:
    return [each for case in result.measured_cases if (each := standing(result, case))]


def approximations_ahead(result: Result) -> dict[Point, float]:
    """Each that is faster than the leader at its case, and by how much."""
    pairs = ((point, result.contenders(point.case)) for point in result.timed if point.is_approximate)
    return {point: lead for point, exact in pairs if exact and (lead := lead_over(result, point, exact[0]))}


def lead_of_the_front(result: Result, lead: Standing) -> float | None:
    """The least by which every line in the front beats every other line, if they all do."""
    points = {point.line: point for point in result.ranked(lead.case)}
    leads = [lead_over(result, points[line], points[other]) for line in lead.front for other in lead.beaten]
    return min(filter(None, leads)) if leads and all(leads) else None


def is_close(result: Result, lead: Standing) -> bool:
    """Whether the lines in front read about the same. If not, only noise keeps them from a verdict."""
    first, *rest = (point for point in result.ranked(lead.case) if point.line in lead.front)
    return all((ratio := result.ratio(point, first)) and ratio.value <= _CLOSE for point in rest)


def open_at(result: Result, case: int, question: Question) -> list[Line]:
    samples = {point.line: point.measured.samples for point in result.at(case) if point.latency}
    contenders = [] if result.base_environment else [point.line for point in result.contenders(case)]
    pairs = open_pairs(samples, {line: result.base_of(line) for line in samples}, contenders, question)
    return [line for line in samples if any(line in pair for pair in pairs)]


def open_lines(result: Result) -> dict[int, list[Line]]:
    """Where more samples would tell most: at the unresolved verdicts, or if there are none, at the wide intervals."""
    verdicts = Question.verdict_only(result.request.margin)
    for question in (verdicts, replace(verdicts, precision=result.request.margin)):
        if due := {case: lines for case in result.measured_cases if (lines := open_at(result, case, question))}:
            return due
    return {}
