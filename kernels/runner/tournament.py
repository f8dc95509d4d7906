"""Chooses among many entrants: short heats, a final of those not surely behind, and its winner against the first.

Each race takes new samples, so the luck of one does not flatter the next. It knows nothing of what it races.
"""

from abc import ABC, abstractmethod

from ..analysis import stats, tournament
from ..common import method
from ..schema.records import Sample

# Among a few, each may have a larger share of the time.
_LEAST_BUDGETS_IN_ALL_HEATS = 2


class Tournament(ABC):
    def __init__(self, count: int, margin: float) -> None:
        self.count, self._margin = count, margin
        self.races: list[dict[int, list[Sample]]] = []
        self.is_confirmed = False
        self._chosen: int | None = None

    @abstractmethod
    def race(self, numbers: list[int], budgets: float, is_search: bool) -> None:
        """Adds to `races`. A search asks only for each one's place against the leader."""

    @abstractmethod
    def sound(self) -> list[int]:
        """Those that may be chosen, of all that have raced."""

    def at_once(self) -> int:
        return method.LATER_HEATS

    def _finalists(self) -> list[int]:
        return tournament.finalists(self.races, self.sound(), self._margin, method.TUNING_FINALISTS)

    @property
    def best(self) -> int | None:
        """So far."""
        return self._chosen if self._chosen in self.sound() else next(iter(self._finalists()), None)

    def run(self) -> None:
        budgets = min(1, max(method.BUDGETS_IN_A_HEAT, _LEAST_BUDGETS_IN_ALL_HEATS / self.count))
        waiting, size = list(range(self.count)), method.FIRST_HEAT
        while waiting:
            self.race(self._finalists()[:1] + waiting[:size], budgets, is_search=True)
            waiting, size = waiting[size:], self.at_once()
        if len(finalists := self._finalists()[: self.at_once() + 1]) > 1:
            self.race(finalists, method.BUDGETS_IN_A_FINAL, is_search=True)
            seconds = tournament.times(self.races)
            self._chosen = min(set(finalists) & set(self.sound()), key=seconds.__getitem__, default=None)
        first, best = min(self.sound(), default=None), self.best
        if first is not None and best is not None and first != best:
            self._chosen = best
            self.race([first, best], 1, is_search=False)
            ratio = stats.paired_median(self.races[-1].get(best, []), self.races[-1].get(first, []))
            self._chosen = first if ratio and ratio >= 1 else best
        self.is_confirmed = True
