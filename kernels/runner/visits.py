"""Visits to a run's cases. A case that is cheap to come back to has its later visits after the other cases' first."""

import time
from dataclasses import dataclass

from ..model.messages import TIMED
from ..model.units import Params
from ..records import Measured, MoreSamples, Record
from ..request import Line
from .case_run import CaseRun
from .case_workers import LineState
from .context import Context
from .processes.conditions import Watch
from .sampler import VISITS, Sampler

# With a budget this small, as in Live, the user wants each point at once and for good.
HURRIED_BUDGET = 0.05
# Coming back to a case may take this share of the time that its samples take.
RESUMING_SHARE = 0.5
# Later visits are stored this often, since a page redraws each time.
_STORE_SECONDS = 2.0


@dataclass
class _Open:
    case: int
    params: Params
    reference: Line | None
    sampler: Sampler
    states: dict[Line, LineState]
    budget: float
    allowance: float
    """How much more it may be given, of what settled cases leave."""


class Visits:
    def __init__(self, context: Context, cases: int, keeps_points: bool = False) -> None:
        """With `keeps_points`, a line that fails at a later visit keeps what it had."""
        self._context, self._cases, self._keeps_points = context, cases, keeps_points
        self._open: list[_Open] = []
        self._begun, self._spare = 0, 0.0

    def _advance(self) -> None:
        to_come = sum(max(0, VISITS - each.sampler.visits) for each in self._open)
        if self._cases > 1:
            self._context.progress = max(self._context.progress, (self._begun - to_come / VISITS) / self._cases)

    def begin(
        self, case_run: CaseRun, case: int, params: Params, reference: Line | None, sampler: Sampler
    ) -> list[Measured]:
        """The first visit, and the others too unless they can wait."""
        seconds = case_run.budget * len(sampler.series)
        # Someone waits for a watched run's first points, so that case may cost more to come back to.
        share = VISITS - 1 if self._context.watched and not self._begun else RESUMING_SHARE
        is_cheap = (VISITS - 1) * case_run.seconds_to_resume() < share * seconds
        can_wait = is_cheap and self._cases > 1 and case_run.budget > HURRIED_BUDGET
        self._spare += sampler.visit(case_run)
        while sampler.open_lines and not can_wait:
            self._spare += sampler.visit(case_run)
        case_run.review()
        if self._context.subject.own_code:
            case_run.try_fresh_memory(sampler)
        if sampler.open_lines:
            self._open.append(_Open(case, params, reference, sampler, case_run.states, case_run.budget, seconds))
        self._begun += 1
        self._advance()
        return case_run.points(case, sampler)

    def _revisit(self, due: _Open) -> list[Record]:
        context, sampler = self._context, due.sampler
        lines = [line for line in sampler.open_lines if not due.states[line].failure]
        known = {series.line: len(series.samples) for series in sampler.series}
        for series in sampler.series:
            series.failed = bool(due.states[series.line].failure)
        with context.case_run(due.params, lines, due.budget) as case_run:
            case_run.resume(due.states, due.reference)
            context.let_the_page_draw()
            watch = Watch(context.pool)
            self._spare += sampler.visit(case_run)
            if context.subject.own_code:
                case_run.review(is_first=False)
            records: list[Record] = [watch.conditions(due.case)]
            for point in case_run.points(due.case, sampler):
                if point.outcome in TIMED:
                    records.append(
                        MoreSamples(line=point.line, case=due.case, samples=point.samples[known[point.line] :])
                    )
                elif not self._keeps_points:
                    records.append(point)
            due.states |= case_run.states
        return records

    def _hand_on_spare_time(self) -> None:
        share = self._spare / len(self._open)
        for each in self._open:
            given = min(share, each.allowance)
            each.sampler.grant(given)
            each.allowance, self._spare = each.allowance - given, self._spare - given

    def finish(self) -> None:
        """Go round the open cases until each is settled or has had all its visits."""
        context = self._context
        waiting: list[Record] = []
        # A line may have moved to a worker of its own since.
        self._open = [
            each for each in self._open if not any(map(context.isolation.follows_the_case, each.sampler.open_lines))
        ]
        if self._open:
            context.report("running", "Going back to the open sizes")
        try:
            while self._open:
                self._hand_on_spare_time()
                for due in self._open:
                    if time.perf_counter() - context.reported_at > _STORE_SECONDS:
                        context.folder.append(*waiting)
                        waiting = []
                        self._advance()
                        context.report("running", f"Going back to {context.name(due.params)}")
                    waiting += self._revisit(due)
                self._open = [each for each in self._open if each.sampler.open_lines]
        finally:
            if waiting:
                context.folder.append(*waiting)
