"""Writes a run's status and records to its folder while it goes on."""

import os
import time
from collections.abc import Callable, Iterable

from ..common import method
from ..common.units import Params
from ..schema.records import Modules, Record, State, Status
from ..storage import store
from .case import Case
from .processes.conditions import wait_for_calm
from .processes.handle import Failed
from .processes.pool import Pool

# After this many waits for calm in vain, the load is not the dashboard's.
_FRUITLESS_WAITS = 2
# Later visits are stored this often, since a page redraws each time.
_STORE_SECONDS = 2.0


class Journal:
    def __init__(
        self, folder: store.RunFolder, task: store.Task, on_progress: Callable[[State], object], watched: bool
    ) -> None:
        self.folder, self.task, self._on_progress = folder, task, on_progress
        self.header = folder.header()
        self.grid = self.header.request.grid()
        self.progress = self._reported_at = 0.0
        has_spare_cores = (os.cpu_count() or 1) >= (self.header.request.threads or 1) + 2
        self._waits_left = _FRUITLESS_WAITS if watched and not has_spare_cores else 0
        self._is_drawn = True
        self._about_the_code: list[Record] = []

    def name(self, params: Params) -> str:
        return ", ".join(self.grid.setting(axis, params[axis]) for axis in self.grid.axes) or self.header.title

    def at(self, params: Params) -> str:
        """To end a message with. Empty where there is only one case."""
        return f" at {self.name(params)}" if self.grid.axes else ""

    def report(self, status: Status, message: str = "") -> None:
        state = State(status=status, message=message, progress=self.progress, owner=store.identity(os.getpid()))
        self.folder.set_state(state, self.task)
        self._reported_at, self._is_drawn = time.perf_counter(), False
        self._on_progress(state)

    def let_the_page_draw(self, pool: Pool) -> None:
        """A dashboard redraws after every report, which must not be timed with the kernels."""
        if not self._is_drawn and self._waits_left and not wait_for_calm(pool, self._reported_at):
            self._waits_left -= 1
        self._is_drawn = True

    def log(self, what: str, failure: Failed | None) -> None:
        if failure and failure.trace and failure.outcome not in ("wrong", "unsupported"):
            self.folder.log(f"{what}: {failure.reason}", failure.trace)
            failure.trace = ""

    def log_failures(self, case: Case) -> None:
        for line, entry in case.entries.items():
            self.log(f"{line.variant} on {line.backend} at {self.name(case.params)}", entry.failure)

    def _news_of_the_code(self, case: Case) -> list[Record]:
        """Most cases import the same, which is stored once."""
        found: list[Record] = [*([Modules(hashes=case.modules)] if case.modules else []), *case.packages]
        news = [record for record in found if record not in self._about_the_code]
        self._about_the_code += news
        return news

    def store(self, case: Case, *further: Record) -> None:
        self.log_failures(case)
        self.folder.append(*self._news_of_the_code(case), *case.new_records(), *further)

    def follow(self, stays: Iterable[Case], count: int = 1) -> None:
        """Stores what each stay adds to its case. `count` is the number of cases."""
        waiting: list[Record] = []
        shares_done: dict[int, float] = {}
        try:
            for case in stays:
                self.log_failures(case)
                waiting += [*self._news_of_the_code(case), *case.new_records()]
                shares_done[case.number] = min(case.stays / method.VISITS, 0.9) if case.due else 1
                if count > 1:
                    self.progress = max(self.progress, sum(shares_done.values()) / count)
                is_late = case.stays > 1 and time.perf_counter() - self._reported_at > _STORE_SECONDS
                if case.stays == 1 or is_late:
                    records, waiting = waiting, []
                    self.folder.append(*records)
                if is_late or (case.stays == 1 and len(shares_done) == count and min(shares_done.values()) < 1):
                    self.report("running", "Going back to the open sizes")
        finally:
            if waiting:
                self.folder.append(*waiting)
