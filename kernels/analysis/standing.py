"""Who leads at one case. The finding and the map both read it."""

from dataclasses import dataclass
from typing import Literal

from ..model.request import Line
from . import stats
from .result import Result

Kind = Literal["win", "tie", "unresolved", "alone"]


@dataclass(frozen=True)
class Standing:
    case: int
    kind: Kind
    front: tuple[Line, ...]
    beaten: dict[Line, float]
    """Each line that is behind the front, with its time over the lowest."""


def standing(result: Result, case: int) -> Standing | None:
    """A line wins only if it is faster than every other, each in its own paired rounds."""
    ranked = result.ranked(case)
    if len(ranked) < 2:
        return Standing(case, "alone", (ranked[0].line,), {}) if ranked else None
    ratios = {point.line: result.ratio(point, ranked[0]) for point in ranked[1:]}
    verdicts = {line: stats.verdict(ratio, result.request.margin) for line, ratio in ratios.items()}
    level = [line for line, verdict in verdicts.items() if verdict != "slower"]
    beaten = {line: ratio.value for line, ratio in ratios.items() if ratio and line not in level}
    kind: Kind = "win" if not level else "tie" if all(verdicts[line] == "tie" for line in level) else "unresolved"
    return Standing(case, kind, tuple(sorted([ranked[0].line, *level], key=result.lines.index)), beaten)
