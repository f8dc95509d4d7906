"""The first task of a model with candidates. At each case: a few at a time race the model, then the best each other."""

import time
from collections.abc import Collection, Mapping

from ..analysis import stats
from ..common import method, units
from ..schema.request import Line, pick_line
from .case import Case
from .journal import Journal
from .measuring import Started
from .planning import cost, plan
from .scheduler import Scheduler

# In a candidate's process: the model's weights and its own, and both again while they are moved.
_COPIES_OF_WEIGHTS = 6
# Two draws and a further one, on the host and placed, and the answers on their way to be judged.
_COPIES_OF_DATA = 8


def next_final(ratios: Mapping[Line, stats.Estimate], confirmed: Collection[Line], at_once: int) -> list[Line]:
    """Those that could hold one of the first places and have not been timed again, beside the best that have."""
    order = sorted(ratios, key=lambda line: ratios[line].value)
    bar = max((ratios[line].value for line in order[: method.PLACES_CONFIRMED]), default=0)
    due = [line for line in order if line not in confirmed and ratios[line].low <= bar]
    holders = [line for line in order if line in confirmed][: min(method.PLACES_CONFIRMED, at_once - 1)]
    return (holders + due)[:at_once] if due else []


class Contest:
    def __init__(self, scheduler: Scheduler, journal: Journal, backends: Started, number: int) -> None:
        self._scheduler, self._journal, self._backends, request = scheduler, journal, backends, scheduler.request
        lines = plan.lineup(request, list(backends))
        baseline = pick_line(lines, request.baseline) if request.baseline else lines[0]
        staying = [line for line in lines if line == baseline or not scheduler.crew.is_candidate(line)]
        self.case = Case(request, number, journal.grid.cases[number], staying, lines[0])
        self.case.baseline = baseline
        self._waiting = [line for line in lines if line not in staying]
        self._ratios: dict[Line, stats.Estimate] = {}
        """Of those that can win, to the model as written."""
        self._count, self._done, self._began = len(self._waiting), 0, time.perf_counter()

    def _report(self, doing: str) -> None:
        journal, number, cases = self._journal, self.case.number, self._journal.grid.count
        # With one final, if there is more than one heat.
        due = self._count + method.CANDIDATES_AT_ONCE * (self._count > method.CANDIDATES_AT_ONCE)
        share = min(self._done / max(due, 1), 0.95)
        journal.progress = max(journal.progress, (number + share) / cases)
        place = f" at {journal.name(self.case.params)}" if cases > 1 else ""
        left = (time.perf_counter() - self._began) / share * (cases - number - share) if share else 0
        journal.report("running", f"{doing}{place}" + (f" · {units.roughly(left)} left" if left else ""))

    def _heat(self, lines: list[Line], is_final: bool) -> None:
        case = self.case
        self._scheduler.heat(case, lines, is_final)
        for line in lines:
            entry, model = case.entries[line], case.entries[case.staying[0]]
            self._ratios.pop(line, None)
            if entry.outcome == "ok" and (ratio := stats.paired_ratio(entry.series.samples, model.series.samples)):
                self._ratios[line] = ratio
        self._done += len(lines)
        self._journal.store(case)

    def _at_once(self) -> int:
        """It checks and times the lines that stay, which shows how much a candidate will hold."""
        case = self.case
        model = self._scheduler.survey(case, self._backends)
        self._heat([], is_final=False)
        if not model:
            return len(self._waiting) or 1
        facts = case.entries[case.staying[0]].point.facts
        size = _COPIES_OF_WEIGHTS * model.weight_bytes + _COPIES_OF_DATA * (facts.input_bytes + facts.output_bytes)
        return min(method.CANDIDATES_AT_ONCE, cost.fit_at_once(model.device, size, with_a_worker=True))

    def run(self) -> None:
        scheduler, case, confirmed = self._scheduler, self.case, set[Line]()
        self._report("Loading the model")
        with scheduler.crew.at(case):
            at_once = self._at_once()
            is_one_heat, self._began = self._count <= at_once, time.perf_counter()
            for start in range(0, self._count, at_once):
                lines = self._waiting[start : start + at_once]
                self._report(
                    f"Judging {units.joined([line.variant for line in lines])}, with {self._count - start} to go"
                )
                self._heat(lines, is_final=is_one_heat)
            # The best of many is lucky, so the first places come from new samples in new processes.
            for _ in range(0 if is_one_heat else method.MOST_FINALS):
                if (lines := next_final(self._ratios, confirmed, at_once)) and case.standing(case.staying[:1]):
                    self._report(f"Timing {units.joined([line.variant for line in lines])} again")
                    self._heat(lines, is_final=True)
                    confirmed.update(lines)
        for line in filter(scheduler.crew.is_candidate, case.staying):
            scheduler.crew.discard(line)
