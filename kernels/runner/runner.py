"""Carries out a stored run, for the terminal and the dashboard alike."""

import contextlib
import os
import time
import traceback
from collections.abc import Callable, Iterator

from ..backend import Backend, pick_line
from ..hardware import resources
from ..model.errors import Refused
from ..model.messages import runs_backward
from ..model.records import BackendFacts, Ceilings, Explained, Lineup, Measured, Modules, Record, State, Status
from ..model.request import Line
from ..storage import store
from ..storage.cache import MachineCache
from ..subjects import subject_of
from . import plan, probes
from .case_run import CaseRun
from .conditions import Watch, wait_for_calm
from .dropping import Dropouts
from .isolation import Isolation
from .pool import Pool
from .remote import Failed, Stopped
from .turns import measuring_turn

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
        on_progress: Callable[[State], object] = lambda _: None,
        abandoned: Callable[[], bool] = lambda: False,
        watched: bool = False,
    ) -> None:
        """`watched` says that a dashboard redraws after every case, which must not be timed with the kernels."""
        self._pool, self._folder, self._task = pool, folder, task
        self._on_progress, self._abandoned = on_progress, abandoned
        self._header = folder.header()
        self._request = self._header.request
        self._subject, self._grid = subject_of(self._request), self._request.grid()
        self._isolation = Isolation(pool, self._subject)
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
                    if self._subject.own_code:
                        pool.dismiss(*pool.workers)
                    pool.rest()
            self._progress = 1
            self._report("done")
        except (Stopped, KeyboardInterrupt):
            self._report("interrupted" if self._abandoned() else "stopped")
        except Refused as refusal:
            self._report("failed", str(refusal))
        except Exception as error:
            self._folder.log("The run failed", traceback.format_exc())
            self._report("failed", f"{type(error).__name__}: {error}. The traceback is in {self._folder.log_path}.")

    def _log(self, what: str, failure: Failed | None) -> None:
        if failure and failure.trace and failure.outcome not in ("wrong", "unsupported"):
            self._folder.log(f"{what}: {failure.reason}", failure.trace)

    @contextlib.contextmanager
    def _case_run(self, case: int, lines: list[Line]) -> Iterator[CaseRun]:
        self._isolation.begin(self._grid.cases[case])
        with contextlib.closing(CaseRun(self._pool, self._request, case, lines, self._isolation)) as case_run:
            yield case_run
            for line, failure in case_run.failures().items():
                self._log(f"{line.variant} on {line.backend} at {self._case_name(case)}", failure)

    def _work(self) -> None:
        if self._subject.own_code:  # A user's code gets fresh workers, and leaves none behind.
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
            if worker := self._pool.workers.get(self._pool.usual(facts.name)):
                self._log(f"{facts.name} did not start", worker.start_failure)
            if facts.available and request.clock != "device":
                with contextlib.suppress(Failed):
                    seconds = self._pool.ask(self._pool.usual_worker(facts.name), "empty_call", 60, clock=request.clock)
                    facts.empty_call_s = max(seconds, 1e-12)
        return {facts.name: facts for facts in found}

    def _reference(self, backends: dict[str, BackendFacts], backward: bool) -> Line | None:
        """The subject's own choice, whichever variants and backends race."""
        if not (written := self._subject.reference(backward)):
            return None
        variant, framework = written
        able = [
            facts for facts in backends.values() if facts.available and Backend.parse(facts.name).framework == framework
        ]
        able.sort(key=lambda facts: Backend.parse(facts.name).traits.compiles_calls)
        return Line(variant, (able or probes.resolve(self._pool, [framework], self._request.card))[0].name)

    def _measure(self) -> None:
        request = self._request
        backends = self._start_backends()
        lines = plan.lineup(request, list(backends))
        passes = {False, *map(runs_backward, self._grid.cases)}
        references = {backward: self._reference(backends, backward) for backward in passes}
        for line in lines:  # Those that have workers of their own start side by side.
            if backends[line.backend].available:
                self._pool.worker(self._isolation.setup(line))
        # Stored with the first points, so that no page is redrawn while those are timed.
        opening: list[Record] = [
            *backends.values(),
            Lineup(lines=lines, reference=references[False], backward_reference=references.get(True)),
        ]
        baseline = pick_line(lines, request.baseline) if request.baseline else None
        modules: dict[str, str] = {}
        dropouts = Dropouts(self._header)
        for case, params in enumerate(self._grid.cases):
            self._progress = case / self._grid.count
            if case:
                self._report("running", f"Measuring {self._case_name(case)}")
            points = {}
            for line in lines:
                if reason := plan.why_not(request, line, params) or backends[line.backend].reason:
                    points[line] = Measured(line=line, case=case, outcome="unsupported", reason=reason)
                elif reason := dropouts.reason(line, case):
                    points[line] = Measured(line=line, case=case, outcome="skipped", reason=reason)
            with self._case_run(case, [line for line in lines if line not in points]) as case_run:
                case_run.check(references[runs_backward(params)])
                if case or request.budget > _HURRIED_BUDGET:
                    self._let_the_page_draw()
                watch = Watch(self._pool)
                points |= {point.line: point for point in case_run.sample(baseline)}
            if not case_run.modules.items() <= modules.items():
                modules |= case_run.modules
                opening.append(Modules(hashes=modules))
            self._folder.append(*opening, watch.conditions(case), *(points[line] for line in lines))
            opening = []
            baseline = baseline or next((line for line in lines if points[line].outcome == "ok"), None)
            dropouts.judge(case, list(points.values()), needed=[baseline, *references.values()])

    def _let_the_page_draw(self) -> None:
        if self._waits_left and not wait_for_calm(self._pool, self._reported_at):
            self._waits_left -= 1

    def _case_name(self, case: int) -> str:
        return self._grid.name(case) if self._grid.axes else self._header.title

    def _explain(self) -> None:
        """The untimed pass. It comes after every point, so that it delays none."""
        records = self._folder.read().records
        done = {(record.line, record.case) for record in records if isinstance(record, Explained)}
        points = [record for record in records if isinstance(record, Measured) and record.outcome == "ok"]
        backends = list(dict.fromkeys(point.line.backend for point in points))
        for worker in [self._pool.usual_worker(name) for name in backends]:
            worker.facts()
        self._report("running", "Measuring the limits of each device")
        for name in backends:
            self._add_ceilings(name)
        cases = sorted({point.case for point in points})
        for position, case in enumerate(cases):
            self._progress = position / len(cases) if self._task == "explain" else 1
            self._report("running", f"Profiling {self._case_name(case)}")
            due = [point for point in points if point.case == case and (point.line, case) not in done]
            with self._case_run(case, [point.line for point in due]) as case_run:
                found = [Explained(line=p.line, case=case, profile=case_run.profile(p)) for p in due]
            self._folder.append(*found)

    def _add_ceilings(self, backend: str) -> None:
        request, cache = self._request, MachineCache()
        dtypes = sorted(request.dtypes())
        key = "ceilings", backend, dtypes, request.threads, request.tf32
        try:
            ceilings = cache.get(*key)
            if ceilings is None:
                ceilings = self._pool.ask(self._pool.usual_worker(backend), "ceilings", 300, dtypes=dtypes)
                cache.put(ceilings, *key)
            self._folder.append(Ceilings.model_validate(ceilings))
        except Failed as failure:  # Without them the run only lacks its limits.
            self._log(f"The limits of {backend}", failure)
