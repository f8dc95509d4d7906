"""Chooses the best of many entrants: short heats, then finals of those that could be the best.

The samples that chose an entrant flatter it, so every stage takes new ones. A file in searches/ says who enters.
"""

import math
import time
from collections.abc import Iterable

from ..analysis.tournament import Board
from ..common import messages, method, model_source, units
from ..common.messages import runs_backward
from ..common.model_facts import Example, ModelFacts
from ..schema.records import Entrant, Examples, ExampleShapes, Heat, Placing, Stage
from ..schema.request import Line
from .case import Case, Entry
from .journal import Journal
from .planning import cost
from .processes.handle import Failed
from .scheduler import Scheduler
from .setting_up import set_up

# Among a few configurations, each may have a larger share of the time.
_LEAST_BUDGETS_IN_ALL_HEATS = 2
# Later rounds and the finals take about half as long again as the heats that are known.
_TIME_TO_COME = 1.5
_REPORT_SECONDS = 1.0
_SCORE_SECONDS = 600


def _doubt(entry: Entry) -> str | None:
    facts = entry.point.facts
    if facts.fails_on:
        return f"It differs from the reference on further inputs ({units.joined(facts.fails_on)})."
    if facts.compiles_nothing:
        return "Its call runs nothing that torch.compile has compiled."
    if facts.reuses_answer:
        return "It reuses an answer that was computed before the timed call."
    return "A part of its result could not be checked." if facts.unchecked else None


def _placing(entry: Entry, first_block: int) -> Placing:
    if entry.failure and not entry.is_only_checked:
        return Placing(line=entry.line, outcome=entry.failure.outcome, reason=entry.failure.reason)
    doubt = _doubt(entry)
    return Placing(
        line=entry.line,
        outcome=entry.point.outcome,
        reason=doubt or entry.point.reason,
        is_doubted=bool(doubt),
        is_static=entry.point.any_shape is False,
        peak_bytes=entry.point.peak_bytes,
        score=entry.point.score,
        setup_s=entry.set_up_seconds,
        samples=[sample for sample in entry.series.samples if sample.block >= first_block],
    )


