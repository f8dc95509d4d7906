"""One line's search at one case, as figures."""

import functools
from dataclasses import dataclass
from typing import Any

from ..common.units import Params
from ..schema.records import Configuration, Searched
from . import stats, tournament


@dataclass(eq=False)
class Tuned:
    searched: Searched
    margin: float

    def values(self, number: int) -> Params:
        return self.searched.configurations[number].values

    @property
    def best(self) -> Params | None:
        return None if self.searched.best is None else self.values(self.searched.best)

    @property
    def failed(self) -> list[Configuration]:
        return [each for each in self.searched.configurations if each.reason]

    @property
    def tried(self) -> int:
        return sum(each.outcome is not None for each in self.searched.configurations)

    @functools.cached_property
    def _all_seconds(self) -> dict[int, float]:
        return tournament.times(self.searched.races)

    @property
    def seconds(self) -> dict[int, float]:
        """In the search, of each that could be chosen."""
        found = self.searched.configurations
        return {number: each for number, each in self._all_seconds.items() if not found[number].reason}

    def behind(self, number: int) -> float:
        """Its time over the best's."""
        return self._all_seconds[number] / self._all_seconds[self.searched.best or 0]

    @functools.cached_property
    def tied(self) -> list[int]:
        """Those that cannot be told from the best, the fastest first."""
        races, best = self.searched.races, self.searched.best
        others = sorted((number for number in self.seconds if number != best), key=self._all_seconds.__getitem__)
        return [
            number
            for number in others
            if best is not None and not tournament.is_behind(races, self._all_seconds, number, best, self.margin)
        ]

    @property
    def first(self) -> int | None:
        """The first that works."""
        return min(self.seconds, default=None)

    @functools.cached_property
    def gain(self) -> stats.Estimate | None:
        """The first's time over the best's, only if it is sure. It is from a race that chose neither."""
        searched, last = self.searched, self.searched.races[-1] if self.searched.races else {}
        if not searched.is_confirmed or self.first == searched.best or last.keys() != {self.first, searched.best}:
            return None
        ratio = stats.paired_ratio(last[self.first or 0], last[searched.best or 0])
        return ratio if stats.verdict(ratio, self.margin) == "slower" else None

    def as_json(self) -> dict[str, Any]:
        return {
            "best": self.best,
            "tied": list(map(self.values, self.tied)),
            "tried": self.tried,
            "failed": len(self.failed),
            "failures": [each.model_dump() for each in self.failed],
            "gain": self.gain and self.gain.value,
            "gain_ci": self.gain and [self.gain.low, self.gain.high],
            "finished": self.searched.is_confirmed,
        }
