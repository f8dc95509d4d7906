"""The tournament of one line's configurations at one case, as figures. Each is numbered by its order of entry."""

import functools
from typing import Any, NamedTuple

from ..common.messages import Outcome
from ..common.units import Params
from . import stats
from .tournament import Board


class Configuration(NamedTuple):
    values: Params
    outcome: Outcome | None
    """None if it was not reached."""
    reason: str | None
    """Why it cannot be chosen."""


class Tuned:
    def __init__(self, board: Board) -> None:
        self.board, self._lines = board, list(board.entrants)
        sound, leader = set(board.sound), board.leader
        self.configurations = []
        for line, entrant in board.entrants.items():
            placing = board.placings.get(line)
            reason = placing.reason if placing and line not in sound else None
            self.configurations.append(Configuration(entrant.parameters, placing.outcome if placing else None, reason))
        self.chosen = self._lines.index(leader) if leader else None
        timed = sound & board.seconds.keys()
        self.seconds = {number: board.seconds[line] for number, line in enumerate(self._lines) if line in timed}
        """In the search, of each that could be chosen."""
        self.peaks = {number: board.peaks[line] for number, line in enumerate(self._lines) if line in board.peaks}
        working = {line for line, placing in board.placings.items() if placing.outcome == "ok"} & board.seconds.keys()
        self.over_the_limit = {
            number: board.seconds[line]
            for number, line in enumerate(self._lines)
            if line in working and not board.fits(line)
        }
        """The seconds of each that only the memory limit rules out."""

    def values(self, number: int) -> Params:
        return self.configurations[number].values

    @property
    def best(self) -> Params | None:
        return None if self.chosen is None else self.values(self.chosen)

    @property
    def failed(self) -> list[Configuration]:
        return [each for each in self.configurations if each.reason]

    @property
    def tried(self) -> int:
        return len(self.board.placings)

    def behind(self, number: int) -> float:
        """Its time over the best's."""
        return self.seconds[number] / self.seconds[self.chosen or 0]

    @functools.cached_property
    def tied(self) -> list[int]:
        """Those that cannot be told from the best, the fastest first."""
        others = sorted(self.seconds.keys() - {self.chosen}, key=self.seconds.__getitem__)
        return [each for each in others if not self.board.is_behind(self._lines[each], self._lines[self.chosen or 0])]

    @property
    def first(self) -> int | None:
        """The first that works, within the memory limit."""
        return min(self.seconds, default=None)

    @functools.cached_property
    def gain(self) -> stats.Estimate | None:
        """The first's time over the best's, only if it is sure. It is from the rematch, which chose neither."""
        if self.first is None or self.chosen in (None, self.first):
            return None
        first, best = (self.board.rematch.get(self._lines[each or 0], []) for each in (self.first, self.chosen))
        ratio = stats.paired_ratio(first, best)
        return ratio if stats.verdict(ratio, self.board.margin) == "slower" else None

    def as_json(self) -> dict[str, Any]:
        return {
            "best": self.best,
            "tied": list(map(self.values, self.tied)),
            "over_memory": list(map(self.values, self.over_the_limit)),
            "tried": self.tried,
            "failed": len(self.failed),
            "failures": [each._asdict() for each in self.failed],
            "gain": self.gain and self.gain.value,
            "gain_ci": self.gain and [self.gain.low, self.gain.high],
            "finished": self.board.is_finished,
        }
