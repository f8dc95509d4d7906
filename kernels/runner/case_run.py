"""One stay at a case, as the runner drives it: check every line, then time those that passed."""

import functools
import math
import random
import time
from collections.abc import Mapping
from pathlib import Path

from ..analysis import stats
from ..hardware import resources
from ..model.units import Params
from ..records import Measured, Profile, Sample
from ..request import Line, Request
from ..subjects import subject_of
from ..worker.bench import TURN_FILE
from ..worker.timing.fresh_memory import could_matter
from .blocks import Batch, Series
from .case_workers import CaseWorkers, LineState
from .checking import Checking, Probed
from .isolation import Isolation
from .pace import Pace
from .processes.pool import Pool, in_scratch
from .processes.remote import Failed
from .sampler import Sampler

# The shorter a batch, the less the machine changes between it and its pair. But it must be long enough to
# hide a thread pool's wake-up after another worker's turn, and on a GPU the wait.
_BATCH_SECONDS = {"one worker": 0.0005, "several workers": 0.002, "gpu": 0.004}
# A large budget gets longer batches, so that its samples stay quick to store and to read.
_MOST_BATCHES = 4000


class CaseRun:
    def __init__(
        self, pool: Pool, request: Request, params: Params, lines: list[Line], isolation: Isolation | None = None
    ) -> None:
        self._request, self._params, self._raced, self._subject = request, params, lines, subject_of(request)
        self._isolation = isolation or Isolation(pool, self._subject)
        self._workers = CaseWorkers(pool, request, params, self._isolation)
        self.states, self.modules = self._workers.states, self._workers.modules
        self._reference: Line | None = None
        self._checking = Checking(self._workers, None)
        self.budget = request.budget
        self._core: int | None = None
        self._warming_seconds = 0.0

    def _has_several_workers(self) -> bool:
        timed = (line for line in self._raced if not line.backend.why_untimed)
        return len(set(map(self._workers.setup, timed))) > 1

    def _warm_up(self, line: Line) -> None:
        state = self.states[line]
        self._workers.build(line, warm=self._needs_rehearsal(line))
        company = "several workers" if self._has_several_workers() else "one worker"
        seconds = _BATCH_SECONDS[company if self._workers.setup(line).device == "cpu" else "gpu"]
        seconds = max(seconds, self.budget / _MOST_BATCHES)
        found = self._workers.ask(
            line, "warm_up", self._request.timeout + 1, variant=line.variant, batch_seconds=seconds
        )
        state.pace = Pace(seconds, *found)

    def _standing(self) -> list[Line]:
        return [line for line in self._raced if self.states[line].failure is None]

    def check(self, reference: Line | None, probed: Probed | None = None, is_thorough: bool = True) -> None:
        """The reference goes first, even if it does not race. Then one worker after another, so that one expected
        result is held at a time."""
        self._reference, self._checking = reference, Checking(self._workers, reference)
        lines = list(dict.fromkeys([reference, *self._raced])) if reference else self._raced
        for backend in dict.fromkeys(line.backend for line in lines):
            due = [line for line in lines if line.backend == backend]
            for line in due:
                self._workers.attempt(line, self._checking.qualify, is_thorough)
            if is_thorough:
                self._checking.probe(due, self._params, set() if probed is None else probed)
            self._workers.free_references(backend)

    def warm_up(self) -> None:
        start = time.perf_counter()
        for line in self._standing():
            if reason := line.backend.why_untimed:
                state = self.states[line]
                found = "is right" if state.facts.check in ("passed", "properties") else "was not compared"
                found = "is approximate" if state.approximate else found
                self.states[line].failure = Failed("unsupported", f"It ran, and its result {found}. {reason}")
        if self._subject.own_code:  # Checking one variant may have made the compiler forget another.
            for line in self._standing():
                self._workers.place_afresh(line)
        for line in self._standing():
            self._workers.attempt(line, self._warm_up)
        self._warming_seconds += time.perf_counter() - start

    def resume(self, states: dict[Line, LineState], reference: Line | None) -> None:
        """Come back to a case. A user's inputs need not be the same twice, so that code is checked again."""
        if self._subject.own_code:
            self.check(reference, is_thorough=False)
            for line, state in self.states.items():
                state.facts.follows_inputs = line in states and states[line].facts.follows_inputs
            self.warm_up()
        else:
            self.states |= states

    def seconds_to_resume(self) -> float:
        if any(
            self._isolation.follows_the_case(line) or line.backend.traits.compiles_calls for line in self._standing()
        ):
            return math.inf
        if not self._subject.own_code:
            return self._workers.load_seconds
        # Checking the first draw again takes about half of what the whole check took.
        return self._workers.load_seconds + self._warming_seconds + self._checking.seconds / 2

    def sampler(self, baseline: Line | None, earlier: Mapping[Line, list[Sample]] | None = None) -> Sampler:
        """For the lines that have warmed up."""
        all_series = [
            Series(line, state.pace.turn_seconds, self._workers.setup(line), can_win=not state.approximate)
            for line in self._standing()
            for state in [self.states[line]]
        ]
        rng = random.Random(f"{self._request.seed}/{self._params}")
        return Sampler(all_series, self._request, baseline, rng, earlier=earlier)

    def reallocate(self, line: Line, block: int) -> bool:
        is_first, self._workers.block = self._workers.block != block, block
        if self.states[line].failure or not self._workers.attempt(
            line, self._workers.build, warm=self._needs_rehearsal(line)
        ):
            return False
        # For this block every worker wakes on one core. The system's own choice sticks, and its twin gives a second
        # view of the machine at no risk of a slower kind of core or of distant memory.
        if is_first and self._has_several_workers() and (chosen := self._workers.last_core(line)) is not None:
            self._core = random.choice(resources.with_its_twin(chosen))
        return True

    def _needs_rehearsal(self, line: Line) -> bool:
        """Whether its first call after a build may compile, or ask a GPU's driver for memory."""
        backend = line.backend
        return self._subject.own_code or backend.traits.rehearses or backend.device != "cpu"

    def batches(self, lines: list[Line]) -> list[Batch | None]:
        while lines:
            # Builds nothing, unless the worker was replaced or a failure may have spoilt its inputs.
            if not all(
                self._workers.attempt(line, self._workers.build, warm=True)
                for line in self._standing()
                if line in lines
            ):
                continue
            standing = [line for line in lines if self.states[line].failure is None]
            try:
                timed = iter(self._time(standing) if standing else ())
            except Failed as failure:
                with in_scratch():
                    position = int(Path(self._workers.scratch, TURN_FILE).read_bytes())
                self._workers.fail(standing[position], failure)
            else:
                return [next(timed) if line in standing else None for line in lines]
        return []

    def _time(self, lines: list[Line]) -> list[Batch]:
        paces = [self.states[line].pace for line in lines]
        turns = [(line.variant, pace.calls, pace.lead_in) for line, pace in zip(lines, paces, strict=True)]
        limit = self._request.timeout + 1 + 2 * sum(pace.turn_seconds for pace in paces)
        # Not truncated, which some file systems answer with a slow flush. Positions grow, so each covers the last.
        with in_scratch(), Path(self._workers.scratch, TURN_FILE).open("r+b") as marker:
            marker.write(b"0".ljust(8))
        taken = [Batch(*each) for each in self._workers.ask(lines[0], "batches", limit, turns=turns, core=self._core)]
        for pace, (_, calls, lead_in), batch in zip(paces, turns, taken, strict=True):
            pace.follow(batch.cost / (calls + lead_in))
        return taken

    def review(self, is_first: bool = True) -> None:
        """After a visit, while each variant is as its last batch left it. A point keeps the first one's facts."""
        for line in self._standing():
            if not self.states[line].later_failure:
                self._workers.attempt(line, self._checking.review, is_first)

    def _try_fresh_memory(self, line: Line, samples: list[Sample]) -> None:
        state = self.states[line]
        faults = stats.faults_per_call(samples) or 0
        if could_matter(state.peak_bytes or 0, state.facts.output_bytes, state.pace.call_seconds, faults):
            self._workers.build(line, warm=True)
            state.on_fresh_memory = self._workers.ask(
                line, "on_fresh_memory", self._workers.check_limit(line), variant=line.variant, usual_faults=faults
            )

    def try_fresh_memory(self, sampler: Sampler) -> None:
        """After the review, which finds the peak memory."""
        for series in sampler.series:
            if not self.states[series.line].failure and self._workers.setup(series.line).device == "cpu":
                self._workers.attempt(series.line, self._try_fresh_memory, series.samples)

    def points(self, case: int, sampler: Sampler) -> list[Measured]:
        if not (self._reference and self.states[self._reference].facts.answer_changes):
            for state in self.states.values():
                state.failure = state.failure or state.later_failure
        samples = {series.line: series.samples for series in sampler.series}
        return [self._measured(line, case, samples.get(line, [])) for line in self._raced]

    def failures(self) -> dict[Line, Failed]:
        return {line: state.failure for line, state in self.states.items() if state.failure}

    def _notes(self, line: Line) -> list[str]:
        state, notes = self.states[line], list(self.states[line].notes)
        if state.facts.changes_inputs:
            notes.append("It changes its inputs, so it ran on private copies that were restored, untimed.")
        if state.facts.returns_early:
            notes.append(
                "Its result is computed in the background or on demand, so each call was timed until it was ready."
            )
        if self._reference and self._reference not in self._raced and (failure := self.states[self._reference].failure):
            notes.append(f"Unchecked, because the reference {self._reference.variant} failed. {failure.reason}")
        return notes

    def _measured(self, line: Line, case: int, samples: list[Sample]) -> Measured:
        state = self.states[line]
        point = functools.partial(
            Measured,
            line=line,
            case=case,
            ran_with=self._isolation.ran_with(line, state.changed),
            own_worker=bool(self._workers.setup(line).only_for),
        )
        if failure := state.failure:
            return point(outcome=failure.outcome, reason=failure.reason, error=failure.error)
        if self._reference and line != self._reference:  # It speaks of the check, so every checked point carries it.
            state.facts.passing_input = self.states[self._reference].facts.passing_input
        return point(
            outcome="approximate" if state.approximate else "ok",
            reason=state.approximate,
            first_call_s=max(state.first_call_s or 0, 1e-9),
            facts=state.facts,
            notes=self._notes(line),
            samples=samples,
            error=state.error,
            peak_bytes=state.peak_bytes,
            on_fresh_memory=state.on_fresh_memory,
        )

    def profile(self, point: Measured) -> Profile:
        line = point.line
        self.states[line].facts = point.facts
        try:
            if point.own_worker and not self._workers.setup(line).only_for:  # Its first call finds again what it needs.
                self._workers.first_call(line)
                self._workers.place_afresh(line)
            self._workers.build(line, warm=True)
            return Profile(**self._workers.ask(line, "profile", variant=line.variant))
        except Failed as failure:
            self._workers.fail(line, failure)
            return Profile(failure=failure.reason)

    def close(self) -> None:
        self._workers.close()
