"""Inside a worker: one case's buffers, and its variants ready to be timed."""

import functools
import gc
import os
import random
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

from .. import frameworks
from ..common.findings import CompilerStop, Found, ResultFacts
from ..common.messages import TURN_FILE, Batch, Clock, Job, OneCall, Step, Turn
from ..experiment import Inputs
from ..frameworks.interface.framework import Adapter
from .builds import Builds, Ready
from .check import trials, waiting
from .check.checker import Checker
from .check.first_variant import FirstVariant
from .check.staging import Staged, stage
from .check.trying import Steps
from .timing import clocks, cores, fresh_memory
from .timing.ceilings import raise_clocks
from .timing.faults import FaultCount
from .timing.heap import glibc, heap
from .timing.lead_in import LeadIns
from .values import placement
from .values.answers import Called
from .watching import compiler_stops
from .workloads.workload import TIMED, open_workload

# Allocators may hand out less than this from a pool of their own.
_TINY_BYTES = 1024
_EXTRA_SECONDS, _LEAST_EXTRA_CALLS, _MOST_EXTRA_CALLS = 0.008, 3, 1000


def _mean_demands(counts: list[dict[str, dict[str, float]]]) -> dict[str, dict[str, float]]:
    return {
        kind: {name: fmean(each[kind][name] for each in counts) for name in fields}
        for kind, fields in counts[0].items()
        if all(kind in each for each in counts)
    }


