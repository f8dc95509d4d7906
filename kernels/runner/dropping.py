"""Which lines are too slow to be worth racing at the larger cases."""

from collections import defaultdict

from ..analysis import stats
from ..model import units
from ..model.records import Header, Measured
from ..model.request import Line

# A line drops out when its next call would take this many budgets, and it is well behind the leader.
_SLOW_BUDGETS = 5
_SLOW_BEHIND = 3


class Dropouts:
    def __init__(self, header: Header) -> None:
        self._work, self._budget, self._grid = header.work, header.request.budget, header.request.grid()
        self._dropped: dict[int, dict[Line, str]] = defaultdict(dict)

    def reason(self, line: Line, case: int) -> str | None:
        return self._dropped[case].get(line)

    def judge(self, case: int, points: list[Measured], needed: list[Line | None]) -> None:
        """Decide for the next larger case. The lines that others are compared with are `needed`, and never drop out."""
        if (larger := self._grid.next_larger(case)) is None:
            return
        medians = {point.line: median.value for point in points if (median := stats.latency(point.samples))}
        growth = 1.0
        if self._work:
            growth = max(1, self._work[larger].bytes_moved / max(self._work[case].bytes_moved, 1))
        where, dropped = self._grid.name(case), dict(self._dropped[case])
        for point in points:
            seconds = medians.get(point.line, 0)
            if point.outcome == "timeout":
                dropped[point.line] = f"Dropped out as too slow: it timed out at {where}."
            elif seconds * growth > _SLOW_BUDGETS * self._budget and seconds > _SLOW_BEHIND * min(medians.values()):
                remedy = "Raise the budget, or race this size alone."
                dropped[point.line] = f"Dropped out as too slow: {units.duration(seconds)} a call at {where}. {remedy}"
        self._dropped[larger] = {line: reason for line, reason in dropped.items() if line not in needed}
