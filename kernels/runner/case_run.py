"""One case of a run, as the runner drives it: check every line, then sample those that passed."""

import contextlib
import dataclasses
import functools
import os
import random
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..backend import Backend
from ..model.messages import Job, WorkerSetup
from ..model.records import Measured, Profile, ResultFacts, Sample
from ..model.request import Line, Request
from ..subjects import subject_of
from ..worker.bench import TURN_FILE
from . import sampler
from .isolation import Isolation
from .pool import Pool
from .remote import Failed, Worker

# For the harness's own work: drawing, placing and checking.
_HOUSEKEEPING_SECONDS = 600
_SETUP_SECONDS = 5
_CHECK_SECONDS = 60
# A longer call is not changed by what the caches held before it, so it needs no lead-in.
_LONG_CALL_SECONDS = 0.02
# The shorter a batch, the less the machine changes between it and its pair. But it must be long enough to
# hide a thread pool's wake-up after another worker's turn, and on a GPU the wait.
_BATCH_SECONDS = {"one worker": 0.0005, "several workers": 0.002, "gpu": 0.004}


@dataclass
class _Held:
    """What one worker holds at the moment."""

    worker: Worker
    block: int | None = None
    built: set[str] = field(default_factory=set)


@dataclass
class _LineState:
    first_call_s: float | None = None
    facts: ResultFacts = field(default_factory=ResultFacts)
    notes: list[str] = field(default_factory=list)
    calls: int = 1
    call_seconds: float = 0.0
    failure: Failed | None = None
    error: float | None = None
    peak_bytes: int | None = None
    changed: dict[str, str] = field(default_factory=dict)
    later_failure: Failed | None = None
    """What the check after sampling found, which counts only if the reference's own answer stayed the same."""

    @property
    def lead_in(self) -> int:
        return 0 if self.call_seconds > _LONG_CALL_SECONDS else max(1, self.calls // 4)

    @property
    def turn_seconds(self) -> float:
        return (self.calls + self.lead_in) * self.call_seconds


class CaseRun:
    def __init__(
        self, pool: Pool, request: Request, case: int, lines: list[Line], isolation: Isolation | None = None
    ) -> None:
        self._pool, self._request, self._case = pool, request, case
        self._subject, params = subject_of(request), request.grid().cases[case]
        self._entries = {line: _LineState() for line in lines}
        self._raced = lines
        self._reference: Line | None = None
        self._isolation = isolation or Isolation(pool, self._subject)
        self._setup = functools.cache(self._isolation.setup)
        self.modules: dict[str, str] = {}
        self._held: dict[WorkerSetup, _Held] = {}
        self._load_failures: dict[WorkerSetup, Failed] = {}
        self._block = -1
        self._scratch = tempfile.mkdtemp(dir=pool.scratch)
        Path(self._scratch, TURN_FILE).touch()
        self._job = Job(
            workload=self._subject.workload,
            subject=self._subject.for_worker(),
            params=params,
            dtype=request.dtype_at(params),
            scratch=self._scratch,
            folder=(request.folder or os.getcwd()) if self._subject.own_code else "",
            **request.model_dump(include={"seed", "clock", "cache"}),
        )

    def _ask(self, line: Line, command: str, timeout: float = _HOUSEKEEPING_SECONDS, **arguments: Any) -> Any:
        return self._pool.ask(self._held[self._setup(line)].worker, command, timeout, **arguments)

    def _first_call_limit(self, line: Line) -> float:
        backend = Backend.parse(line.backend)
        # A GPU library loads its kernels when they are first used.
        return self._request.timeout + max(backend.traits.compile_seconds, 0 if backend.device == "cpu" else 20)

    def _untimed_limit(self, limit: float) -> float:
        """A user's inputs and setup may never end, but may well take longer than one call."""
        return limit + _SETUP_SECONDS if self._subject.own_code else _HOUSEKEEPING_SECONDS

    def _ready(self, line: Line) -> _Held:
        """The line's worker with this block's buffers, whatever has happened to it since its last turn."""
        if failure := self._load_failures.get(self._setup(line)):
            raise failure
        worker, held = self._pool.worker(self._setup(line)), self._held.get(self._setup(line))
        try:
            if held is None or held.worker is not worker:
                held = self._held[self._setup(line)] = _Held(worker)
                self._ask(line, "load", self._untimed_limit(self._request.timeout), **dataclasses.asdict(self._job))
            if held.block != self._block:
                self._ask(line, "place")
                held.block, held.built = self._block, set()
        except Failed as failure:
            if failure.outcome != "crashed":  # It would fail in the same way for every variant.
                self._load_failures[self._setup(line)] = failure
            raise
        return held

    def _build(self, line: Line, warm: bool) -> None:
        held = self._ready(line)
        if line.variant not in held.built:
            entry, limit = self._entries[line], self._first_call_limit(line)
            needs = entry.facts.model_dump(include={"changes_inputs", "setup_changes_inputs", "returns_early"})
            self._ask(line, "build", self._untimed_limit(limit), variant=line.variant, needs=needs)
            held.built.add(line.variant)
            if warm:
                self._ask(line, "rehearse", limit + 1, variant=line.variant)

    def _fail(self, line: Line, failure: Failed) -> None:
        self._entries[line].failure = failure
        if held := self._held.get(self._setup(line)):
            held.block = None  # It may have written to the shared inputs before it failed.

    def _moves_out(self, line: Line) -> bool:
        """After its setup and first call: if they changed the process, it starts again in a worker of its own."""
        if not self._subject.own_code or not self._held[self._setup(line)].worker.alive:
            return False
        changes = self._ask(line, "changes")
        self.modules |= changes["modules"]
        self._entries[line].changed = changes["ran_with"]
        needs_restart = changes["env"] if self._setup(line).only_for else changes["changed"]
        if not needs_restart or self._isolation.was_found(line):
            return False
        self._isolation.isolate(line, changes["env"])
        self._setup.cache_clear()
        return True

    def _first_call(self, line: Line) -> None:
        held = self._ready(line)
        self._ask(line, "notes")  # Drops what a failed variant left.
        limit = self._first_call_limit(line)
        try:
            # It covers the setup too, which has its own allowance.
            self._entries[line].first_call_s = self._ask(
                line, "first_call", self._untimed_limit(limit), variant=line.variant
            )
        except Failed:
            if not self._moves_out(line):
                raise
        else:
            held.built.add(line.variant)
            if not self._moves_out(line):
                return
        self._first_call(line)

    def _take(self, line: Line, found: dict[str, Any]) -> None:
        entry = self._entries[line]
        entry.error = found.pop("error", entry.error)
        entry.facts = ResultFacts(**entry.facts.model_dump() | found)

    def _qualify(self, line: Line) -> None:
        entry, is_reference = self._entries[line], line == self._reference
        self._first_call(line)
        self._take(
            line, self._ask(line, "check", self._check_limit(line), variant=line.variant, is_reference=is_reference)
        )
        entry.notes = self._ask(line, "notes")
        if entry.facts.changes_inputs or entry.facts.setup_changes_inputs or entry.facts.returns_early:
            self._held[self._setup(line)].block = None
        if is_reference:
            about = {"variant": line.variant, "writes_in_place": entry.facts.changes_inputs or entry.facts.preallocated}
            with contextlib.suppress(Failed):  # Not all code runs in float64.
                self._take(line, self._ask(line, "refine_reference", self._check_limit(line), **about))

    def _check_limit(self, line: Line) -> float:
        """A check of a user's code may call it again."""
        return 3 * self._first_call_limit(line) + _CHECK_SECONDS if self._subject.own_code else _HOUSEKEEPING_SECONDS

    def _warm_up(self, line: Line) -> None:
        entry = self._entries[line]
        self._build(line, warm=self._needs_rehearsal(line))
        company = "several workers" if len(set(map(self._setup, self._raced))) > 1 else "one worker"
        seconds = _BATCH_SECONDS[company if self._setup(line).device == "cpu" else "gpu"]
        aim = {"variant": line.variant, "batch_seconds": seconds}
        entry.calls, entry.call_seconds = self._ask(line, "warm_up", self._request.timeout + 1, **aim)

    def _standing(self) -> list[Line]:
        return [line for line in self._raced if self._entries[line].failure is None]

    def check(self, reference: Line | None) -> None:
        """The reference goes first, even if it does not race. Then one worker after another, so that one expected
        result is held at a time."""
        self._reference = reference
        if reference:
            self._entries.setdefault(reference, _LineState())
        lines = sorted(self._entries, key=lambda line: line != reference)
        for backend in dict.fromkeys(line.backend for line in lines):
            for line in (line for line in lines if line.backend == backend):
                self._attempt(line, self._qualify)
            for setup, held in self._held.items():
                if setup.backend == backend and setup not in self._load_failures and held.worker.alive:
                    with contextlib.suppress(Failed):
                        self._pool.ask(held.worker, "free_reference", _HOUSEKEEPING_SECONDS)

    def _attempt(self, line: Line, step: Callable[..., object], *arguments: Any, **options: Any) -> bool:
        try:
            step(line, *arguments, **options)
        except Failed as failure:
            self._fail(line, failure)
            return False
        return True

    def reallocate(self, line: Line, block: int) -> bool:
        self._block = block
        return self._attempt(line, self._build, warm=self._needs_rehearsal(line))

    def _needs_rehearsal(self, line: Line) -> bool:
        """Whether building it again may mean compiling it again."""
        return self._subject.own_code or Backend.parse(line.backend).traits.compiles_calls

    def batches(self, lines: list[Line]) -> list[sampler.Batch | None]:
        while lines:
            # Builds nothing, unless the worker was replaced or a failure may have spoilt its inputs.
            if not all(self._attempt(line, self._build, warm=True) for line in self._standing() if line in lines):
                continue
            standing = [line for line in lines if self._entries[line].failure is None]
            try:
                timed = iter(self._time(standing) if standing else ())
            except Failed as failure:
                self._fail(standing[int(Path(self._scratch, TURN_FILE).read_bytes())], failure)
            else:
                return [next(timed) if line in standing else None for line in lines]
        return []

    def _time(self, lines: list[Line]) -> list[sampler.Batch]:
        entries = [self._entries[line] for line in lines]
        turns = [(line.variant, entry.calls, entry.lead_in) for line, entry in zip(lines, entries, strict=True)]
        limit = self._request.timeout + 1 + 2 * sum(entry.turn_seconds for entry in entries)
        # Not truncated, which some file systems answer with a slow flush. Positions grow, so each covers the last.
        with Path(self._scratch, TURN_FILE).open("r+b") as marker:
            marker.write(b"0".ljust(8))
        return [sampler.Batch(*batch) for batch in self._ask(lines[0], "batches", limit, turns=turns)]

    def finish(self, line: Line) -> None:
        self._attempt(line, self._review)

    def _review(self, line: Line) -> None:
        entry = self._entries[line]
        self._build(line, warm=True)
        found = self._ask(
            line, "review", self._check_limit(line), variant=line.variant, call_seconds=entry.call_seconds
        )
        entry.peak_bytes = found["peak_bytes"]
        if problem := found.get("problem"):
            opening = "Its first call was right, and a later one was not: it keeps state from call to call."
            entry.later_failure = Failed("wrong", f"{opening} {problem}", error=found["error"])
            entry.facts.answer_changes = True
        else:
            entry.facts.reuses_answer = found["reuses_answer"]

    def sample(self, baseline: Line | None) -> list[Measured]:
        for line in self._standing():
            self._attempt(line, self._warm_up)
        series = {
            line: sampler.Series(line, self._entries[line].turn_seconds, self._setup(line)) for line in self._standing()
        }
        rng = random.Random(f"{self._request.seed}/{self._case}")
        sampler.sample(list(series.values()), self, self._request, baseline, rng)
        if not (self._reference and self._entries[self._reference].facts.answer_changes):
            for entry in self._entries.values():
                entry.failure = entry.failure or entry.later_failure
        return [self._measured(line, series[line].samples if line in series else []) for line in self._raced]

    def failures(self) -> dict[Line, Failed]:
        return {line: entry.failure for line, entry in self._entries.items() if entry.failure}

    def _notes(self, line: Line) -> list[str]:
        entry, notes = self._entries[line], list(self._entries[line].notes)
        if entry.facts.changes_inputs:
            notes.append("It changes its inputs, so it ran on private copies that were restored, untimed.")
        if entry.facts.returns_early:
            notes.append("Its result is computed in the background, so each call was timed until it was ready.")
        if (
            self._reference
            and self._reference not in self._raced
            and (failure := self._entries[self._reference].failure)
        ):
            notes.append(f"Unchecked, because the reference {self._reference.variant} failed. {failure.reason}")
        return notes

    def _measured(self, line: Line, samples: list[Sample]) -> Measured:
        entry = self._entries[line]
        point = functools.partial(
            Measured,
            line=line,
            case=self._case,
            ran_with=self._isolation.ran_with(line, entry.changed),
            own_worker=bool(self._setup(line).only_for),
        )
        if failure := entry.failure:
            return point(outcome=failure.outcome, reason=failure.reason, error=failure.error)
        if self._reference and line != self._reference:  # It speaks of the check, so every checked point carries it.
            entry.facts.passing_input = self._entries[self._reference].facts.passing_input
        return point(
            first_call_s=max(entry.first_call_s or 0, 1e-9),
            facts=entry.facts,
            notes=self._notes(line),
            samples=samples,
            error=entry.error,
            peak_bytes=entry.peak_bytes,
        )

    def profile(self, point: Measured) -> Profile:
        line = point.line
        self._entries[line].facts = point.facts
        try:
            if point.own_worker and not self._setup(line).only_for:  # Its first call finds again what it needs.
                self._first_call(line)
                self._held[self._setup(line)].block = None
            self._build(line, warm=True)
            return Profile(**self._ask(line, "profile", variant=line.variant))
        except Failed as failure:
            self._fail(line, failure)
            return Profile(failure=failure.reason)

    def close(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)
