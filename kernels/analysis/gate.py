"""Whether a run should fail a CI step.

A point that seems slower is only a suspect: among many, some will by chance. It is judged on new samples alone, from
fresh workers, and by the stopping rule at a risk that allows for the number of suspects.
"""

import itertools
import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from ..model import method, units
from ..records import Retrial
from ..request import Failure
from . import stats
from .compare import Compared
from .point import Point
from .result import Result
from .stopping import Question, need

Status = Literal["clear", "suspect", "slower"]


def _retrials(result: Result) -> dict[Point, list[int]]:
    """For each point that was timed again in fresh workers, the block at which each such trial began."""
    points, found = {(point.line, point.measured.case): point for point in result.timed}, defaultdict(list)
    for record in result.run.records:
        if isinstance(record, Retrial) and (point := points.get((record.line, record.case))):
            found[point].append(record.first_block)
    return dict(found)


def _status(result: Result, point: Point, retrials: dict[Point, list[int]]) -> tuple[Status, stats.Estimate | None]:
    """With the ratio that it rests on."""
    margin = result.request.margin
    if not point.ratio or not (base := result.base_point(point)):
        return "clear", None
    if not (starts := retrials.get(point)):
        # From half the margin, since the first samples are few.
        seems_slower = point.verdict in ("slower", "unresolved") and point.ratio.value > 1 + margin / 2
        return "suspect" if seems_slower else "clear", point.ratio
    # A trial counts as one visit, so no single pair of processes can settle the question.
    fresh = [
        each._replace(visit=bisect(starts, each.block)) for each in point.measured.samples if each.block >= starts[0]
    ]
    # Only a miss on the slow side can fail a run, and that is half of an interval's risk.
    question = Question(margin, precision=math.inf, risk=2 * method.RISK / len(retrials))
    blocks = stats.paired(fresh, base.measured.samples)
    ratio = stats.estimate(blocks, question.risk)
    if not need(blocks, question):
        return "slower" if stats.verdict(ratio, margin) == "slower" else "clear", ratio
    middle = stats.paired_median(fresh, base.measured.samples)
    return "clear" if middle and middle <= 1 + margin else "suspect", ratio or point.ratio


Judged = list[tuple[Point, stats.Estimate]]


def _with_status(result: Result, wanted: Status) -> Judged:
    retrials = _retrials(result)
    found = ((point, *_status(result, point, retrials)) for point in result.timed)
    return [(point, ratio) for point, status, ratio in found if status == wanted and ratio]


def to_retry(result: Result) -> list[Point]:
    retrials = _retrials(result)
    return [
        point for point, _ in _with_status(result, "suspect") if len(retrials.get(point, ())) < method.MOST_RETRIALS
    ]


def _at(result: Result, point: Point) -> str:
    return result.name(point.line) + (f" at {result.grid.name(point.case)}" if result.grid.axes else "")


def _times_as_long(ratio: stats.Estimate) -> str:
    return "{} times as long ({} to {})".format(*map(units.three_digits, ratio))


def confirmed(result: Result) -> Judged:
    return _with_status(result, "slower")


def _told(result: Result, judged: Judged) -> Iterator[str]:
    for point, ratio in judged:
        base = result.base_of(point.line) or point.line
        yield f"{_at(result, point)} takes {_times_as_long(ratio)} as {result.name(base)}."


def _is_missing(result: Result, point: Point) -> bool:
    """A variant that does not apply to a case is not missing, unless it applies in another environment."""
    if point.outcome != "unsupported":
        return point.has_failed or point.outcome == "skipped"
    facts = result.backends.get(point.line.backend)
    twins = (
        other
        for other in result.ranked(point.case)
        if result.request.twin(other.line, point.line.backend.python) == point.line
    )
    return bool(facts and not facts.available) or any(twins)


def _errors(result: Result) -> Iterator[str]:
    if ending := result.ending():
        yield f"The run {ending.replace('interrupted', 'was interrupted')}. {result.run.state.message}".strip()
    for point in result.points:
        if _is_missing(result, point):
            yield f"{_at(result, point)} has no time. {point.reason}"
        elif point.latency and result.base_of(point.line) not in result.lines:
            yield f"{_at(result, point)} has nothing to be compared with: the environments chose different devices."


def _wrong(result: Result) -> Iterator[str]:
    return (
        f"{_at(result, each)} is {each.outcome}. {each.reason}"
        for each in result.points
        if each.outcome in ("wrong", "approximate")
    )


def failures(result: Result) -> list[str]:
    found = {"slower": _told(result, confirmed(result)), "wrong": _wrong(result), "error": _errors(result)}
    return list(itertools.chain(*(found[condition] for condition in result.request.fail_if)))


def unconfirmed(result: Result) -> list[str]:
    """Those that stayed in doubt, and fail nothing."""
    return list(_told(result, _with_status(result, "suspect"))) if "slower" in result.request.fail_if else []


def _slower_than_before(compared: Compared) -> Iterator[str]:
    """Also where the code differs, which in CI is the point."""
    for match in compared.matches:
        if stats.verdict(match.allowed, 0) == "slower":
            yield f"{_at(compared.second, match.second)} takes {_times_as_long(match.allowed)} as in the first run."


def _lost(compared: Compared) -> Iterator[str]:
    matched = [match.first for match in compared.matches]
    wrong = [before for before, after in compared.stopped_working if after.outcome in ("wrong", "approximate")]
    for point in compared.first.timed:
        if point not in matched and point not in wrong:
            yield f"{_at(compared.first, point)} has no time in the second run to be compared with."
    yield from _errors(compared.second)


def failures_between(compared: Compared, conditions: Sequence[Failure]) -> list[str]:
    """Two stored runs cannot be timed again, so the allowance between runs stands in for that."""
    found = {"slower": _slower_than_before(compared), "wrong": _wrong(compared.second), "error": _lost(compared)}
    return list(itertools.chain(*(found[condition] for condition in conditions)))
