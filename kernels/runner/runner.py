"""Carries out a stored run, for the terminal and the dashboard alike."""

import contextlib
import os
import time
from collections.abc import Callable

from ..analysis import stats
from ..backend import pick_line
from ..hardware import resources
from ..model import units
from ..model.errors import Refused
from ..model.records import BackendFacts, Ceilings, Explained, Lineup, Measured, Record, State, Status
from ..model.request import Line
from ..storage import store
from ..storage.cache import MachineCache
from . import plan, probes
from .case_run import CaseRun
from .conditions import Watch, wait_for_calm
from .pool import Pool
from .remote import Failed, Stopped
from .turns import measuring_turn

# A line drops out when its next call would take this many budgets, and it is well behind the leader.
_SLOW_BUDGETS = 5
_SLOW_BEHIND = 3
# After this many waits for calm in vain, the load is not the dashboard's.
_FRUITLESS_WAITS = 2
# With a budget this small, as in Live, the user wants the first point at once.
_HURRIED_BUDGET = 0.05


class Runner:
    def __init__(
        self,
        pool: Pool,
        folder: store.RunFolder,
        task: store.Task = "measure",
        on_progress: Callable[[State], object] = bool,
        abandoned: Callable[[], bool] = bool,
        watched: bool = False,
    ) -> None:
        """`watched` says that a dashboard redraws after every size, which must not be timed with the kernels."""
        self._pool, self._folder, self._task = pool, folder, task
        self._on_progress, self._abandoned = on_progress, abandoned
        self._header = folder.header()
        self._request = self._header.request
        self._progress = self._reported_at = 0.0
        has_spare_cores = (os.cpu_count() or 1) >= (self._request.threads or 1) + 2
        self._waits_left = _FRUITLESS_WAITS if watched and not has_spare_cores else 0

    def _report(self, status: Status, message: str = "") -> None:
        state = State(status=status, message=message, progress=self._progress, owner=store.identity(os.getpid()))
        self._folder.set_state(state, self._task)
        self._reported_at = time.perf_counter()
        self._on_progress(state)

    def _should_stop(self) -> bool:
        return self._folder.stop_asked() or self._abandoned()

    def run(self) -> None:
        """Leaves the truth in the run's status. Raises Refused only if even that cannot be written."""
        request, pool = self._request, self._pool
        pool.configure(request.threads or resources.usable_cores(), request.tf32, request.clock == "device")
        pool.should_stop = self._should_stop
        try:
            with measuring_turn(self._should_stop, lambda: self._report("waiting", "Waiting for another run to end")):
                try:
                    self._work()
                except KeyboardInterrupt:
                    pool.dismiss(*pool.workers)  # One of them may be in the middle of a call.
                    raise
                finally:
                    if request.comparison:
                        pool.dismiss(*pool.workers)
                    pool.rest()
            self._progress = 1
            self._report("done")
        except (Stopped, KeyboardInterrupt):
            self._report("interrupted" if self._abandoned() else "stopped")
        except Exception as error:
            self._report("failed", str(error) if isinstance(error, Refused) else f"{type(error).__name__}: {error}")

    def _work(self) -> None:
        if self._request.comparison:  # A user's code gets fresh workers, and leaves none behind.
            self._pool.dismiss(*self._pool.workers)
        self._report("running", "Starting the backends and the first size")
        if self._task == "measure":
            self._measure()
        if self._task == "explain" or self._request.explain:
            self._explain()

    def _start_backends(self) -> dict[str, BackendFacts]:
        request = self._request
        wanted = {line.backend for line in plan.lineup(request, request.backends)}
        found = probes.resolve(self._pool, [name for name in request.backends if name in wanted], request.card)
        for facts in found:
            if facts.available and request.clock != "device":
                with contextlib.suppress(Failed):
                    seconds = self._pool.ask(self._pool.usual_worker(facts.name), "empty_call", 60, clock=request.clock)
                    facts.empty_call_s = max(seconds, 1e-12)
        return {facts.name: facts for facts in found}

    def _measure(self) -> None:
        request = self._request
        backends = self._start_backends()
        lines = plan.lineup(request, list(backends))
        # Stored with the first points, so that no page is redrawn while those are timed.
        opening: list[Record] = [*backends.values(), Lineup(lines=lines)]
        baseline = pick_line(lines, request.baseline) if request.baseline else None
        dropped: dict[Line, str] = {}
        sizes = request.sizes()
        for size, params in enumerate(sizes):
            self._progress = size / len(sizes)
            if size:
                self._report("running", f"Measuring {self._size_name(size)}")
            points = {}
            for line in lines:
                if reason := plan.why_not(request, line, params) or backends[line.backend].reason:
                    points[line] = Measured(line=line, size=size, outcome="unsupported", reason=reason)
                elif line in dropped:
                    points[line] = Measured(line=line, size=size, outcome="skipped", reason=dropped[line])
            with contextlib.closing(
                CaseRun(self._pool, request, size, [x for x in lines if x not in points])
            ) as case_run:
                case_run.check(reference=lines[0] if request.comparison else None)
                if self._waits_left and (size or request.budget > _HURRIED_BUDGET):
                    self._waits_left -= not wait_for_calm(self._pool, self._reported_at)
                watch = Watch(self._pool)
                points |= {point.line: point for point in case_run.sample(baseline)}
            self._folder.append(*opening, watch.conditions(size), *(points[line] for line in lines))
            opening = []
            baseline = baseline or next((line for line in lines if points[line].outcome == "ok"), None)
            if request.ordered and size + 1 < len(sizes):
                dropped |= self._too_slow(points, size)
                if baseline:
                    dropped.pop(baseline, None)
                if request.comparison:
                    dropped.pop(lines[0], None)  # The others are checked against it.

    def _size_name(self, size: int) -> str:
        axis = self._request.sweep_axis
        return units.settings({axis: self._request.sweep[size]}) if axis else self._header.title

    def _too_slow(self, points: dict[Line, Measured], size: int) -> dict[Line, str]:
        medians = {line: median.value for line, point in points.items() if (median := stats.latency(point.samples))}
        growth = 1.0
        if work := self._header.sizes:
            growth = max(1, work[size + 1].bytes_moved / max(work[size].bytes_moved, 1))
        remedy = f"at {self._size_name(size)}. Raise the budget, or race this size alone."
        reasons = {}
        for point in points.values():
            seconds = medians.get(point.line, 0)
            if point.outcome == "timeout":
                reasons[point.line] = f"Dropped out as too slow: it timed out at {self._size_name(size)}."
            elif seconds * growth > _SLOW_BUDGETS * self._request.budget and seconds > _SLOW_BEHIND * min(
                medians.values()
            ):
                reasons[point.line] = f"Dropped out as too slow: {units.duration(seconds)} a call {remedy}"
        return reasons

    def _explain(self) -> None:
        """The untimed pass. It comes after every point, so that it delays none."""
        records = self._folder.read().records
        done = {(record.line, record.size) for record in records if isinstance(record, Explained)}
        points = [record for record in records if isinstance(record, Measured) and record.outcome == "ok"]
        backends = list(dict.fromkeys(point.line.backend for point in points))
        for worker in [self._pool.usual_worker(name) for name in backends]:
            worker.facts()
        self._report("running", "Measuring the limits of each device")
        for name in backends:
            self._add_ceilings(name)
        sizes = sorted({point.size for point in points})
        for position, size in enumerate(sizes):
            self._progress = position / len(sizes) if self._task == "explain" else 1
            self._report("running", f"Profiling {self._size_name(size)}")
            due = [point for point in points if point.size == size and (point.line, size) not in done]
            with contextlib.closing(
                CaseRun(self._pool, self._request, size, [point.line for point in due])
            ) as case_run:
                found = [Explained(line=p.line, size=size, profile=case_run.profile(p.line, p.facts)) for p in due]
            self._folder.append(*found)

    def _add_ceilings(self, backend: str) -> None:
        request, cache = self._request, MachineCache()
        dtypes = sorted({request.dtype_at(params) for params in request.sizes()})
        key = "ceilings", backend, dtypes, request.threads, request.tf32
        with contextlib.suppress(Failed):  # Without them the run only lacks its limits.
            ceilings = cache.get(*key)
            if ceilings is None:
                ceilings = self._pool.ask(self._pool.usual_worker(backend), "ceilings", 300, dtypes=dtypes)
                cache.put(ceilings, *key)
            self._folder.append(Ceilings.model_validate(ceilings))
