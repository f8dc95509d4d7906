"""Takes the lines of a case through the check, and has the reference studied whenever a worker asks for that."""

import contextlib
import time

from ..common import messages
from ..common.findings import Found
from ..common.messages import PASS, Message, Step, runs_backward
from ..common.units import Params
from ..schema.request import Line
from ..subjects.interface import Subject
from ..worker.check.trials import FURTHER
from .case import Case, Entry
from .crew import Crew
from .processes.handle import Failed

# At another size a line is tried on further inputs again only if its check took less than this.
_CHEAP_SECONDS = 0.02
_SMALLEST_KERNEL_BLOCK = 8
_FLOAT64_SLOWDOWN = 3
# Code may never end on values that it was not written for. It gets this many times its check's time, and some more.
_PATIENCE, _LEAST_PATIENCE_SECONDS = 20, 10


def _kind_of(params: Params) -> tuple:
    """Group the cases at which a kernel has the same faults. Among sizes, only a partial last block matters."""
    others = (value for axis, value in params.items() if axis != PASS)
    return runs_backward(params), *(
        each % _SMALLEST_KERNEL_BLOCK == 0 if type(each) is int else each for each in others
    )


def _tried_as(entry: Entry, kind: tuple) -> tuple[Line, tuple]:
    return entry.line, (*kind, *entry.point.configuration.values())


def _patience(entry: Entry) -> float:
    return _LEAST_PATIENCE_SECONDS + _PATIENCE * (entry.check_seconds + (entry.point.first_call_s or 0))


def _found(entry: Entry) -> Found:
    point = entry.point
    return Found(point.facts, point.error, point.reason, point.peak_bytes)


def _take(entry: Entry, found: Found) -> None:
    point = entry.point
    point.facts, point.error, point.peak_bytes = found.facts, found.error, found.peak_bytes
    point.outcome, point.reason = "approximate" if found.approximate else "ok", found.approximate
    point.notes += found.notes