def in_order_of_use(examples: list[Example], with_largest: bool = False) -> tuple[list[Example], int]:
    """With the count of those for the heats, which come first. They span the sizes, after the user's first."""
    by_size, total = sorted(examples, key=lambda each: each.size), len(examples)
    count = math.ceil(total * method.SHARE_OF_EXAMPLES_IN_HEATS)
    middles = [by_size[(2 * part + 1) * total // (2 * count)] for part in range(count)]
    middles.remove(min(middles, key=lambda each: abs(by_size.index(each) - by_size.index(examples[0]))))
    chosen = [examples[0], *middles]
    if with_largest and by_size[-1] not in chosen:
        chosen.append(by_size[-1])
    return chosen + [each for each in examples if each not in chosen], len(chosen)


class Tournament:
    """It runs while the crew is at its case, so the reference is loaded and checked only once.

    Where the case has a baseline, as a model's has, that takes part in every heat and each entrant becomes a point
    of the run. Otherwise the leader so far takes part, and only the choice is kept.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        journal: Journal,
        case: Case,
        tuned: Line | None = None,
        model: ModelFacts | None = None,
    ) -> None:
        self._scheduler, self._crew, self._journal, self._case = scheduler, scheduler.crew, journal, case
        self._tuned, self._model = tuned, model
        self._in_finals = case.examples
        if model:
            self._choose_examples(model)
        self.board = Board(case.request)
        self._waiting: list[Entrant] = []
        self._began, self._reported_at = time.perf_counter(), 0.0

    def _choose_examples(self, model: ModelFacts) -> None:
        # The largest decides who is within a memory limit.
        order, count = in_order_of_use(model.examples, with_largest=bool(self._case.request.max_memory))
        self._in_finals = tuple(each.number for each in order)
        # A line that stays is checked only once, and a candidate's heat may be its last.
        self._case.examples = self._in_finals[:count] if self._case.request.seeks_speed_ups else self._in_finals
        items = [ExampleShapes(number=each.number, shapes=each.shapes, size=each.size) for each in order]
        self._case.opening.append(Examples(case=self._case.number, items=items, are_given=model.has_given_examples))

    def _take_all_examples(self) -> None:
        """The model is reviewed and stored again, since a held-back example may raise its peak memory."""
        self._case.examples = self._in_finals
        for entry in self._case.standing(self._case.staying):
            entry.stays, entry.stored = 0, None

    def run(self, rounds: Iterable[list[Entrant]]) -> None:
        """A round is taken only when the one before has raced, so it may depend on `board`."""
        self._scheduler.checking.check(self._case)  # That shows how large the inputs and the result are.
        for entrants in rounds:
            self._store(Heat(case=self._case.number, entered=entrants))
            self._waiting = list(entrants)
            while self._waiting:
                self._heat()
        if self._case.baseline and not self.board.entrants:
            self._race([], "heat")
        while not self._baseline_has_failed() and self._final():
            pass
        self._store(Heat(case=self._case.number, is_last=True))

    def _baseline_has_failed(self) -> bool:
        return bool(self._case.staying) and not self._case.standing(self._case.staying[:1])

    def _at_once(self, entrants: list[Entrant], own_process: bool) -> int:
        points = [entry.point for entry in self._case.entries.values()]
        data_bytes = max((each.facts.input_bytes + each.facts.output_bytes for each in points), default=0)
        # A configuration's code may turn out to need a process, which the next will need too.
        own_process = own_process or any(each.own_worker for each in points if self._tuned and each.configuration)
        sizes = (
            self._model.weight_bytes if self._model else 0,
            data_bytes,
            runs_backward(self._case.params),
            own_process,
        )
        return min(cost.fit_at_once(each.line.backend, *sizes) for each in entrants)

    def _in_the_first_heat(self) -> int:
        """A slow model's first recipe races alone, so that a ranking shows soon."""
        case = self._case
        call_seconds = case.entries[case.staying[0]].point.first_call_s if case.request.seeks_speed_ups else 0
        return 1 if (call_seconds or 0) > method.LONG_CALL_SECONDS else method.FIRST_HEAT

    def _heat(self) -> None:
        waiting = self._waiting
        if waiting[0].expected_setup_s:  # It races alone, so that no other result waits for its set-up.
            field = waiting[:1]
        else:
            quick = [each for each in waiting if not each.expected_setup_s]
            most = self._at_once(quick, any(each.own_process for each in quick))
            field = quick[: most if self.board.placings else min(most, self._in_the_first_heat())]
        is_everyone = len(field) == len(self.board.entrants)
        if is_everyone and (len(field) == 1 or all(each.own_process for each in field)):
            self._race(field, "final")  # A final would only repeat this heat.
        else:
            leader = None if self._case.baseline else self.board.leader
            self._race([self.board.entrants[leader], *field] if leader else field, "heat")
        self._waiting = [each for each in waiting if each.line not in self.board.placings]

    def _final(self) -> bool:
        """Hold the next final, or a tuning's rematch. False if none is due."""
        board, has_baseline = self.board, bool(self._case.baseline)
        if not board.seconds.keys() & board.entrants.keys():
            return False
        # Without a baseline a final needs two, and the heats have held one more than fit.
        at_once = self._at_once(list(board.entrants.values()), has_baseline) + (not has_baseline)
        finalists, first, leader = board.next_final(at_once), next(iter(board.sound), None), board.leader
        if finalists:
            self._race([board.entrants[line] for line in finalists], "final")
        elif not has_baseline and first and leader and first != leader and {first, leader} != board.rematch.keys():
            self._race([board.entrants[first], board.entrants[leader]], "rematch")
        else:
            return False
        return True

    def _budgets(self, stage: Stage) -> float:
        if self._case.baseline:  # Starting a finalist's process takes longer than several budgets.
            return method.MORE_BUDGETS if stage == "final" else 1
        in_a_heat = min(1, max(method.BUDGETS_IN_A_HEAT, _LEAST_BUDGETS_IN_ALL_HEATS / len(self.board.entrants)))
        return {"heat": in_a_heat, "final": method.BUDGETS_IN_A_FINAL, "rematch": 1}[stage]

    def _race(self, entrants: list[Entrant], stage: Stage) -> None:
        """Time a group of entrants, then unload them, so that memory holds one group at a time."""
        case, crew, lines = self._case, self._crew, [each.line for each in entrants]
        gives_figures = stage == ("final" if case.baseline else "rematch")
        if gives_figures and case.baseline:
            crew.start_afresh(lines)
        if gives_figures and case.examples != self._in_finals:
            self._take_all_examples()
        case.admit(entrants, self._budgets(stage))
        case.is_heat, first_block = not gives_figures, case.sampler.block
        case.on_checked = lambda: self._report(entrants, stage, is_due=False)
        self._report(entrants, stage)
        for entry in case.standing(lines) if self._baseline_has_failed() else ():
            entry.failure = Failed("skipped", "The model failed as written.")
        crew.start(entry.line for entry in case.standing(case.lines))
        for entry in case.standing(lines):
            if entry.entrant.steps and self._model:
                set_up(crew, case, entry, self._model, has_raced=entry.line in self.board.placings)
        self._scheduler.checking.check(case)
        if case.standing(lines) or not case.stays:  # Otherwise the baseline would be timed again for nothing.
            self._scheduler.stay(case)
        if self._model and self._model.has_score and case.request.seeks_speed_ups:
            self._score(is_final=gives_figures)
        model, sweeps_the_batch = self._model, any(map(model_source.is_batch_size, case.request.sweep))
        if model and (model.has_own_call or model.is_step or model.parts.generators or sweeps_the_batch):
            self._inspect(is_final=gives_figures)
        placings = [_placing(case.entries[line], first_block) for line in case.lines]
        self._store(Heat(case=case.number, stage=stage, placings=placings))
        for line in (each for each in lines if each != case.reference):
            crew.discard(line)

    def _score(self, is_final: bool) -> None:
        """After the timing, since the score's data may cause another compile. In a heat, only where it decides."""
        crew, limit = self._crew, _SCORE_SECONDS + self._case.request.timeout
        for entry in self._case.standing(self._case.lines):
            is_due = is_final or entry.line in self._case.staying or entry.outcome == "approximate"
            if is_due and entry.point.score is None and not self._baseline_has_failed():
                with crew.attempt(entry):
                    crew.load(entry.line)
                    entry.point.score = crew.ask(entry.line, messages.Score(entry.line.variant), limit)

    def _inspect(self, is_final: bool) -> None:
        crew = self._crew
        for entry in self._case.standing(self._case.lines):
            if (is_final or not entry.point.call) and not self._baseline_has_failed():
                with crew.attempt(entry):
                    crew.load(entry.line)
                    inspect = messages.Inspect(entry.line.variant)
                    entry.point.call = crew.ask(entry.line, inspect, crew.check_limit(entry.line))

    def _store(self, heat: Heat) -> None:
        heat.line = self._tuned
        self.board.add(heat)
        if heat.placings and self._case.baseline:
            self._journal.store(self._case, heat)
        else:
            self._journal.log_failures(self._case)
            self._journal.folder.append(*self._case.opening, heat)
            self._case.opening = []

    def _report(self, entrants: list[Entrant], stage: Stage, is_due: bool = True) -> None:
        case, journal, now = self._case, self._journal, time.perf_counter()
        if not (is_due or now > self._reported_at + _REPORT_SECONDS):
            return
        self._reported_at, count = now, len(self.board.entrants)
        left = sum(each.line not in self._crew.checked for each in self._waiting)
        place = journal.at(case.params)
        if self._tuned:
            doing = f"{left} of {count} configurations left" if left else "comparing the last few"
            return journal.report("running", f"Tuning {self._tuned.variant}{place} · {doing}")
        names = units.joined([each.line.variant for each in entrants] or ["the model"])
        doing = f"Timing {names} again" if stage == "final" and not self._waiting else f"Trying {names}"
        # Each entrant is taken to cost its expected set-up, and what the others have cost beyond theirs.
        spent, raced = now - self._began, [self.board.entrants[line] for line in self.board.placings]
        each_seconds = max(1, (spent - sum(each.expected_setup_s for each in raced)) / max(1, len(raced)))
        to_come = sum(each.expected_setup_s + each_seconds for each in self._waiting or entrants)
        to_come *= _TIME_TO_COME if self._waiting else 1
        cases = journal.grid.count
        journal.progress = max(journal.progress, (case.number + spent / (spent + to_come + 1)) / cases)
        to_come += (spent + to_come) * (cases - 1 - case.number)
        journal.report("running", f"{doing}{place} · {units.roughly(to_come)} left")
