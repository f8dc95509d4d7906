"""The workers of one case: which holds each line, and what it has loaded and built, whatever has befallen it."""

import contextlib
import dataclasses
import functools
import os
import random
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..model.messages import Job, WorkerSetup
from ..model.units import Params
from ..records import ResultFacts
from ..request import Line, Request
from ..subjects import subject_of
from ..worker.bench import TURN_FILE
from ..worker.timing.heap import PAGE, STEP
from .isolation import Isolation
from .pace import Pace
from .processes.pool import Pool, in_scratch
from .processes.remote import Failed, Worker

# For the harness's own work: drawing, placing and checking.
_HOUSEKEEPING_SECONDS = 600
_SETUP_SECONDS = 5
_CHECK_SECONDS = 20
_READ_THE_REFERENCE = ("check", "probe", "review", "resume")
_NEEDS = {"changes_inputs", "setup_changes_inputs", "returns_early", "output_bytes"}


@dataclass
class _Held:
    """What one worker holds at the moment."""

    worker: Worker
    block: int | None = None
    built: set[str] = field(default_factory=set)


@dataclass
class LineState:
    first_call_s: float | None = None
    facts: ResultFacts = field(default_factory=ResultFacts)
    notes: list[str] = field(default_factory=list)
    pace: Pace = field(init=False)
    """Once it has warmed up."""
    failure: Failed | None = None
    error: float | None = None
    approximate: str | None = None
    """Why it is, if it is."""
    peak_bytes: int | None = None
    on_fresh_memory: float | None = None
    changed: dict[str, str] = field(default_factory=dict)
    later_failure: Failed | None = None
    """What the check after sampling found, which counts only if the reference's own answer stayed the same."""


