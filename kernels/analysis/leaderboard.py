"""The answer of a run with candidates: which of the right ones is fastest, and how it compares with the model."""

from collections import defaultdict
from collections.abc import Callable

from ..common import units
from ..schema.request import Line
from ..subjects.speedups import YARDSTICK
from . import places, stats
from .point import Point
from .result import Result
from .standing import lead_over

_MOST_NAMED, _MOST_CLOSE = 3, 6


def _gain(result: Result, point: Point, other: Point | None) -> float | None:
    """Only one that is sure."""
    ratio = other and result.ratio(point, other)
    return 1 / ratio.value if ratio and stats.verdict(ratio, result.request.margin) == "faster" else None


def _lost_a_final(result: Result, point: Point, rival: Point) -> bool:
    """A point keeps only the samples of its last final, so this asks the board."""
    board = result.boards.get((None, point.measured.case))
    ratio = board.ratio_in_a_final(point.line, rival.line) if board and point is not rival else None
    return stats.verdict(ratio, result.request.margin) == "slower"


def front(result: Result, case: int) -> list[Point]:
    """The fastest finalist that surely beats the model, and then all candidates that may be as fast."""
    right = [each for each in result.contenders(case) if each.line.variant in result.candidates]
    first = next((each for each in right if each.is_confirmed and _gain(result, each, result.model_for(each))), None)
    if not first:
        return []
    close = [each for each in right if each is not first and not lead_over(result, first, each)]
    rivals = [first, *close]
    # Level leaders take turns in the finals, so the first need not be the one that a candidate lost to.
    return [first, *(each for each in close if not any(_lost_a_final(result, each, rival) for rival in rivals))]


def behind(result: Result, case: int) -> str:
    """Who is surely not the fastest. Empty among a few, where the table says it."""
    ahead = front(result, case)
    right = [each for each in result.contenders(case) if each.line.variant in result.candidates]
    if not ahead or len(right) <= max(_MOST_NAMED, len(ahead)):
        return ""
    named = units.joined([result.name(each.line) for each in ahead])
    but = f", all but {named}" if len(ahead) <= _MOST_CLOSE else ""
    return f"Surely behind: {len(right) - len(ahead)} of the {len(right)} right candidates{but}."


def leaders(result: Result) -> set[Line]:
    """With all that a headline may name beside them, or else every candidate."""
    return {point.line for case in result.measured_cases for point in front(result, case)} or set(result.lines)


def _lead(result: Result, fronts: list[list[Point]], place: str, is_brief: bool) -> str:
    """For cases that have one leader."""

    def by(points: list[Point]) -> str:
        gains = [_gain(result, point, result.model_for(point)) or 1 for point in points]
        return " to ".join(dict.fromkeys(units.factor(pick(gains)) for pick in (min, max))) + " faster than the model"

    leaders, points = [each[0] for each in fronts], [point for each in fronts for point in each]
    name, lines = result.name(leaders[0].line), list(dict.fromkeys(point.line for point in points))
    if len(lines) == 1:
        is_alone = sum(line.variant in result.candidates for line in result.lines) == 1
        return (
            f"{name} is {by(leaders)} {place}".strip()
            if is_alone
            else f"{name} is fastest {place}".strip() + f", {by(leaders)}"
        )
    are_all_ahead = all(_gain(result, point, result.model_for(point)) for point in points)
    are_confirmed = all(point.is_confirmed for point in points)
    if (
        are_all_ahead
        and are_confirmed
        and len(points) == len(lines) * len(fronts)
        and len(lines) <= _MOST_NAMED
        and not is_brief
    ):
        return f"{units.joined(list(map(result.name, lines)))} lead {place}".strip() + f", {by(points)}"
    return (
        f"{name} is {by(leaders)} {place}".strip()
        + f", with {units.counted(len(lines) - 1, 'other')} too close to call"
    )


def tally(result: Result) -> str:
    """What became of those that are not right. One that met several outcomes counts under the worst."""
    tests: dict[str, Callable[[Point], bool]] = {
        "wrong": lambda point: point.outcome == "wrong",
        "failed": lambda point: point.has_failed,
        "approximate": lambda point: point.is_approximate,
        "cannot run": lambda point: point.outcome == "unsupported",
    }
    left = {line for line in result.lines if line.variant in result.candidates}
    count, parts = len(left), list[str]()
    for words, test in tests.items():
        if met := left & {point.line for point in result.points if test(point)}:
            left, parts = left - met, [*parts, f"{len(met)} {words}"]
    return f"Of {count}: {', '.join(parts)}." if parts else ""


