"""Which lines are too slow to be worth racing at the larger cases."""

import math
from collections import defaultdict

from ..analysis import stats
from ..common import method, units
from ..schema.records import Header, Measured
from ..schema.request import Line

# A time is taken to grow with the bytes once it is beyond any launch cost, and has grown with them to this power.
_BEYOND_LAUNCH_SECONDS = 0.001
_LEAST_POWER_OF_BYTES = 0.7


class Dropouts:
    def __init__(self, header: Header) -> None:
        self._work, self._budget, self._grid = header.work, header.request.budget, header.request.grid()
        self._dropped: dict[int, dict[Line, str]] = defaultdict(dict)
        self._earlier: dict[int, tuple[int, dict[Line, float]]] = {}
        """For a case: the next smaller one, and the medians there."""

    def reason(self, line: Line, case: int) -> str | None:
        return self._dropped[case].get(line)

    def _growth(self, line: Line, case: int, larger: int, seconds: float) -> float:
        """A line that is still paying for its launch may hardly slow down at all, and go on to win."""
        smaller, medians = self._earlier.get(case, (case, {}))
        if not self._work or line not in medians or seconds < _BEYOND_LAUNCH_SECONDS:
            return 1
        before, now, after = (max(self._work[each].bytes_moved, 1) for each in (smaller, case, larger))
        return max(1, after / now) if seconds / medians[line] > (now / before) ** _LEAST_POWER_OF_BYTES > 1 else 1

    def judge(self, case: int, points: list[Measured], needed: list[Line | None]) -> None:
        """Decide for the next larger case. The lines that others are compared with are `needed`, and never drop out."""
        if (larger := self._grid.next_larger(case)) is None:
            return
        medians = {point.line: median.value for point in points if (median := stats.latency(point.samples))}
        self._earlier[larger] = case, medians
        best = min((medians[p.line] for p in points if p.outcome == "ok" and p.line in medians), default=math.inf)
        where, dropped = self._grid.name(case), dict(self._dropped[case])
        for point in points:
            seconds = medians.get(point.line, 0)
            if point.outcome == "timeout":
                dropped[point.line] = f"Dropped out as too slow: it timed out at {where}."
            elif (
                seconds * self._growth(point.line, case, larger, seconds) > method.DROP_AT_BUDGETS_A_CALL * self._budget
                and seconds > method.DROP_AT_TIMES_THE_LEADER * best
            ):
                remedy = "Raise the sampling time (More options, or --budget), or race this size alone."
                dropped[point.line] = f"Dropped out as too slow: {units.duration(seconds)} a call at {where}. {remedy}"
        self._dropped[larger] = {line: reason for line, reason in dropped.items() if line not in needed}
