"""Who wins where, by how much, and where the lead changes: the run in a sentence."""

import itertools
from dataclasses import dataclass

from ..model import units
from ..model.request import Line
from . import stats
from .result import Result


@dataclass(frozen=True)
class Standing:
    size: int
    kind: str
    """win, tie, unresolved or alone."""
    front: tuple[Line, ...]
    beaten: dict[Line, float]
    """Each line that is behind the front, with its time over the lowest."""


def standing(result: Result, size: int) -> Standing | None:
    """A line wins only if it is faster than every other, each in its own paired rounds."""
    ranked = result.ranked(size)
    if len(ranked) < 2:
        return Standing(size, "alone", (ranked[0].line,), {}) if ranked else None
    ratios = {point.line: result.ratio(point, ranked[0]) for point in ranked[1:]}
    verdicts = {line: stats.verdict(ratio, result.request.margin) for line, ratio in ratios.items()}
    level = [line for line, verdict in verdicts.items() if verdict != "slower"]
    beaten = {line: ratio.value for line, ratio in ratios.items() if ratio and line not in level}
    kind = "win" if not level else "tie" if all(verdicts[line] == "tie" for line in level) else "unresolved"
    return Standing(size, kind, tuple(sorted([ranked[0].line, *level], key=result.lines.index)), beaten)


def _where(result: Result, sizes: list[int]) -> str:
    if not result.request.sweep_axis:
        return ""
    spans = []
    for _, group in itertools.groupby(enumerate(sizes), lambda pair: pair[1] - pair[0]):
        values = [result.size_value(size) for _, size in group]
        spans += [f"{values[0]} to {values[-1]}"] if len(values) > 2 and result.request.ordered else values
    return f" at {result.request.sweep_axis} = {units.joined(spans)}"


def _clause(result: Result, group: list[Standing], first_win: bool) -> str:
    front = sorted({line for each in group for line in each.front}, key=result.lines.index)
    names = units.joined([result.name(line) for line in front])
    where, kind = _where(result, [each.size for each in group]), group[0].kind
    leads = [min((lead for line, lead in each.beaten.items() if line not in front), default=0) for each in group]
    by = " to ".join(dict.fromkeys(map(units.factor, (min(leads), max(leads)))))
    if kind == "win":
        return f"{names} is fastest{where}, by {by}{' over the runner-up' * first_win}"
    # The margin over the rest is the news only where the same few lead throughout most of the sweep.
    ahead = f", the best of them {by} ahead of the rest" * (all(leads) and 2 * len(group) > len(result.measured_sizes))
    if kind == "tie":
        return f"{names} tie{where}{ahead}"
    if kind == "unresolved":
        return f"the lead is unresolved{f' between {names}' if ahead or len(front) < 3 else ''}{where}{ahead}"
    times = [result.ranked(each.size)[0].timing.value for each in group]
    return f"{names} ran alone{where}, in {' to '.join(dict.fromkeys(map(units.duration, (min(times), max(times)))))}"


def _lead_changes(result: Result, standings: list[Standing]) -> list[str]:
    wins = [each for each in standings if each.kind == "win"]
    timed = {(point.line, point.size) for point in result.ok}
    return [
        f"between {result.size_value(before.size)} and {result.size_value(after.size)}"
        for before, after in itertools.pairwise(wins)
        # A leader that stopped running was not overtaken.
        if before.front != after.front and (before.front[0], after.size) in timed and result.request.ordered
    ]


def finding(result: Result) -> str:
    standings = [each for size in result.measured_sizes if (each := standing(result, size))]
    groups: dict[object, list[Standing]] = {}
    for each in standings:
        groups.setdefault((each.kind, each.kind != "unresolved" and each.front), []).append(each)
    ordered = sorted(groups.values(), key=lambda group: group[0].kind != "win")
    clauses = [_clause(result, group, position == 0) for position, group in enumerate(ordered)]
    if changes := _lead_changes(result, standings):
        clauses.append(f"the lead changes {units.joined(changes)}")
    text = "; ".join(clauses) or ("No point has been measured yet" if result.run.state.active else "Nothing was timed")
    if text.startswith("the lead is"):
        text = f"T{text[1:]}"
    if wrong := list(dict.fromkeys(result.name(point.line) for point in result.points if point.outcome == "wrong")):
        text += f". {units.joined(wrong)} gave a wrong result"
    return f"{text} ({remark})." if (remark := result.check_remark()) else f"{text}."
