"""Which points of a run are slower than their baseline, surely enough to fail a CI step.

A point that seems slower is only a suspect: among many, some will by chance. It is judged on new samples alone, from
fresh workers, and by the stopping rule at a risk that allows for the number of suspects.
"""

import math
from bisect import bisect
from collections import defaultdict
from typing import Literal

from ..common import method
from ..schema.records import Retrial
from . import stats
from .point import Point
from .result import Result
from .stopping import Question, need

Status = Literal["clear", "suspect", "slower"]


def is_close_call(ratio: stats.Estimate, margin: float) -> bool:
    """Otherwise the samples are so scattered that they could hide a large regression."""
    return ratio.value <= method.CLOSE_CALL * (1 + margin) and ratio.high <= method.CLOSE_CALL_AT_WORST * (1 + margin)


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
        seems_slower = point.ratio.value > 1 + margin / 2 or not is_close_call(point.ratio, margin)
        seems_slower = seems_slower and point.verdict in ("slower", "unresolved")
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
    is_clear = ratio and ratio.value <= 1 + margin and is_close_call(ratio, margin)
    return "clear" if is_clear else "suspect", ratio or point.ratio


Judged = list[tuple[Point, stats.Estimate]]


def with_status(result: Result, wanted: Status) -> Judged:
    retrials = _retrials(result)
    found = ((point, *_status(result, point, retrials)) for point in result.timed)
    return [(point, ratio) for point, status, ratio in found if status == wanted and ratio]


def to_retry(result: Result) -> list[Point]:
    retrials = _retrials(result)
    return [point for point, _ in with_status(result, "suspect") if len(retrials.get(point, ())) < method.MOST_RETRIALS]
