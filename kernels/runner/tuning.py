"""Gives each line of a case its configuration: the default, or the winner of a tournament among all that apply."""

import time
from collections import deque

from ..common import configurations, method, units
from ..common.messages import TIMED
from ..schema.records import Configuration, Searched
from ..schema.request import Line
from .case import Case, Entry
from .journal import Journal
from .planning import cost, plan
from .processes.handle import Failed
from .scheduler import Scheduler
from .tournament import Tournament

# Of a configuration's result: its buffer, the last block's, and the copy that the check keeps.
_COPIES_OF_A_RESULT = 3
_REPORT_SECONDS = 1.0


class _Search(Tournament):
    def __init__(self, scheduler: Scheduler, journal: Journal, case: Case, line: Line) -> None:
        self._scheduler, self._journal, self._case, self._line = scheduler, journal, case, line
        self._found = [Configuration(values=each) for each in plan.configurations_of(case.request, line, case.params)]
        super().__init__(len(self._found), case.request.margin)
        self._lines = [Line(configurations.named(line.variant, each.values), line.backend) for each in self._found]
        self._flaws: dict[int, tuple[bool, bool]] = {}
        """Of those that ran: whether each is approximate, and whether its check left a doubt."""
        self._at_once, self._reported_at = method.LATER_HEATS, 0.0

    def sound(self) -> list[int]:
        """Where all have a flaw, it is the variant's, and its own race will show it."""
        return sorted(number for number, flaws in self._flaws.items() if flaws == min(self._flaws.values()))

    def at_once(self) -> int:
        return self._at_once

    def _reference(self) -> Line | None:
        """A line that is the reference has its first configuration that works stand in."""
        if self._case.reference != self._line:
            return self._case.reference
        working = (line for line, each in zip(self._lines, self._found, strict=True) if each.outcome in (None, *TIMED))
        return next(working, None)

    def _report(self, left: int, is_due: bool = True) -> None:
        if is_due or time.perf_counter() > self._reported_at + _REPORT_SECONDS:
            place = f" at {self._journal.name(self._case.params)}" if self._journal.grid.axes else ""
            doing = f"{left} of {self.count} configurations left" if left else "comparing the last few"
            self._journal.report("running", f"Tuning {self._line.variant}{place} · {doing}")
            self._reported_at = time.perf_counter()

    def _note(self, number: int, entry: Entry) -> None:
        found, facts = self._found[number], entry.point.facts
        if entry.failure and not entry.is_only_checked:
            found.outcome, found.reason = entry.failure.outcome, entry.failure.reason
            self._flaws.pop(number, None)
        elif found.outcome is None or entry.point.reason or facts.fails_on or facts.reuses_answer:
            found.outcome, found.reason = entry.point.outcome, entry.point.reason
            if facts.fails_on:
                found.reason = f"It differs from the reference on further inputs ({units.joined(facts.fails_on)})."
            elif facts.reuses_answer:
                found.reason = "It reuses an answer that was computed before the timed call."
            self._flaws[number] = found.outcome != "ok", bool(facts.fails_on or facts.reuses_answer)

    def _fit(self, case: Case) -> None:
        """How many may race at once, by what these held."""
        entries = case.standing(case.lines)
        size = max((max(each.point.facts.input_bytes, each.point.facts.output_bytes) for each in entries), default=0)
        are_apart = any(each.point.own_worker for each in entries)
        fit = cost.fit_at_once(self._line.backend.device, _COPIES_OF_A_RESULT * size, are_apart)
        self._at_once = min(self._at_once, fit, method.CANDIDATES_AT_ONCE if are_apart else fit)

    def race(self, numbers: list[int], budgets: float, is_search: bool) -> None:
        main, reference, crew = self._case, self._reference(), self._scheduler.crew
        request = main.request.changed(budget=budgets * main.request.budget, stop_early=True)
        case = Case(request, main.number, main.params, [self._lines[number] for number in numbers], reference)
        case.is_search, case.is_checked = is_search, all(self._found[number].outcome for number in numbers)
        entries = {number: case.entries[self._lines[number]] for number in numbers}
        if reference and reference == main.reference:
            case.entries[reference].point.configuration = main.entries[reference].point.configuration

        def left() -> int:
            done = sum(
                bool(each.check_seconds or each.failure) for n, each in entries.items() if not self._found[n].outcome
            )
            return sum(each.outcome is None for each in self._found) - done

        case.on_checked = lambda: self._report(left(), is_due=False)
        self._report(left())
        try:
            deque(self._scheduler.race([case]), maxlen=0)
        finally:
            self._journal.log_failures(case)
            main.modules |= case.modules
            own = next((number for number, line in enumerate(self._lines) if line == reference), None)
            standard = None if own is None else case.entries[self._lines[own]]
            is_void = standard and standard.failure and not standard.is_only_checked
            if own is not None and standard and is_void:  # The others were not checked.
                self._note(own, standard)
            else:
                self._take(entries, case)
        for line in (line for line in case.entries if line in self._lines and crew.setup(line).only_for):
            crew.discard(line)
        if is_void and (others := [number for number in numbers if number != own]):
            self.race(others, budgets, is_search)

    def _take(self, entries: dict[int, Entry], case: Case) -> None:
        """After Stop some have not been through the whole check, and so count as not reached."""
        for number, entry in entries.items():
            if entry.failure or case.stays:
                self._note(number, entry)
        if case.stays and not self._line.backend.why_untimed:
            self.races.append({number: each.series.samples for number, each in entries.items() if not each.failure})
            self._fit(case)

    def check(self) -> None:
        """All that can be done where there is no time to take."""
        for start in range(0, self.count, method.FIRST_HEAT):
            self.race(list(range(self.count))[start : start + method.FIRST_HEAT], 0.01, is_search=True)

    def record(self) -> Searched:
        sound = self.sound()
        for number in sound:  # What they all have is said of the line.
            self._found[number].reason = None
        return Searched(
            line=self._line,
            case=self._case.number,
            configurations=self._found,
            races=self.races,
            best=self.best if self.races else None,
            is_confirmed=self.is_confirmed,
        )


def _tune(scheduler: Scheduler, journal: Journal, case: Case, entry: Entry) -> None:
    search = _Search(scheduler, journal, case, entry.line)
    is_timed = not entry.line.backend.why_untimed
    try:
        search.run() if is_timed else search.check()
    finally:  # Stop keeps the best so far.
        journal.folder.append(*case.opening, found := search.record())
        case.opening = []
    if (chosen := found.best if is_timed else min(search.sound(), default=None)) is not None:
        entry.point.configuration = found.configurations[chosen].values
        return
    first = found.configurations[0]
    told = f"None of its {units.counted(search.count, 'configuration')} works. With {units.settings(first.values)}:"
    entry.failure = Failed(first.outcome or "error", f"{told} {first.reason}")


def configure(scheduler: Scheduler, journal: Journal, case: Case) -> None:
    """Before its first stay. The reference goes first, since the others are checked against it."""
    request = case.request
    for entry in case.standing(dict.fromkeys(filter(None, [case.reference, *case.lines]))):
        applying = plan.configurations_of(request, entry.line, case.params)
        entry.point.configuration = next(iter(applying), {})
        is_wanted = (request.tune or scheduler.subject.own_code) and entry.line in case.lines
        if applying and is_wanted:
            _tune(scheduler, journal, case, entry)
