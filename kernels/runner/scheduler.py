"""The life of a case: load, check, warm up, sample, decide. Every sample in the product is taken here."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping

from ..analysis import stats, stopping
from ..analysis.stopping import Need, Question
from ..common import messages, method
from ..common.messages import Clock, runs_backward
from ..common.model_facts import ModelFacts
from ..schema.backend import Backend
from ..schema.records import BackendFacts
from ..schema.request import Line, Request
from ..subjects import subject_of
from ..worker.timing.fresh_memory import could_matter
from .case import Case, Entry
from .checking import Checking
from .crew import Crew
from .processes.conditions import Watch
from .processes.handle import Failed
from .processes.pool import Pool
from .sampling import Pace


class Scheduler:
    def __init__(
        self,
        pool: Pool,
        request: Request,
        watched: bool = False,
        before_timing: Callable[[Case], object] = lambda _: None,
    ) -> None:
        """`watched` says that someone waits at a dashboard for the first points."""
        self.pool, self.request, self.subject = pool, request, subject_of(request)
        self.watched, self._before_timing = watched, before_timing
        self.crew = Crew(pool, request)
        self.checking = Checking(self.crew, self.subject)

    def race(self, cases: Iterable[Case], count: int = 1) -> Iterator[Case]:
        """Load and time each of `count` cases, and yield it whenever it has new samples.

        A case that is cheap to load again is sampled in several stays, so that its samples span the whole run.
        """
        waiting: deque[Case] = deque()
        unfinished = count
        later = iter(lambda: waiting.popleft() if waiting else None, None)
        for position, case in enumerate(itertools.chain(cases, later)):
            with self.crew.at(case):
                self.stay(case, is_first=not position, has_company=unfinished > 1)
                if self.subject.own_code and case.stays == 1:
                    self._time_on_fresh_memory(case)
            yield case
            if case.due:
                waiting.append(case)
            else:
                unfinished -= 1

    def stay(self, case: Case, is_first: bool = False, has_company: bool = False) -> None:
        """Check, warm up, sample and review the lines that are due, while the crew is at their case."""
        visited, first_timed = set(case.due), [entry for entry in case.standing(case.due) if not entry.stays]
        # A baseline that has stayed loaded since an earlier heat was reviewed then.
        reviewed = {line for line in self.crew.checked if case.entries[line].stays}
        self.checking.check(case)
        needs_review = self.subject.own_code or first_timed
        self._before_timing(case)
        start = time.perf_counter()
        if needs_review:
            self._warm_up(case)
        if has_company and not case.stays:
            case.can_wait = self._can_wait(case, time.perf_counter() - start, is_first)
        visited |= self._sample(case, is_once=case.can_wait and has_company)
        if needs_review:
            self.checking.review(case, [line for line in case.lines if line in visited - reviewed])
        if first_timed and case.request.max_memory:  # The review has shown who fits, and so who must be told apart.
            case.due = decide(case)
        if any(not entry.stored for entry in first_timed):
            self._list_packages(case)
        for line in case.lines:
            case.entries[line].stays += 1
        case.due = [entry.line for entry in case.standing(case.due)]
        case.stays += 1

    def _sample(self, case: Case, is_once: bool = False) -> set[Line]:
        """Sample until the stopping rule is satisfied, and return the lines sampled. A new leader can reopen any."""
        watch, visited = Watch(self.pool), set[Line]()
        while due := case.standing(case.due):
            visited |= set(case.due)
            case.sampler.visit([entry.series for entry in due], self.crew)
            case.due = decide(case, overtime=not (self.watched and case.is_hurried))
            if is_once:
                break
        case.conditions = watch.conditions(case.number)
        return visited

    def survey(self, case: Case, backends: Mapping[Backend, BackendFacts]) -> ModelFacts | None:
        """Describe the model, while the crew is at its case. None if it fails as written."""
        for entry in case.entries.values():
            reason = backends[entry.line.backend].reason
            if reason:
                entry.failure = Failed("error", reason)
        for entry in case.standing(case.lines[:1]):
            with self.crew.attempt(entry):
                self.crew.load(entry.line)
                return self.crew.ask(entry.line, messages.Survey(), self.crew.check_limit(entry.line))
        return None

    def _clock(self, case: Case) -> Clock:
        """Choose one clock for all lines. If any needs untimed work between its calls, all are timed call by call."""
        restores_inputs = self.subject.own_code and any(
            entry.point.facts.changes_inputs and entry.line.backend.device == "cpu"
            for entry in case.standing(case.lines)
        )
        needs_gaps = restores_inputs or runs_backward(case.params)
        return Clock.EACH if needs_gaps and self.request.clock is Clock.BATCH else self.request.clock

    def _warm_up(self, case: Case) -> None:
        for entry in case.standing(case.due):
            reason = entry.line.backend.why_untimed
            if reason:
                found = "is right" if entry.point.facts.check in ("passed", "properties") else "was not compared"
                found = "is approximate" if entry.outcome == "approximate" else found
                entry.failure = Failed("unsupported", f"It ran, and its result {found}. {reason}")
                entry.is_only_checked = True
        clock, standing = self._clock(case), case.standing(case.due)
        for entry in standing:
            entry.point.clock, entry.series.worker = entry.point.clock or clock, self.crew.setup(entry.line)
            # Checking one variant may have made the compiler forget another.
            if self.subject.own_code:
                self.crew.place_afresh(entry.line)
        is_one_worker = len({self.crew.setup(entry.line) for entry in case.standing(case.lines)}) == 1
        on_a_cpu = method.BATCH_SECONDS_IN_ONE_WORKER if is_one_worker else method.BATCH_SECONDS_IN_SEVERAL_WORKERS
        for entry in standing:
            seconds = on_a_cpu if entry.line.backend.device == "cpu" else method.BATCH_SECONDS_ON_A_GPU
            seconds = max(seconds, case.request.budget / method.MOST_BATCHES_IN_A_BUDGET)
            with self.crew.attempt(entry):
                self.crew.build(entry)
                warm_up = messages.WarmUp(entry.line.variant, entry.point.clock or clock, seconds)
                call_seconds, most_calls = self.crew.ask(entry.line, warm_up, self.crew.turn_limit)
                entry.series.pace = Pace(seconds, call_seconds, most_calls, len(case.examples))

    def _can_wait(self, case: Case, warming_seconds: float, is_first: bool) -> bool:
        """Whether it is cheap enough to load this case again for each of its later visits."""
        standing = case.standing(case.due)
        seconds = self.crew.load_seconds
        if self.subject.own_code:  # Checking the first draw again takes about half of what the whole check took.
            seconds += warming_seconds + sum(entry.check_seconds for entry in case.entries.values()) / 2
        if any(
            self.crew.restarts_with_the_case(each.line) or each.line.backend.traits.compiles_calls for each in standing
        ):
            seconds = math.inf
        # Someone waits for a watched run's first points, so that case may cost more to come back to.
        share = method.VISITS - 1 if self.watched and is_first else method.RESUMING_SHARE
        return not case.is_hurried and (method.VISITS - 1) * seconds < share * case.request.budget * len(standing)

    def _list_packages(self, case: Case) -> None:
        """Record what the code imported in each environment that the user named, so the gate can tell them apart."""
        by_worker = {self.crew.setup(each.line): each for each in case.standing(case.lines) if each.line.backend.python}
        for entry in (each for each in by_worker.values() if self.crew.holds(each.line)):
            with self.crew.attempt(entry):
                case.packages.append(self.crew.packages(entry.line))

    def _time_on_fresh_memory(self, case: Case) -> None:
        def could_be_slower(entry: Entry, faults: float) -> bool:
            point, seconds = entry.point, entry.series.pace.call_seconds
            is_on_cpu = entry.line.backend.device == "cpu"
            return is_on_cpu and could_matter(point.peak_bytes or 0, point.facts.output_bytes, seconds, faults)

        for entry in case.standing(case.lines):
            faults = stats.faults_per_call(entry.series.samples) or 0
            if could_be_slower(entry, faults):
                with self.crew.attempt(entry):
                    self.crew.build(entry, rehearsed=True)
                    timing = messages.TimeOnFreshMemory(entry.line.variant, faults)
                    entry.point.on_fresh_memory = self.crew.ask(entry.line, timing, self.crew.check_limit(entry.line))


def decide(case: Case, overtime: bool = True) -> list[Line]:
    """The lines of the pairs that the stopping rule leaves open, and that there is still time for."""
    request, series = case.request, {entry.line: entry.series for entry in case.standing(case.lines)}
    samples, exact = {line: each.samples for line, each in series.items()}, case.exact_lines()
    peaks = {line: case.entries[line].point.peak_bytes for line in exact}
    contenders = [line for line in exact if peaks[line] is None or request.fits(peaks[line])]
    if case.is_heat and not case.baseline:
        needs = stopping.open_pairs(samples, {}, contenders or list(samples), Question.verdict_only(request.margin))
    elif request.stop_early:
        baseline = case.baseline or next(iter(exact), None)
        bases = {line: request.twin(line, case.base_environment) or baseline for line in series}
        needs = stopping.open_pairs(
            samples, bases, [] if case.base_environment or case.is_heat else contenders, case.question
        )
    else:
        needs = {(line, line): Need.BUDGET for line in series}
    return case.sampler.affordable(needs, series, overtime and not case.is_heat)
