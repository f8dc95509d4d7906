"""What the heats of a tournament show: who leads, who is due for a final, and who has been confirmed in one.

The runner and the reports both read this, so each of these rules exists once.
"""

import math
from collections.abc import Iterable
from statistics import median

from ..common import method
from ..common.messages import TIMED
from ..schema.records import Entrant, Heat, Placing, Record, Sample
from ..schema.request import Line, Request
from . import stats

Race = dict[Line, list[Sample]]
"""The samples of one heat."""


def _flaws(placing: Placing) -> tuple[bool, ...]:
    """Sorts the soundest first."""
    return placing.outcome not in TIMED, placing.outcome == "approximate", placing.is_doubted, placing.is_static


class Board:
    """One tournament so far. A line that races without being an entrant is a baseline."""

    def __init__(self, request: Request, heats: Iterable[Heat] = ()) -> None:
        self._request, self.margin = request, request.margin
        self.entrants: dict[Line, Entrant] = {}
        self.placings: dict[Line, Placing] = {}
        """Each entrant's worst, since a flaw need not show in every heat."""
        self.setup_seconds: dict[Line, float] = {}
        """Each entrant's longest, since a later set-up may find a compiler's cache."""
        self.seconds: dict[Line, float] = {}
        """The time of a call, on one scale for all heats."""
        self.peaks: dict[Line, int] = {}
        """Each line's highest, where it is known."""
        self.scores: dict[Line, float] = {}
        self.races: list[Race] = []
        self._finals: list[Race] = []
        self.rematch: Race = {}
        self.confirmed: set[Line] = set()
        """The entrants that have been in a final. No other may be named best."""
        self.is_finished = False
        for heat in heats:
            self.add(heat)

    def add(self, heat: Heat) -> None:
        self.entrants |= {each.line: each for each in heat.entered}
        self.is_finished = heat.is_last
        for placing in heat.placings:
            if placing.peak_bytes is not None:
                self.peaks[placing.line] = max(self.peaks.get(placing.line, 0), placing.peak_bytes)
            if placing.score is not None:
                self.scores[placing.line] = placing.score
        for placing in (each for each in heat.placings if each.line in self.entrants):
            line = placing.line
            self.placings[line] = max(self.placings.get(line, placing), placing, key=_flaws)
            self.setup_seconds[line] = max(self.setup_seconds.get(line, 0), placing.setup_s)
            if heat.stage != "heat":
                self.confirmed.add(line)
        race = {each.line: each.samples for each in heat.placings if each.samples}
        if race:
            self._add_times(race)
            self.races.append(race)
        if heat.stage == "final":
            self._finals.append(race)
        if heat.stage == "rematch":
            self.rematch = race

    def _baseline(self, race: Iterable[Line]) -> Line | None:
        return next((line for line in race if line not in self.entrants), None)

    def _add_times(self, race: Race) -> None:
        """Through paired ratios to a line that has raced before, since the machine's speed changes between heats."""
        known, alone = self.seconds, {line: median(map(stats.per_call, samples)) for line, samples in race.items()}
        anchor = self._baseline(race) or min(race, key=lambda line: (line not in known, known.get(line, alone[line])))
        scale = known.get(anchor, alone[anchor])
        for line, samples in race.items():
            known[line] = scale * (stats.paired_median(samples, race[anchor]) or alone[line] / alone[anchor])

    def ratio(self, line: Line) -> float | None:
        """An entrant's time over that of the baseline on its backend."""
        baseline = self._baseline(each for each in self.seconds if each.backend == line.backend)
        return self.seconds[line] / self.seconds[baseline] if baseline and line in self.seconds else None

    def is_behind(self, line: Line, best: Line) -> bool:
        """Whether it is surely slower than `best`. Where the two never met, a common rival tells."""
        for race in (each for each in self.races if line in each and line != best):
            rival = best if best in race else self._baseline(race) or min(race, key=self.seconds.__getitem__)
            ratio = stats.paired_ratio(race[line], race[rival])
            if ratio and ratio.low * self.seconds[rival] / self.seconds[best] > 1 + self.margin:
                return True
        return False

    def ratio_in_a_final(self, line: Line, other: Line) -> stats.Estimate | None:
        """From the last in which they met."""
        race = next((each for each in reversed(self._finals) if line in each and other in each), None)
        return stats.paired_ratio(race[line], race[other]) if race else None

    def _seems_behind_unproven(self, line: Line, best: Line) -> bool:
        """Whether a final would show what the leaderboard cannot yet say: that it is slower than `best`."""
        if self.seconds[line] < self.seconds[best] * (1 + method.MARGINS_WORTH_A_FINAL * self.margin):
            return False
        own, leaders = (next(race for race in reversed(self.races) if each in race) for each in (line, best))
        baseline = self._baseline(own)
        if not baseline or baseline not in leaders:
            return False
        mine, theirs = (
            stats.paired_ratio(own[line], own[baseline]),
            stats.paired_ratio(leaders[best], leaders[baseline]),
        )
        return bool(mine and theirs and mine.low / theirs.high <= 1 + self.margin)

    def fits(self, line: Line) -> bool:
        return self._request.fits(self.peaks.get(line))

    def keeps_score(self, line: Line) -> bool:
        baseline = self._baseline(each for each in self.scores if each.backend == line.backend)
        scores = self.scores.get(line), self.scores[baseline] if baseline else None
        return self._request.keeps_score(*scores, is_exact=self.placings[line].outcome == "ok")

    def _by_soundness(self, lines: Iterable[Line]) -> list[list[Line]]:
        """Those that work within the user's limits, in groups with the same flaws.

        The soundest group is first, and the fastest is first in each.
        """
        admitted = (line for line in lines if self.fits(line) and self.keeps_score(line))
        flaws = {line: _flaws(self.placings[line]) for line in admitted if self.placings[line].outcome in TIMED}
        order = sorted(flaws, key=lambda line: self.seconds.get(line, 0))
        return [[line for line in order if flaws[line] == kind] for kind in sorted(set(flaws.values()))]

    @property
    def sound(self) -> list[Line]:
        """The entrants with the fewest flaws, in the order of entry. A flaw that all share rules none out."""
        soundest = next(iter(self._by_soundness(self.placings)), [])
        return [line for line in self.entrants if line in soundest]

    @property
    def smallest(self) -> Line | None:
        """Of the entrants that work with the fewest flaws, the one with the least peak memory."""
        working = [line for line, placing in self.placings.items() if placing.outcome in TIMED]
        return min(
            working, key=lambda line: (_flaws(self.placings[line]), self.peaks.get(line, math.inf)), default=None
        )

    @property
    def leader(self) -> Line | None:
        """The fastest sound entrant, by the latest stage that has been reached."""
        timed = {line for line in self.sound if line in self.seconds}
        rematch = self.rematch.keys() & timed
        field = rematch if len(rematch) > 1 else self.confirmed & timed or timed
        return min((line for line in self.entrants if line in field), key=self.seconds.__getitem__, default=None)

    def _contenders(self, lines: list[Line]) -> list[Line]:
        """Of the entrants on one backend, those that are due a final, the most promising first."""
        baseline = self._baseline(each for each in self.seconds if each.backend == lines[0].backend)
        must_beat_it = not baseline or self.fits(baseline)
        # A recipe is offered only if it is surely faster, so one within the margin would waste its final.
        bar = 1 / (1 + self.margin) if self._request.seeks_speed_ups else 1
        groups = self._by_soundness(line for line in lines if (self.ratio(line) or 0) < bar or not must_beat_it)
        if not groups:
            return []
        (leader, *rest), flawed = groups[0], [group[0] for group in groups[1:]]
        # A flawed entrant is worth a figure only if it is faster still.
        ahead = [line for line in flawed if self.seconds[line] < self.seconds[leader]]
        finalists = [line for group in groups for line in group if line in self.confirmed]
        for line in (each for each in [leader, *rest] if each not in finalists and not self.is_behind(each, leader)):
            setup_seconds = sum(self.setup_seconds[each] for each in [*finalists, line])
            is_affordable = len(finalists) < 2 or setup_seconds < method.FINALISTS_SETUP_SECONDS
            if len(finalists) < method.MOST_FINALISTS and is_affordable:
                finalists.append(line)
        if self._request.candidates and leader in self.confirmed:
            finalists += [line for line in rest if line not in finalists and self._seems_behind_unproven(line, leader)]
        return [line for line in [leader, *ahead, *rest] if line in finalists or line in ahead]

    def next_final(self, at_once: int) -> list[Line]:
        """The contenders that have had no final, beside the best that has. Empty once there are none."""
        timed = [line for line in self.placings if line in self.seconds]
        for backend in dict.fromkeys(line.backend for line in timed):
            contenders = self._contenders([line for line in timed if line.backend == backend])
            holder = [line for line in contenders if line in self.confirmed][: min(1, at_once - 1)]
            due = [line for line in contenders if line not in self.confirmed]
            if due:
                return (holder + due)[:at_once]
        return []


def boards(records: Iterable[Record], request: Request) -> dict[tuple[Line | None, int], Board]:
    """By the line that was tuned, or None, and the case. A tournament that is held again replaces the earlier one."""
    found: dict[tuple[Line | None, int], Board] = {}
    for heat in (each for each in records if isinstance(each, Heat)):
        key = heat.line, heat.case
        if key not in found or found[key].is_finished:
            found[key] = Board(request)
        found[key].add(heat)
    return found