class Checking:
    def __init__(self, crew: Crew, subject: Subject) -> None:
        self._crew, self._subject = crew, subject
        self._probed: set[tuple[Line, tuple]] = set()
        """Each line with the kinds of case at which it has been tried on further inputs."""

    def check(self, case: Case) -> None:
        """Check the lines that are due for it. The reference goes first, even if it does not race.

        One worker follows another, so that only one expected result is held at a time.
        """
        crew, lines = self._crew, dict.fromkeys(filter(None, [case.reference, *case.due]))
        entries = [entry for entry in case.standing(lines) if entry.line not in crew.checked]
        if not self._subject.own_code:  # An experiment is the same whenever it is loaded. A user's inputs need not be.
            entries = [entry for entry in entries if not entry.stays]
        for backend in dict.fromkeys(entry.line.backend for entry in entries):
            due = [entry for entry in entries if entry.line.backend == backend]
            for entry in due:
                with crew.attempt(entry):
                    self._qualify(case, entry)
                crew.checked.add(entry.line)
                case.on_checked()
            if not backend.why_untimed:
                self._probe_where_due(case, [entry for entry in due if not entry.is_checked])
            crew.free_references(backend)
        for entry in entries:
            entry.is_checked = True

    def review(self, case: Case, lines: list[Line]) -> None:
        """Check these lines again after the timing, on the buffers that they were timed on."""
        for entry in case.standing(lines):
            if not entry.later_failure:
                with self._crew.attempt(entry):
                    self._review(case, entry)
        if not (case.reference and case.entries[case.reference].point.facts.answer_changes):
            for entry in case.entries.values():
                entry.failure = entry.failure or entry.later_failure

    def _ask(self, case: Case, entry: Entry, message: Message[Step], limit: float) -> bool:
        """Run one step of the check, and study the reference when asked. False if that ended this line's worker."""
        crew, reference = self._crew, case.entries[case.reference or entry.line]
        worker, step = crew.holds(entry.line), crew.ask(entry.line, message, limit)
        while step.study_first:
            trial, usual_limit = step.study_first, _FLOAT64_SLOWDOWN * crew.check_limit(reference.line)
            patience = _patience(reference) if trial in FURTHER else usual_limit
            with contextlib.suppress(Failed):  # The line is then judged on what is known.
                crew.study(reference.line, trial, patience)
            if crew.holds(entry.line) is not worker:
                return False
            step = crew.ask(entry.line, messages.Resume(), limit)
        _take(entry, step.found)
        return True

    def _qualify(self, case: Case, entry: Entry) -> None:
        crew, line = self._crew, entry.line
        is_thorough = not (entry.is_checked or line.backend.why_untimed)  # An interpreter is slow, and can win nothing.
        check = messages.Check(line.variant, _found(entry), line == case.reference, is_thorough)
        for _ in range(3):  # A study is tried once on each draw.
            crew.first_call(entry)
            start = time.perf_counter()
            if self._ask(case, entry, check, crew.check_limit(line)):
                break
        else:
            raise Failed("crashed", "Its process ended during the check. Use a smaller size.")
        entry.check_seconds, facts = time.perf_counter() - start, entry.point.facts
        if facts.changes_inputs or facts.setup_changes_inputs or facts.returns_early:
            crew.place_afresh(line)
        if check.is_reference and not entry.is_checked:
            with contextlib.suppress(Failed):  # Not all code runs in float64.
                widened = crew.ask(line, messages.Widen(_found(entry)), _FLOAT64_SLOWDOWN * crew.check_limit(line))
                _take(entry, widened.found)

    def _probe_where_due(self, case: Case, entries: list[Entry]) -> None:
        """Try lines on further inputs: once for each kind of case, or always if that is cheap or a line is suspect."""
        seconds = [entry.check_seconds for entry in case.entries.values() if entry.check_seconds]
        is_cheap, kind = sum(seconds) < _CHEAP_SECONDS * len(seconds), _kind_of(case.params)
        for entry in entries:
            if entry.entrant.source:  # A recipe is our own code, and moved weights may cost it another compile.
                tried_as, is_suspect = _tried_as(entry, (case.number,)), False
            else:
                tried_as = _tried_as(entry, kind)
                is_suspect = is_cheap or entry.outcome == "approximate" or self._crew.is_candidate(entry.line)
            is_due = is_suspect or tried_as not in self._probed
            if is_due and not entry.failure and entry.point.facts.check == "passed":
                self._probed.add(tried_as)
                with self._crew.attempt(entry):
                    self._probe(case, entry)

    def _probe(self, case: Case, entry: Entry) -> None:
        try:
            for _ in FURTHER:  # The reference is asked about each once.
                self._crew.load(entry.line)
                if self._ask(case, entry, messages.Probe(entry.line.variant, _found(entry)), _patience(entry)):
                    break
        except Failed as failure:
            if failure.outcome == "wrong" or not case.reference:
                raise
            if self._crew.is_candidate(entry.line) or entry.entrant.source:
                told = f"It agrees on the inputs as drawn, but fails on other values or weights. {failure.reason}"
                raise Failed(failure.outcome, told, failure.trace) from None
            entry.point.facts.fails_on = [f"negated or scaled inputs, where its outcome was {failure.outcome}"]
        finally:
            self._crew.place_afresh(entry.line)

    def _review(self, case: Case, entry: Entry) -> None:
        crew, line = self._crew, entry.line
        crew.build(entry, rehearsed=True)
        if crew.is_candidate(line):  # It may have waited until it was being timed.
            crew.note_changes(entry)
        review = messages.Review(line.variant, _found(entry), entry.series.pace.call_seconds, not entry.stays)
        try:
            self._ask(case, entry, review, crew.check_limit(line))
        except Failed as failure:
            if failure.outcome != "wrong":
                raise
            crew.place_afresh(line)
            entry.later_failure, entry.point.facts.answer_changes = failure, True
