"""What the races of a search show, as pure functions of their samples. Each race shares a line with an earlier one."""

from collections.abc import Mapping, Sequence
from statistics import median

from ..schema.records import Sample
from . import stats

Race = Mapping[int, Sequence[Sample]]
"""The samples of each entrant, by its number."""


def times(races: Sequence[Race]) -> dict[int, float]:
    """Seconds a call on one scale, through paired ratios, since the machine's speed may change between races."""
    found: dict[int, float] = {}
    for race in filter(None, races):
        alone = {number: median(map(stats.per_call, samples)) for number, samples in race.items()}
        anchor = min(race, key=lambda number: (number not in found, found.get(number, alone[number])))
        scale = found.get(anchor, alone[anchor])
        for number, samples in race.items():
            found[number] = scale * (stats.paired_median(samples, race[anchor]) or alone[number] / alone[anchor])
    return found


def is_behind(races: Sequence[Race], seconds: Mapping[int, float], number: int, best: int, margin: float) -> bool:
    """Whether it is surely slower than the best. Where the two never met, that is told through a common rival."""
    for race in (each for each in races if number in each and number != best):
        rival = best if best in race else min(race, key=seconds.__getitem__)
        ratio = stats.paired_ratio(race[number], race[rival])
        if ratio and ratio.low * seconds[rival] / seconds[best] > 1 + margin:
            return True
    return False


def finalists(races: Sequence[Race], sound: Sequence[int], margin: float, most: int) -> list[int]:
    """Of the `sound` ones, the leader and those nearest to it that are not surely behind."""
    seconds = times(races)
    order = sorted((number for number in sound if number in seconds), key=seconds.__getitem__)
    return [number for number in order if not is_behind(races, seconds, number, order[0], margin)][:most]
