"""One case of a run while it is raced: what is asked there, and what is known of each line so far."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..analysis.stopping import Question
from ..common import method
from ..common.messages import Outcome
from ..common.units import Params
from ..schema.records import Conditions, Measured, MoreSamples, Packages, Record
from ..schema.request import Line, Request
from .processes.handle import Failed
from .sampling import Sampler, Series


@dataclass(eq=False)
class Entry:
    """One line at one case."""

    point: Measured
    """Filled in as the check and the timing go on."""
    series: Series
    failure: Failed | None = None
    later_failure: Failed | None = None
    """What the check after sampling found. It counts only if the reference's own answer stayed the same."""
    is_only_checked: bool = False
    """Its backend gives no times. `failure` says so."""
    check_seconds: float = 0.0
    set_up_seconds: float = 0.0
    """What its setup and its first call took beyond a later call."""
    stored: tuple[Outcome, int] | None = None
    """The outcome and the number of samples that the run's folder has."""

    @property
    def line(self) -> Line:
        return self.point.line

    @property
    def outcome(self) -> Outcome:
        return self.failure.outcome if self.failure else self.point.outcome


class Case:
    def __init__(
        self,
        request: Request,
        number: int,
        params: Params,
        lines: Iterable[Line],
        reference: Line | None = None,
        earlier: Iterable[Measured] = (),
    ) -> None:
        """`earlier` are the points that the run already has at this case. Those of `lines` get more samples."""
        self.request, self.number, self.params, self.reference = request, number, params, reference
        self.lines = list(lines)
        self.staying = self.lines
        """Where others come and go in heats."""
        self.entries = {line: self._entry(line) for line in [*self.lines, reference] if line}
        stored = {point.line: point.model_copy(deep=True) for point in earlier}
        for line in stored.keys() & self.lines:
            point = stored[line]
            self.entries[line] = Entry(point, Series(line, point.samples), stored=(point.outcome, len(point.samples)))
        if reference in stored and reference not in self.lines:
            self.entries[reference].point.configuration = stored[reference].configuration
        samples = [sample for point in stored.values() for sample in point.samples]
        self.sampler = Sampler(request.budget, random.Random(f"{request.seed}/{params}"), samples)
        self.question = Question(request.margin)
        self.is_search = False
        """Only each line's place against the leader is asked, and no figure is reported."""
        self.on_checked: Callable[[], object] = lambda: None
        """After each line's first check."""
        self.is_heat = False
        """Only each line's verdict is asked, within its budget."""
        self.baseline: Line | None = None
        """Where None, the first line with an exact result."""
        self.base_environment = 0
        """Unless it is 0, each line's ratio is to itself in this environment."""
        self.is_checked = bool(stored)
        """Its lines have been through the whole check, of which a later stay repeats only the first draw."""
        self.due = self.lines
        """The lines that are to get the next visit."""
        self.stays = 0
        self.can_wait = False
        """Its later visits come after those of other cases."""
        self.modules: dict[str, str] = {}
        """The user's own that its code imported, each with its hash."""
        self.packages: list[Packages] = []
        self.conditions: Conditions | None = None
        self.opening: list[Record] = []
        """To be stored with its first points."""

    def _entry(self, line: Line) -> Entry:
        return Entry(Measured.model_construct(line=line, case=self.number), Series(line))

    @property
    def is_hurried(self) -> bool:
        return self.request.budget <= method.HURRIED_BUDGET

    def standing(self, lines: Iterable[Line]) -> list[Entry]:
        return [self.entries[line] for line in lines if not self.entries[line].failure]

    def admit(self, newcomers: list[Line], budgets: int = 1) -> None:
        """They take the places of all but those that stay, whose samples go on under a new budget."""
        # Also of those that leave, whose last blocks must pair with no later one.
        samples = [sample for entry in self.entries.values() for sample in entry.series.samples[-1:]]
        for entry in (self.entries[line] for line in self.staying):
            entry.series = Series(entry.line, entry.series.samples, entry.series.pace, entry.series.worker)
        self.entries = {line: self.entries[line] for line in self.staying}
        self.entries |= {line: self._entry(line) for line in newcomers}
        self.lines = self.due = list(self.entries)
        self.sampler = Sampler(
            budgets * self.request.budget, random.Random(f"{self.request.seed}/{newcomers}"), samples
        )

    def left_out(self, line: Line, outcome: Outcome, reason: str | None) -> Measured:
        return Measured(line=line, case=self.number, outcome=outcome, reason=reason)

    def exact_lines(self) -> list[Line]:
        return [line for line in self.lines if self.entries[line].outcome == "ok"]

    def _notes(self, point: Measured) -> list[str]:
        notes = list(point.notes)
        if point.facts.changes_inputs:
            notes.append("It changes its inputs, so it ran on private copies that were restored, untimed.")
        if point.facts.returns_early:
            notes.append(
                "Its result is computed in the background or on demand, so each call was timed until it was ready."
            )
        reference = self.reference and self.reference not in self.lines and self.entries[self.reference]
        if reference and reference.failure:
            notes.append(
                f"Unchecked, because the first variant, {reference.line.variant}, failed. {reference.failure.reason}"
            )
        return list(dict.fromkeys(notes))

    def measured(self, line: Line) -> Measured:
        entry = self.entries[line]
        point = entry.point
        if failure := entry.failure:
            kept = point.model_dump(include={"line", "case", "configuration", "ran_with", "own_worker"})
            kept |= {"facts": point.facts} if entry.is_only_checked else {}
            return Measured(**kept, outcome=failure.outcome, reason=failure.reason, error=failure.error)
        facts = point.facts.model_copy()
        if self.reference and line != self.reference:  # It speaks of the check, so every checked point carries it.
            facts.passing_input = self.entries[self.reference].point.facts.passing_input
        return Measured.model_validate(
            dict(point) | {"facts": facts, "notes": self._notes(point), "samples": entry.series.samples}
        )

    def new_records(self) -> list[Record]:
        """What the last stay added."""
        records, self.opening, self.conditions = [*self.opening, *filter(None, [self.conditions])], [], None
        for entry in (self.entries[line] for line in self.lines):
            samples = entry.series.samples
            if not entry.stored or entry.stored[0] != entry.outcome:
                records.append(self.measured(entry.line))
            elif added := samples[entry.stored[1] :]:
                records.append(MoreSamples(line=entry.line, case=self.number, samples=added))
            entry.stored = entry.outcome, len(samples)
        return records
