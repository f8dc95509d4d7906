"""One case of a run while it is raced: what is asked there, and what is known of each line so far."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..analysis.stopping import Question
from ..common import method
from ..common.messages import Outcome
from ..common.units import Params
from ..schema.records import Conditions, Entrant, Measured, MoreSamples, Packages, Record
from ..schema.request import Line, Request
from ..subjects import subject_of
from .processes.handle import Failed
from .sampling import Sampler, Series


@dataclass(eq=False)
class Entry:
    """One line at one case."""

    entrant: Entrant
    point: Measured
    """Filled in as the check and the timing go on."""
    series: Series
    failure: Failed | None = None
    later_failure: Failed | None = None
    """What the check after sampling found. It counts only if the reference's own answer stayed the same."""
    is_only_checked: bool = False
    """Its backend gives no times. `failure` says so."""
    is_checked: bool = False
    """It has been through the whole check, of which a later stay repeats only the first draw."""
    stays: int = 0
    check_seconds: float = 0.0
    set_up_seconds: float = 0.0
    """What its setup and its first call on each example took beyond later calls."""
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
        entrants: Iterable[Entrant] = (),
    ) -> None:
        """`earlier` are the points that the run already has at this case. Those of `lines` get more samples.

        `entrants` say what the lines that a search made are.
        """
        self.request, self.number, self.params, self.reference = request, number, params, reference
        self.lines = list(lines)
        self.staying = self.lines
        """The lines that take part in every heat, where a tournament is held here."""
        subject, made = subject_of(request), {each.line: each for each in entrants}
        self.entries = {
            line: self.new_entry(made.get(line) or subject.entrant(line)) for line in [*self.lines, reference] if line
        }
        stored = {point.line: point.model_copy(deep=True) for point in earlier}
        for line, entry in self.entries.items():
            entry.is_checked, point = bool(stored), stored.get(line)
            if point and line in self.lines:
                entry.point, entry.series = point, Series(line, point.samples)
                entry.stored = point.outcome, len(point.samples)
            elif point:
                entry.point.configuration = point.configuration
        samples = [sample for point in stored.values() for sample in point.samples]
        self.sampler = Sampler(request.budget, random.Random(f"{request.seed}/{params}"), samples)
        self.question = Question(request.margin)
        self.on_checked: Callable[[], object] = lambda: None
        """After each line's first check."""
        self.is_heat = False
        """It gets no overtime, and each line is compared only with the baseline, or without one with the leader."""
        self.baseline: Line | None = None
        """Where None, the first line with an exact result."""
        self.base_environment = 0
        """Unless it is 0, each line's ratio is to itself in this environment."""
        self.due = self.lines
        """The lines that are to get the next visit."""
        self.examples: tuple[int, ...] = (0,)
        """The numbers of the model's examples that its lines are checked and timed on."""
        self.is_profiled = False
        """Nothing is timed at it."""
        self.stays = 0
        self.can_wait = False
        """It is cheap to load again, so other cases may be sampled between its visits."""
        self.modules: dict[str, str] = {}
        """The user's own that its code imported, each with its hash."""
        self.packages: list[Packages] = []
        self.conditions: Conditions | None = None
        self.opening: list[Record] = []
        """To be stored with its first points."""

    def new_entry(self, entrant: Entrant) -> Entry:
        point = Measured.model_construct(line=entrant.line, case=self.number, configuration=entrant.parameters)
        return Entry(entrant, point, Series(entrant.line))

    @property
    def is_hurried(self) -> bool:
        return self.request.budget <= method.HURRIED_BUDGET

    def standing(self, lines: Iterable[Line]) -> list[Entry]:
        return [self.entries[line] for line in lines if not self.entries[line].failure]

    def admit(self, entrants: list[Entrant], budgets: float) -> None:
        """Start a heat of these and the lines that stay, under a new budget."""
        # New blocks are numbered after those of every earlier heat, so that none pairs with those.
        samples = [sample for entry in self.entries.values() for sample in entry.series.samples[-1:]]
        for entry in (self.entries[line] for line in self.staying):
            entry.series = Series(entry.line, entry.series.samples, entry.series.pace, entry.series.worker)
        for entrant in entrants:
            earlier = self.entries.get(entrant.line)
            if earlier and (earlier.failure or entrant.line == self.reference):
                earlier.series = Series(entrant.line)
            else:
                self.entries[entrant.line] = self.new_entry(entrant)
        self.lines = self.due = [*self.staying, *(each.line for each in entrants)]
        order = random.Random(f"{self.request.seed}/{self.lines}")
        self.sampler = Sampler(budgets * self.request.budget, order, samples)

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
            kept |= {"compiler_stops": point.compiler_stops, "touched": point.touched}
            kept |= {"facts": point.facts} if entry.is_only_checked else {}
            return Measured(**kept, outcome=failure.outcome, reason=failure.reason, error=failure.error)
        facts = replace(point.facts)
        if self.reference and line != self.reference:  # It speaks of the check, so every checked point carries it.
            facts.passing_input = self.entries[self.reference].point.facts.passing_input
        error = max(point.error or 0, facts.worst_error) if facts.worst_error else point.error
        return Measured.model_validate(
            dict(point) | {"error": error, "facts": facts, "notes": self._notes(point), "samples": entry.series.samples}
        )

    def new_records(self) -> list[Record]:
        """The records of all that has been found since the last call."""
        records, self.opening, self.conditions = [*self.opening, *filter(None, [self.conditions])], [], None
        for entry in (self.entries[line] for line in self.lines):
            samples = entry.series.samples
            if not entry.stored or entry.stored[0] != entry.outcome:
                records.append(self.measured(entry.line))
            elif added := samples[entry.stored[1] :]:
                records.append(MoreSamples(line=entry.line, case=self.number, samples=added))
            entry.stored = entry.outcome, len(samples)
        return records
