"""What every part of a run's work needs: its folder, its workers, and a way to say how far it is."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from ..model.units import Params
from ..records import State, Status
from ..request import Line
from ..storage import store
from ..subjects import subject_of
from .case_run import CaseRun
from .checking import Probed
from .isolation import Isolation
from .processes.conditions import Watch, wait_for_calm
from .processes.pool import Pool
from .processes.remote import Failed

# After this many waits for calm in vain, the load is not the dashboard's.
_FRUITLESS_WAITS = 2


class Context:
    def __init__(
        self,
        pool: Pool,
        folder: store.RunFolder,
        task: store.Task,
        on_progress: Callable[[State], object],
        watched: bool,
    ) -> None:
        self.pool, self.folder, self.task, self._on_progress = pool, folder, task, on_progress
        self.watched = watched
        self.header = folder.header()
        self.request = self.header.request
        self.subject, self.grid = subject_of(self.request), self.request.grid()
        self.isolation = Isolation(pool, self.subject)
        self.probed: Probed = set()
        self.progress = self.reported_at = 0.0
        has_spare_cores = (os.cpu_count() or 1) >= (self.request.threads or 1) + 2
        self._waits_left = _FRUITLESS_WAITS if watched and not has_spare_cores else 0
        self._is_drawn = True

    def report(self, status: Status, message: str = "") -> None:
        state = State(status=status, message=message, progress=self.progress, owner=store.identity(os.getpid()))
        self.folder.set_state(state, self.task)
        self.reported_at, self._is_drawn = time.perf_counter(), False
        self._on_progress(state)

    def let_the_page_draw(self) -> None:
        """A dashboard redraws after every report, which must not be timed with the kernels."""
        if not self._is_drawn and self._waits_left and not wait_for_calm(self.pool, self.reported_at):
            self._waits_left -= 1
        self._is_drawn = True

    def warm_up(self, case_run: CaseRun, after_drawing: bool = True) -> Watch:
        """The watch on the machine starts last, since a warm-up may start a worker."""
        if after_drawing:
            self.let_the_page_draw()
        case_run.warm_up()
        return Watch(self.pool)

    def log(self, what: str, failure: Failed | None) -> None:
        if failure and failure.trace and failure.outcome not in ("wrong", "unsupported"):
            self.folder.log(f"{what}: {failure.reason}", failure.trace)

    def name(self, params: Params) -> str:
        return ", ".join(self.grid.setting(axis, params[axis]) for axis in self.grid.axes) or self.header.title

    @contextlib.contextmanager
    def case_run(self, params: Params, lines: list[Line], budget: float | None = None) -> Iterator[CaseRun]:
        self.isolation.begin(params)
        request = self.request.changed(budget=budget) if budget else self.request
        with contextlib.closing(CaseRun(self.pool, request, params, lines, self.isolation)) as case_run:
            yield case_run
            for line, failure in case_run.failures().items():
                self.log(f"{line.variant} on {line.backend} at {self.name(params)}", failure)