class CaseWorkers:
    def __init__(self, pool: Pool, request: Request, params: Params, isolation: Isolation) -> None:
        self._pool, self._request, self._isolation = pool, request, isolation
        self._subject = subject_of(request)
        self.setup = functools.cache(isolation.setup)
        self.states: dict[Line, LineState] = defaultdict(LineState)
        self.modules: dict[str, str] = {}
        self.block = -1
        self.load_seconds = 0.0
        self._held: dict[WorkerSetup, _Held] = {}
        self._load_failures: dict[WorkerSetup, Failed] = {}
        with in_scratch():
            pool.scratch.mkdir(0o700, exist_ok=True)  # A cleaner may have removed it since the pool's last run.
            self.scratch = tempfile.mkdtemp(dir=pool.scratch)
            Path(self.scratch, TURN_FILE).write_bytes(b"0")
        self._job = Job(
            workload=self._subject.workload,
            subject=self._subject.for_worker(),
            params=params,
            dtype=request.dtype_at(params),
            scratch=self.scratch,
            folder=(request.folder or os.getcwd()) if self._subject.own_code else "",
            **request.model_dump(include={"seed", "clock", "cache"}),
        )

    def ask(self, line: Line, command: str, timeout: float = _HOUSEKEEPING_SECONDS, **arguments: Any) -> Any:
        answer = self._pool.ask(self._held[self.setup(line)].worker, command, timeout, **arguments)
        if command in _READ_THE_REFERENCE:  # Which would pass for missing, and the result for unchecked.
            with in_scratch():
                Path(self.scratch, TURN_FILE).stat()
        return answer

    def load(self, line: Line) -> None:
        self._ready(line, with_buffers=False)

    def ask_afresh(self, line: Line, command: str, timeout: float, **arguments: Any) -> Any:
        """Its worker may have ended since its last turn. This sets its code up anew, so it must then be built again."""
        self.load(line)
        try:
            return self.ask(line, command, timeout, **arguments)
        finally:
            self._held[self.setup(line)].built.discard(line.variant)

    def holds(self, line: Line) -> Worker | None:
        held = self._held.get(self.setup(line))
        return held.worker if held and held.worker.alive else None

    def last_core(self, line: Line) -> int | None:
        return self._held[self.setup(line)].worker.last_core()

    def _first_call_limit(self, line: Line) -> float:
        backend = line.backend
        # A GPU library loads its kernels when they are first used.
        return self._request.timeout + max(backend.traits.compile_seconds, 0 if backend.device == "cpu" else 20)

    def _untimed_limit(self, limit: float) -> float:
        """A user's inputs and setup may never end, but may well take longer than one call."""
        return limit + _SETUP_SECONDS if self._subject.own_code else _HOUSEKEEPING_SECONDS

    def _offset(self) -> int:
        """Where in a page this block's buffers start: anywhere, but alike in every worker."""
        return random.Random(f"{self.scratch}/{self.block}").randrange(0, PAGE, STEP)

    def _ready(self, line: Line, with_buffers: bool = True) -> _Held:
        """The line's worker with this block's buffers, whatever has happened to it since its last turn."""
        if failure := self._load_failures.get(self.setup(line)):
            raise failure
        worker, held = self._pool.worker(self.setup(line)), self._held.get(self.setup(line))
        try:
            if held is None or held.worker is not worker:
                held = self._held[self.setup(line)] = _Held(worker)
                start = time.perf_counter()
                self.ask(line, "load", self._untimed_limit(self._request.timeout), **dataclasses.asdict(self._job))
                self.load_seconds += time.perf_counter() - start
            if with_buffers and held.block != self.block:
                self.ask(line, "place", offset=self._offset())
                held.block, held.built = self.block, set()
        except Failed as failure:
            if failure.outcome != "crashed":  # It would fail in the same way for every variant.
                self._load_failures[self.setup(line)] = failure
            raise
        return held

    def build(self, line: Line, warm: bool) -> None:
        held = self._ready(line)
        if line.variant not in held.built:
            state, limit = self.states[line], self._first_call_limit(line)
            needs = state.facts.model_dump(include=_NEEDS)
            self.ask(line, "build", self._untimed_limit(limit), variant=line.variant, needs=needs)
            held.built.add(line.variant)
            if warm:
                self.ask(line, "rehearse", limit + 1, variant=line.variant)

    def fail(self, line: Line, failure: Failed) -> None:
        self.states[line].failure = failure
        self.place_afresh(line)  # It may have written to the shared inputs before it failed.

    def place_afresh(self, line: Line) -> None:
        """Its worker gets new buffers, and builds its variants again, before their next turn."""
        if held := self._held.get(self.setup(line)):
            held.block = None

    def _moves_out(self, line: Line) -> bool:
        """After its setup and first call: if they changed the process, it starts again in a worker of its own."""
        if not self._subject.own_code or not self._held[self.setup(line)].worker.alive:
            return False
        changes = self.ask(line, "changes")
        self.modules |= changes["modules"]
        self.states[line].changed = changes["ran_with"]
        if name := changes["tampered"]:
            self._pool.dismiss(self.setup(line))
            raise Failed("wrong", f"It replaces {name}, which the check or the timing relies on. Leave that as it is.")
        needs_restart = changes["env"] if self.setup(line).only_for else changes["changed"]
        if not needs_restart or self._isolation.was_restarted(line):
            return False
        self._isolation.isolate(line, changes["env"])
        self.setup.cache_clear()
        return True

    def first_call(self, line: Line) -> None:
        held = self._ready(line)
        self.ask(line, "notes")  # Drops what a failed variant left.
        limit = self._first_call_limit(line)
        try:
            self.states[line].first_call_s = self.ask(
                line, "first_call", self._untimed_limit(limit), variant=line.variant, limit=limit
            )
        except Failed:
            if not self._moves_out(line):
                raise
        else:
            held.built.add(line.variant)
            if not self._moves_out(line):
                return
        self.first_call(line)

    def check_limit(self, line: Line) -> float:
        """For each of its calls, with the setup before it and the comparing after it."""
        return self._first_call_limit(line) + _CHECK_SECONDS if self._subject.own_code else _HOUSEKEEPING_SECONDS

    def attempt(self, line: Line, step: Callable[..., object], *arguments: Any, **options: Any) -> bool:
        try:
            step(line, *arguments, **options)
        except Failed as failure:
            self.fail(line, failure)
            return False
        return True

    def free_references(self, backend: str) -> None:
        for setup, held in self._held.items():
            if setup.backend == backend and setup not in self._load_failures and held.worker.alive:
                with contextlib.suppress(Failed):
                    self._pool.ask(held.worker, "free_reference", _HOUSEKEEPING_SECONDS)

    def close(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