def _without_a_lead(result: Result) -> str:
    right = [each for each in result.timed if each.line.variant in result.candidates and each.can_win]
    if any(not each.fits for each in result.timed if each.line.variant in result.candidates) and not right:
        return "No right candidate fits the memory limit."
    if not right:
        return "No candidate has passed yet." if result.run.state.active else "No candidate passed."
    gains = {each.line: _gain(result, each, result.model_for(each)) or 0 for each in right}
    ahead = max(gains, key=gains.__getitem__)
    if gains[ahead]:
        return (
            f"So far {result.name(ahead)} is {units.factor(gains[ahead])} faster than the model. That is not confirmed."
        )
    if len(right) == 1 and (model := result.model_for(right[0])) and (ratio := result.ratio(right[0], model)):
        verdict = stats.verdict(ratio, result.request.margin)
        speed = f"{units.change(ratio.value)} than" if verdict == "slower" else "not surely faster than"
        return f"{result.name(right[0].line)} is {'right, but ' * (right[0].check == 'passed')}{speed} the model."
    return "No candidate surely beats the model."


def _against_the_yardstick(result: Result, fronts: dict[int, list[Point]]) -> str:
    """Of the leader, or where there is none, of the model."""
    gains, losses = [], []
    for yardstick in (each for each in result.timed if each.line.variant == YARDSTICK and each.can_win):
        if best := next(iter(fronts.get(yardstick.case, [])), result.model_for(yardstick)):
            gains.append(_gain(result, best, yardstick) if yardstick.case in fronts else None)
            losses.append(_gain(result, yardstick, best))
    name = units.quoted(YARDSTICK)
    if won := list(filter(None, losses)):
        where = "" if all(losses) else f" at some {result.case_noun}s"
        return f"{name} is {'up to ' * (len(won) > 1)}{units.factor(max(won))} faster{' still' * bool(fronts)}{where}."
    if gains and all(gains):
        least = units.factor(min(filter(None, gains)))
        return f"That beats {name} by {least}{' or more' * (len(gains) > 1)}."
    return f"It does not surely beat {name}." if gains and fronts else ""


def cannot_be_judged(result: Result) -> bool:
    return all(point.measured.facts.is_constant or point.has_constant_reference for point in result.timed)


def answers(result: Result) -> list[str]:
    """The fullest first. Empty unless this run has candidates, and its model could be timed."""
    if not (result.candidates and result.timed):
        return []
    if cannot_be_judged(result):
        return ["This problem cannot be judged: the model gives the same output for every input."]
    fronts = {case: found for case in result.measured_cases if (found := front(result, case))}
    groups: dict[Line, list[list[Point]]] = defaultdict(list)
    for points in fronts.values():
        groups[points[0].line].append(points)
    ordered = sorted(groups.values(), key=lambda group: (-len(group), -group[-1][0].case))
    failing = {point.line for point in result.points if point.outcome == "wrong" or point.has_failed}
    opening = "So far, " * (result.run.state.active and bool(fronts))
    yardstick, told = _against_the_yardstick(result, fronts), []
    for count, is_brief in ((2, False), (1, False), (1, True)):
        leads = []
        for group in ordered[:count]:
            place = (places.counted if is_brief else places.stretch)(result, [each[0].case for each in group])
            elsewhere = f", but fails at other {result.case_noun}s" * (group[0][0].line in failing)
            changed = (name for each in group for name in each[0].measured.ran_with if not name.isupper())
            settings = (
                f" {result.name(group[0][0].line)} changes a global setting: {name}."
                if (name := next(changed, ""))
                else ""
            )
            leads.append(f"{_lead(result, group, place, is_brief)}{elsewhere}.{settings}")
        rest = f"Others lead at other {result.case_noun}s." * bool(ordered[count:])
        told.append(opening + " ".join(filter(None, [*(leads or [_without_a_lead(result)]), rest, yardstick])))
    return told