class Bench:
    def __init__(self, adapter: Adapter, job: Job, on_step: Callable[[], None] = lambda: None) -> None:
        self._adapter = adapter
        adapter.begin_case(job.dtype)
        if job.is_profiled and job.folder:
            adapter.prepare_profiling(Path(job.scratch))
        self.workload = open_workload(adapter, job)
        self.workload.on_step = on_step
        self._checker = Checker(self.workload)
        self._steps: Steps[Found] | None = None
        """The part of the check that is under way."""
        self._builds = Builds(self.workload, self.workload.originals)
        self._examples = self._order = [self._builds]
        """With those on a model's further examples. A turn goes through them all."""
        self._first: tuple[Called, Inputs] | None = None
        """The last first call, with its inputs as they were just before it."""
        self._folder = Path(job.scratch)
        self._lead_ins = LeadIns()
        self.compiler_stops: dict[str, list[CompilerStop]] = {}

    def use_examples(self, numbers: tuple[int, ...]) -> None:
        workload = self.workload
        workload.examples = numbers
        self._examples = [self._builds, *(Builds(workload, workload.example(n), f"{TIMED}{n}") for n in numbers[1:])]

    def place(self, offset: int) -> None:
        for builds in self._examples:
            builds.release()
        heap.move_to(offset)
        self._adapter.move_buffers(offset)
        for builds in self._examples:
            builds.place()
        # The first example of a turn meets the state that another line left, so each block starts with another.
        self._order = random.Random(offset).sample(self._examples, len(self._examples))

    def build(self, variant: str, facts: ResultFacts) -> None:
        for builds in self._examples:
            builds.build(variant, facts)

    def _changed(self, variant: str, since: Inputs) -> list[Any]:
        return placement.changed_inputs(self._adapter, self._builds.ready[variant].inputs, since)

    def _build_seeded(self, variant: str) -> None:
        modules = len(sys.modules)
        self.build(variant, ResultFacts())
        # An import may have drawn numbers, or brought a generator that was not seeded.
        if self.workload.own_code and len(sys.modules) != modules:
            if self._changed(variant, self.workload.originals):
                self._builds.place()
            for library in frameworks.loaded().values():
                library.forget_compiled()  # What it compiled before the compiler was made strict.
            self.build(variant, ResultFacts())

    def first_call(self, variant: str, on_built: Callable[[], None]) -> float:
        """Build it and time one call. The variants that were built before may have to be built again."""
        adapter, before = self._adapter, self.workload.originals
        adapter.notes.clear()  # They are about another variant.
        self.compiler_stops[variant] = []
        with ExitStack() as watching:
            watching.enter_context(compiler_stops.collected(self.compiler_stops[variant], self._folder))
            for library in frameworks.loaded().values():
                watching.enter_context(library.compiling_strictly(adapter.notes))
            watching.enter_context(adapter.first_call())
            self._build_seeded(variant)
            built = self._builds.ready[variant].built
            if self.workload.own_code and self._changed(variant, before):
                before = placement.snapshot(adapter, self._builds.ready[variant].inputs)
            self.workload.seed()
            on_built()
            with built.watching() as inside:
                adapter.wait()
                start = perf_counter()
                if built.before:  # Counted here, since the forward pass does the compiling.
                    built.before()
                result = built.once()
                adapter.wait()
                seconds = perf_counter() - start
        self._first = Called(result, built.gradients(), inside), before
        return seconds

    def call_on(self, variant: str, number: int) -> OneCall:
        staged = stage(self.workload, variant, trials.example(number), self.workload.example(number), ResultFacts())
        with compiler_stops.collected(self.compiler_stops.setdefault(variant, []), self._folder):
            self._adapter.wait()
            start = clocks.perf_counter()
            staged.call()
            self._adapter.wait()
            seconds = clocks.perf_counter() - start
        return OneCall(seconds, self.workload.set_ups(variant))

    def _note_memory(self, variant: str, result: Any, facts: ResultFacts) -> None:
        adapter, ready = self._adapter, self._builds.ready[variant]
        results = placement.extents(adapter, result)[:16]
        if not results:
            return
        inputs = placement.extents(adapter, [ready.inputs, ready.built.inputs])
        outputs = placement.extents(adapter, ready.built.outputs)
        touches_host = any(each.on_host for each in [*results, *inputs]) or self.workload.starts_on_the_host(variant)
        facts.shares_input = any(mine.overlaps(other) for mine in results for other in inputs)
        facts.preallocated = not facts.shares_input and any(results[0].overlaps(other) for other in outputs)
        facts.crosses_bus = adapter.device != "cpu" and touches_host
        facts.contiguous = all(mine.contiguous for mine in results)

    def _staged(self, variant: str, facts: ResultFacts) -> Staged:
        ready = self._builds.ready[variant]
        return Staged(self.workload, ready.built, ready.inputs, self.workload.originals, facts)

    def _begin(self, steps: Steps[Found]) -> Step:
        self._steps = steps
        return self.resume()

    def resume(self) -> Step:
        assert self._steps
        try:
            return Step(Found(), study_first=next(self._steps))
        except StopIteration as end:
            found: Found = end.value
        found.notes, self._adapter.notes = self._adapter.notes + found.notes, []
        return Step(found)

    def _after_first_call(self, variant: str, found: Found) -> Staged:
        """Notes in `found` what that call showed."""
        assert self._first
        (first, before), self._first = self._first, None
        workload, facts, changed = self.workload, found.facts, self._changed(variant, before)
        if first.result is None and len(changed) == 1:  # Such as x.sort().
            first = first._replace(result=changed[0])
        sizes = [at.end - at.start for at in placement.extents(self._adapter, first.result)]
        self._builds.result_sizes.update(sizes)
        facts.changes_inputs, facts.setup_changes_inputs = bool(changed), before is not workload.originals
        facts.returns_early = workload.own_code and waiting.returns_early(self._adapter, first.result)
        # A check that reads the result gives its exact size instead.
        facts.input_bytes, facts.output_bytes = sum(self._builds.input_sizes), sum(sizes)
        facts.input_dtypes, facts.recast_input = list(workload.input_dtypes), workload.recast_input
        self._note_memory(variant, first.result, facts)
        found.notes += workload.input_notes()
        staged = self._staged(variant, facts)
        staged.called = first
        return staged

    def check(self, variant: str, found: Found, is_reference: bool, is_thorough: bool) -> Step:
        staged = self._after_first_call(variant, found)
        return self._begin(self._checker.check(variant, found, staged, is_reference, is_thorough))

    def widen(self, found: Found) -> Step:
        if isinstance(self._checker.reference, FirstVariant):
            self._checker.reference.widen(found)
        return Step(found)

    def study(self, trial: str) -> None:
        self._checker.reference.study(trial)

    def probe(self, variant: str, found: Found) -> Step:
        self._adapter.notes.clear()
        return self._begin(self._checker.probe(variant, found))

    def free_reference(self) -> None:
        self._checker.reference.release()
        self._first = self._steps = None
        self._give_memory_back()

    def _give_memory_back(self) -> None:
        """A model's worker keeps what it frees, such as a copy of the weights in float64."""
        if glibc and self._adapter.setup.own_defaults:
            glibc.malloc_trim(0)

    def review(self, variant: str, found: Found, call_seconds: float, is_first: bool) -> Step:
        """After a visit, whether its answer is still right. The first also gives its peak memory."""
        self._adapter.notes.clear()
        if is_first and self.workload.own_code and call_seconds < _EXTRA_SECONDS:
            # A block alone may be too short for a count of calls to show.
            self._builds.time(
                variant,
                min(_MOST_EXTRA_CALLS, _LEAST_EXTRA_CALLS + int(_EXTRA_SECONDS / call_seconds / 2)),
                Clock.BATCH,
            )
        if is_first and self.workload.own_code:
            found.facts.cores_used = self._cores_used(variant, call_seconds)
        further_peaks = [self._peak(each.ready[variant]) for each in self._examples[1:] if is_first]
        if restore := self._builds.ready[variant].restore:
            restore()
        staged, results, peak = self._staged(variant, found.facts), [], None
        self.workload.seed()
        if staged.built.before:
            staged.built.before()
        with staged.built.watching() as inside:
            if is_first:
                peak = self._adapter.peak_bytes(lambda: results.append(staged.built.once()))
            result = results[0] if results else staged.built.loop(1)
        staged.called = Called(staged.result_of(result), staged.built.gradients(), inside)
        if peak is not None and self._counts_memory(variant, staged, peak):
            found.peak_bytes = max([peak, *further_peaks]) + self.workload.bytes_set_aside(variant)
        return self._begin(self._checker.review(variant, found, staged, call_seconds, is_first))

    def _peak(self, ready: Ready) -> int:
        self.workload.on_step()
        for step in filter(None, [ready.restore, ready.built.before]):
            step()
        return self._adapter.peak_bytes(ready.built.once) or 0

    def _counts_memory(self, variant: str, staged: Staged, peak: int) -> bool:
        """A new result that is larger than the peak came from an allocator that is not counted."""
        result, facts = staged.called.result, staged.facts
        largest = max((at.end - at.start for at in placement.extents(self._adapter, result)), default=0)
        is_new = facts.shares_input is False and not (facts.preallocated or facts.crosses_bus)
        is_own = placement.holds_only_own_memory(self._adapter, result) and not (
            is_new and peak < largest > _TINY_BYTES
        )
        return is_own and self.workload.counts_memory(variant, staged.built)

    def _cores_used(self, variant: str, call_seconds: float) -> float | None:
        """Only where that is more than it was given, as when another library has threads of its own."""
        given = self._adapter.setup.threads
        if self._adapter.device != "cpu" or given >= (os.cpu_count() or 1) or self._builds.ready[variant].restore:
            return None
        calls = max(1, min(10**5, round(cores.BUSY_SECONDS / call_seconds)))
        return cores.used_beyond(given, lambda: self._builds.time(variant, calls, Clock.BATCH))

    def on_fresh_memory(self, variant: str, usual_faults: float) -> float | None:
        def timed_call() -> tuple[float, int]:
            seconds = self._builds.time(variant, 1, Clock.BATCH, faults := FaultCount())
            return seconds, faults.total[0] if faults.total else 0

        return fresh_memory.slowdown(timed_call, usual_faults) if glibc else None

    def rehearse(self, variant: str) -> None:
        for builds in self._examples:
            self.workload.on_step()
            builds.time(variant, 1, Clock.BATCH)

    def batches(self, turns: list[Turn], core: int | None) -> list[Batch]:
        taken = []
        cores.move_to_core(core)
        with (self._folder / TURN_FILE).open("r+b", buffering=0) as marker:
            for position, (variant, clock, calls, lead_in) in enumerate(turns):
                marker.seek(0)
                marker.write(b"%d" % position)
                start, faults, seconds = perf_counter(), FaultCount(), {}
                for builds in self._order:
                    if lead_in:
                        self._lead_ins.run(variant, functools.partial(builds.time, variant, lead_in, Clock.BATCH))
                    seconds[builds] = max(builds.time(variant, calls, clock, faults), 1e-9)
                each, cost = tuple(map(seconds.__getitem__, self._examples)), perf_counter() - start
                taken.append(Batch(calls * len(each), sum(each), cost, faults.total, each if each[1:] else ()))
        return taken

    def warm_up(self, variant: str, clock: Clock, batch_seconds: float) -> tuple[float, int]:
        """Until times settle."""
        most = 10**6 if self._adapter.device == "cpu" else clock.most_gpu_calls
        clock = Clock.BATCH if clock is Clock.DEVICE else clock
        raise_clocks(self._adapter)
        calls, previous, began = 1, 0.0, perf_counter()
        while True:
            start = perf_counter()
            for builds in self._examples:
                builds.time(variant, calls, clock)
            per_call = (perf_counter() - start) / calls / len(self._examples)
            best = min(per_call, previous or per_call)
            calls = max(1, min(most, round(batch_seconds / best)))
            if abs(per_call - previous) < 0.1 * per_call or perf_counter() - began > 0.1:
                return best, most
            previous = per_call

    def profile(self, variant: str) -> dict[str, Any]:
        builts = [builds.ready[variant].built for builds in self._examples]
        turn = [(built.before or (lambda: None), built.once) for built in builts]
        with clocks.no_garbage_collection():
            found = self._adapter.split_calls(turn)
        before, once = turn[0]
        found |= self._adapter.profile(once, before)
        if self.workload.own_code:
            counts = []
            for before, once in turn:
                before()
                counts.append(self._adapter.demands(once))
            found["demands"] = _mean_demands(counts)
            found["flops"] = None if builts[0].before else sum(each["flops"] for each in counts[0].values()) or None
        return found | self.workload.profile(variant, builts[0])

    def discard(self, variant: str) -> None:
        for builds in self._examples:
            builds.discard(variant)
        self._checker.forget(variant)
        self.workload.discard(variant)
        for library in frameworks.loaded().values():
            library.forget_compiled()
        gc.collect()
        self._give_memory_back()
