"""A run's workers as the scheduler uses them: which one holds each line, and what it has loaded and built.

A worker may crash or be replaced at any time, so each step first does whatever its worker still lacks.
"""

import contextlib
import dataclasses
import os
import random
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..common import messages
from ..common.messages import TURN_FILE, Answer, Batch, Job, Message, Turn, WorkerSetup
from ..common.units import Params
from ..common.variables import shown_settings
from ..hardware import resources
from ..schema.records import Packages
from ..schema.request import Line, Request
from ..subjects import subject_of
from ..worker.timing.heap import PAGE, STEP
from .case import Case, Entry
from .planning import cost, plan
from .processes.handle import Failed, Worker
from .processes.pool import Pool, in_scratch
from .sampling import Series

# Time limits. The harness's own work, such as drawing and placing inputs, gets the first.
_HOUSEKEEPING_SECONDS = 600
_COMPARING_SECONDS = 20
_GPU_LIBRARY_LOADING_SECONDS = 20
_CANDIDATE_SETUP_SECONDS = 10


@dataclass
class _Held:
    """What one worker holds at the moment."""

    worker: Worker
    block: int | None = None
    examples: tuple[int, ...] = (0,)
    entered: set[str] = field(default_factory=set)
    built: set[str] = field(default_factory=set)
    called: set[str] = field(default_factory=set)


class Crew:
    def __init__(self, pool: Pool, request: Request) -> None:
        self._pool, self._request, self._subject = pool, request, subject_of(request)
        self._isolated: dict[Line, Mapping[str, str]] = {}
        """Lines whose code changed its process, with the variables that it set. Each has a worker of its own."""
        self._setups: dict[Line, WorkerSetup] = {}
        self._params: Params = {}
        self._entries: dict[Line, Entry] = {}
        self._key = secrets.randbits(127) | 1 if self._subject.hides_answers else 0

    @contextlib.contextmanager
    def at(self, case: Case) -> Iterator[None]:
        """Each worker loads the case when one of its lines first needs it."""
        changed = {axis for axis, value in self._params.items() if case.params.get(axis) != value}
        self._forget_setups_that_read(
            changed | {name for each in case.entries.values() for name in each.point.configuration}
        )
        self._case, self._params, self._entries = case, case.params, case.entries
        self._held: dict[WorkerSetup, _Held] = {}
        self._load_failures: dict[WorkerSetup, Failed] = {}
        self._restarted: set[Line] = set()
        self._used_by_entrants: set[WorkerSetup] = set()
        self.checked: set[Line] = set()
        """The lines that have been checked since the case was loaded."""
        self._core: int | None = None
        self._block, self.load_seconds = -1, 0.0
        with in_scratch():
            self._pool.scratch.mkdir(0o700, exist_ok=True)  # A cleaner may have removed it since the pool's last run.
            self._scratch = Path(tempfile.mkdtemp(dir=self._pool.scratch))
            (self._scratch / TURN_FILE).write_bytes(b"0")
        try:
            yield
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    @contextlib.contextmanager
    def attempt(self, entry: Entry) -> Iterator[None]:
        """A failure inside costs only this line."""
        try:
            yield
        except Failed as failure:
            self._fail(entry, failure)

    def _fail(self, entry: Entry, failure: Failed) -> None:
        entry.failure = failure
        self.place_afresh(entry.line)  # It may have written to the shared inputs before it failed.

    # Which worker

    def setup(self, line: Line) -> WorkerSetup:
        if line not in self._setups:
            self._setups[line] = usual = self._pool.usual(line.backend)
            entrant = self._entries[line].entrant if line in self._entries else self._subject.entrant(line)
            asked = self._subject.own_worker((entrant.variant, line.backend.framework))
            if asked or entrant.own_process or line in self._isolated:
                threads, env = asked or (None, {})
                env = {**env, **self._isolated.get(line, {})}
                # An adapter sets its framework's threads itself, which would override such a variable.
                counts = (int(env[name]) for name in resources.THREAD_VARIABLES if env.get(name, "").isdecimal())
                threads = threads or min(filter(None, counts), default=usual.threads)
                own = dataclasses.replace(usual, threads=threads, env=tuple(env.items()), only_for=line.variant)
                self._setups[line] = own
        return self._setups[line]

    def start_afresh(self, lines: list[Line]) -> None:
        """Give each of these a new process, and replace the workers that entrants have shared with the baseline."""
        self._pool.dismiss(*self._used_by_entrants)
        self._used_by_entrants.clear()
        for line in lines:
            self._isolated.setdefault(line, {})
            self._setups.pop(line, None)

    def discard(self, line: Line) -> None:
        """Unload a line that has left the race: end its own worker, or free what it held in a shared one."""
        setup = self.setup(line)
        self.checked.discard(line)
        if setup.only_for:
            self._pool.dismiss(self._setups.pop(line))
            self._isolated.pop(line, None)
            self._restarted.discard(line)
        elif self.holds(line):
            self._used_by_entrants.add(setup)
            for names in (self._held[setup].built, self._held[setup].called):
                names.discard(line.variant)
            with contextlib.suppress(Failed):
                self.ask(line, messages.Discard(line.variant))

    def start(self, lines: Iterable[Line]) -> None:
        """Start these lines' workers side by side. A message to one would pause the others in their imports."""
        for worker in [self._pool.worker(self.setup(line)) for line in lines]:
            worker.facts()

    def restarts_with_the_case(self, line: Line) -> bool:
        """A setup that reads an axis may ask for other settings at each case, so its worker must forget the last."""
        varying = {*self._params, *self._case.entries[line].point.configuration}
        return bool(self.setup(line).only_for and self._subject.setup_reads(line.written) & varying)

    def _forget_setups_that_read(self, axes: set[str]) -> None:
        for line, setup in list(self._setups.items()):
            if setup.only_for and axes & self._subject.setup_reads(line.written):
                self._pool.dismiss(self._setups.pop(line))
                if line in self._isolated:
                    self._isolated[line] = {}

    def is_candidate(self, line: Line) -> bool:
        return self._subject.is_candidate(line.variant)

    def note_changes(self, entry: Entry) -> messages.Changes | None:
        """Record the settings that a line's code has changed in its process. Replacing our own code makes it wrong."""
        line, setup, worker = entry.line, self.setup(entry.line), self.holds(entry.line)
        changes = self.ask(line, messages.ReportChanges()) if self._subject.own_code and worker else None
        if worker and setup.own_defaults:  # Such as a compiler's pool, or what a candidate has started.
            worker.adopt_children()
        threads = {"threads": str(setup.threads)} if setup.threads != self._pool.usual(line.backend).threads else {}
        settings = shown_settings(threads | dict(setup.env) | (changes.ran_with if changes else {}), dict(setup.env))
        entry.point.ran_with = {name: value[:200] for name, value in settings.items()}
        entry.point.own_worker = bool(setup.only_for)
        if not changes:
            return None
        self._case.modules |= changes.modules
        if name := changes.replaced_in_the_harness:
            self._pool.dismiss(setup)
            raise Failed("wrong", f"It replaces {name}, which the check or the timing relies on. Leave that as it is.")
        return changes

    def _moves_out(self, entry: Entry) -> bool:
        """Give a line a worker of its own if its setup or first call changed the process. True if it did."""
        changes = self.note_changes(entry)
        if not changes:
            return False
        line, setup = entry.line, self.setup(entry.line)
        # Once a case is enough, or a variable that holds the time would restart it for ever.
        if line in self._restarted or not (changes.variables if setup.only_for else changes.could_affect_others):
            return False
        self._pool.dismiss(self._setups.pop(line))
        # Most variables count only if they are there from the start.
        self._isolated[line] = {**self._isolated.get(line, {}), **changes.variables}
        self._restarted.add(line)
        return True

    # Time limits

    def _first_call_limit(self, line: Line) -> float:
        loading = 0 if line.backend.device == "cpu" else _GPU_LIBRARY_LOADING_SECONDS
        # A model's recipe may export it in its first call.
        lazy = self._subject.setup_seconds if self._entries[line].entrant.source else 0
        return self._request.timeout + max(line.backend.traits.compile_seconds, loading, lazy)

    def _with_setup(self, limit: float, line: Line | None = None) -> float:
        """A user's inputs and setup may never end, but may well take longer than one call."""
        if line and self.is_candidate(line):  # Among many, some hang, and compiling does not count.
            return limit + _CANDIDATE_SETUP_SECONDS
        return limit + self._subject.setup_seconds if self._subject.own_code else _HOUSEKEEPING_SECONDS

    @property
    def turn_limit(self) -> float:
        """For one call on each example."""
        return self._request.timeout * len(self._case.examples) + 1

    def check_limit(self, line: Line) -> float:
        """For each of the check's calls, with the setup before it and the comparing after it."""
        return self._first_call_limit(line) + _COMPARING_SECONDS if self._subject.own_code else _HOUSEKEEPING_SECONDS

    # Loading and building

    def ask(self, line: Line, message: Message[Answer], timeout: float = _HOUSEKEEPING_SECONDS) -> Answer:
        answer = self._pool.ask(self._held[self.setup(line)].worker, message, timeout)
        if isinstance(answer, messages.Step):  # In a removed folder the reference's answer would pass for missing.
            with in_scratch():
                (self._scratch / TURN_FILE).stat()
        return answer

    def holds(self, line: Line) -> Worker | None:
        held = self._held.get(self.setup(line))
        return held.worker if held and held.worker.alive else None

    def _job(self, line: Line) -> Job:
        request, subject = self._request, self._subject
        return Job(
            workload=subject.workload,
            subject=subject.for_worker(self.setup(line).only_for),
            params=self._params,
            dtype=request.dtype_at(self._params),
            seed=request.seed,
            folder=(request.folder or os.getcwd()) if subject.own_code else "",
            cache=request.cache,
            scratch=str(self._scratch),
            key=0 if self.is_candidate(line) else self._key,
            # Later, the workers that have loaded the case would count against it.
            free_bytes=0 if self.checked or not subject.hides_answers else cost.free_bytes(line.backend),
            is_profiled=self._case.is_profiled,
        )

    def _enter(self, entry: Entry) -> None:
        line, entrant = entry.line, entry.entrant
        parameters = entry.point.configuration
        parameters = parameters or next(iter(plan.configurations_of(self._request, line, self._params)), {})
        if parameters or entrant.source:
            self.ask(line, messages.Enter(line.variant, entrant.variant, parameters, entrant.source))

    def load(self, line: Line, with_buffers: bool = False) -> _Held:
        setup = self.setup(line)
        if failure := self._load_failures.get(setup):
            raise failure
        worker, held = self._pool.worker(setup), self._held.get(setup)
        try:
            if held is None or held.worker is not worker:
                held = self._held[setup] = _Held(worker)
                start = time.perf_counter()
                self.ask(line, messages.Load(self._job(line)), self._with_setup(self._request.timeout))
                self.load_seconds += time.perf_counter() - start
            if held.examples != self._case.examples:
                self.ask(line, messages.UseExamples(self._case.examples), self._with_setup(self._request.timeout))
                held.examples, held.block = self._case.examples, None
            if line.variant not in held.entered:
                self._enter(self._entries[line])
                held.entered.add(line.variant)
            if with_buffers and held.block != self._block:
                # Anywhere in a page, but alike in every worker.
                offset = random.Random(f"{self._scratch}/{self._block}").randrange(0, PAGE, STEP)
                self.ask(line, messages.Place(offset))
                held.block, held.built = self._block, set()
        except Failed as failure:
            if failure.outcome != "crashed":  # It would fail in the same way for every variant.
                self._load_failures[setup] = failure
            raise
        return held

    def place_afresh(self, line: Line) -> None:
        """Its worker gets new buffers, and builds its variants again, before their next turn."""
        if held := self._held.get(self.setup(line)):
            held.block = None

    def build(self, entry: Entry, rehearsed: bool = False) -> None:
        line, held = entry.line, self.load(entry.line, with_buffers=True)
        if line.variant not in held.built:
            limit = self._first_call_limit(line)
            self.ask(line, messages.Build(line.variant, entry.point.facts), self._with_setup(limit, line))
            held.built.add(line.variant)
            # The first call after a build may compile, or ask a GPU's driver for memory.
            is_new = self._subject.own_code and not (self._subject.keeps_builds and line.variant in held.called)
            if rehearsed or is_new or line.backend.traits.rehearses or line.backend.device != "cpu":
                self.ask(line, messages.Rehearse(line.variant), limit + 1)
                held.called.add(line.variant)

    def first_call(self, entry: Entry) -> None:
        line, point = entry.line, entry.point
        held, limit = self.load(line, with_buffers=True), self._first_call_limit(line)
        try:
            seconds = self.ask(line, messages.FirstCall(line.variant, limit), self._with_setup(limit, line))
        except Failed:
            self.note_compiler_stops(entry)
            if not self._moves_out(entry):
                raise
        else:
            self.note_compiler_stops(entry)
            held.built.add(line.variant)
            held.called.add(line.variant)
            if not self._moves_out(entry):
                point.first_call_s = point.first_call_s or max(seconds, 1e-9)
                return
        self.first_call(entry)

    def note_compiler_stops(self, entry: Entry) -> None:
        """A later first call finds its code compiled, and logs nothing."""
        if self.holds(entry.line):
            with contextlib.suppress(Failed):
                logged = self.ask(entry.line, messages.ListCompilerStops(entry.line.variant))
                entry.point.compiler_stops = list(dict.fromkeys([*entry.point.compiler_stops, *logged]))

    def study(self, reference: Line, trial: str, timeout: float) -> None:
        """Have the reference run in a trial. That sets its code up anew, so it must be built again for timing."""
        held = self.load(reference)
        held.built.discard(reference.variant)
        self.ask(reference, messages.Study(trial), timeout)

    def packages(self, line: Line) -> Packages:
        found = self.ask(line, messages.ListPackages())
        return Packages.model_validate({"environment": line.backend.python, "packages": found})

    def free_references(self, backend: str) -> None:
        for setup, held in self._held.items():
            if setup.backend == backend and setup not in self._load_failures and held.worker.alive:
                with contextlib.suppress(Failed):
                    self._pool.ask(held.worker, messages.FreeReference(), _HOUSEKEEPING_SECONDS)

    # What the sampler asks for

    def _is_built(self, entry: Entry, rehearsed: bool = False) -> bool:
        if not entry.failure:
            with self.attempt(entry):
                self.build(entry, rehearsed)
        return not entry.failure

    def reallocate(self, line: Line, block: int) -> bool:
        is_first, self._block = self._block != block, block
        if not self._is_built(self._case.entries[line]):
            return False
        # For this block every worker wakes on one core. The system's own choice sticks, and its twin gives a second
        # view of the machine at no risk of a slower kind of core or of distant memory.
        has_company = len({entry.series.worker for entry in self._case.standing(self._case.lines)}) > 1
        if is_first and has_company and (chosen := self._held[self.setup(line)].worker.last_core()) is not None:
            self._core = random.choice(resources.with_its_twin(chosen))
        return True

    def batches(self, turns: list[Series]) -> list[Batch | None]:
        entries = [self._case.entries[series.line] for series in turns]
        while standing := [entry for entry in entries if not entry.failure]:
            # Builds nothing, unless the worker was replaced or a failure may have spoilt its inputs.
            if not all(self._is_built(entry, rehearsed=True) for entry in dict.fromkeys(standing)):
                continue
            try:
                timed = iter(self._time(standing))
            except Failed as failure:
                with in_scratch():
                    self._fail(standing[int((self._scratch / TURN_FILE).read_bytes())], failure)
            else:
                return [None if entry.failure else next(timed) for entry in entries]
        return [None] * len(turns)

    def _time(self, entries: list[Entry]) -> list[Batch]:
        clock = self._request.clock
        turns = [
            Turn(each.line.variant, each.point.clock or clock, each.series.pace.calls, each.series.pace.lead_in)
            for each in entries
        ]
        limit = self.turn_limit + 2 * sum(entry.series.pace.turn_seconds for entry in entries)
        # Not truncated, which some file systems answer with a slow flush. Positions grow, so each covers the last.
        with in_scratch(), (self._scratch / TURN_FILE).open("r+b") as marker:
            marker.write(b"0".ljust(8))
        return self.ask(entries[0].line, messages.Time(turns, self._core), limit)
