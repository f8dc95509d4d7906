"""The answer in at most 140 characters. It says less than the table, and never anything else."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..model import units
from ..model.request import Line
from . import places, versions
from .cautions import warnings
from .finding import grouped
from .result import Point, Result
from .standing import Standing, is_close, lead_of_the_front, standings

MOST_CHARACTERS = 140
_LONGEST_NAME = 25
_LONGEST_PHRASE = 32
_MOST_LINES_NAMED = 3

Namer = Callable[[Line], str]


class _Doubt(NamedTuple):
    full: str
    brief: str


def _short_name(result: Result, line: Line) -> str:
    """Without its backend where no other line has its variant, and cut in the middle if it is long."""
    name, half = line.variant, _LONGEST_NAME // 2
    if len(name) > _LONGEST_NAME:
        name = f"{name[:half]}…{name[-half:]}"
    is_unique = sum(other.variant == line.variant for other in result.lines) == 1
    return name if is_unique and not result.is_software(line.backend) else name + result.name(line)[len(line.variant) :]


def _sentence(*parts: str) -> str:
    return "".join(part if part[0] == "," else f" {part}" for part in parts if part).strip() + "."


def _margin(leads: list[float]) -> str:
    least, most = units.factor(min(leads)), units.factor(max(leads))
    return most if least == most else f"up to {most}"


def _told(result: Result, group: list[Standing], name: Namer, place: str, with_figure: bool) -> str:
    kind, front = group[0].kind, group[0].front
    names = units.joined(list(map(name, front))) if len(front) <= _MOST_LINES_NAMED else f"{len(front)} lines"
    if kind == "win":
        by = f"by {_margin([min(each.beaten.values()) for each in group])}"
        return _sentence(names, "wins", place, (f", {by}" if place else by) if with_figure else "")
    if kind == "alone":
        times = [result.ranked(each.case)[0].timing.value for each in group]
        taken = " to ".join(dict.fromkeys(map(units.duration, (min(times), max(times)))))
        if len(result.lines) == 1:
            return _sentence(names, "runs", place, (f", in {taken}" if place else f"in {taken}") if with_figure else "")
        return _sentence("Only", names, "ran", place, f", in {taken}" if with_figure else "")
    leads: list[float] = [lead_of_the_front(result, each) or 0 for each in group] if with_figure else [0]
    ahead = f", {'both' if len(front) == 2 else 'all'} {_margin(leads)} ahead of the rest" if all(leads) else ""
    why = "close" if all(is_close(result, each) for each in group) else "noisy"
    return _sentence(names, "tie" if kind == "tie" else f"are too {why} to call", place, ahead)


def _answers(result: Result, leads: list[Standing], name: Namer) -> Iterator[list[str]]:
    """From the fullest to the barest. Each holds the ways to say that much, the best first."""
    if between_versions := versions.answers(result):
        yield from ([answer] for answer in between_versions)
        return
    # A stretch of large sizes is worth more than as long a one of small sizes.
    groups = sorted(grouped(leads), key=lambda group: (group[0].kind != "win", -len(group), -group[-1].case))
    for count in range(min(3, len(groups)), 0, -1):
        left = [each for group in groups[count:] for each in group]
        rest = ""
        if kinds := {each.kind for each in left}:
            rest = "No clear winner elsewhere." if kinds <= {"tie", "unresolved"} else "Elsewhere it varies."
        # A third group is worth neither the figures of the first two nor their places.
        ways, forms = [], list(itertools.product((places.stretch, places.counted), (count, 1, 0)))
        for place, figures in forms[:1] if count == 3 else forms:
            told = [
                _told(result, group, name, place(result, [each.case for each in group]), position < figures)
                for position, group in enumerate(groups[:count])
            ]
            ways.append(" ".join(filter(None, [*told, rest])))
        yield ways


def _bare_answer(result: Result, leads: list[Standing]) -> str:
    if not leads:
        return "No point has been measured yet." if result.run.state.active else "Nothing was timed."
    wins = sum(each.kind == "win" for each in leads)
    return f"{wins} of {len(result.cases)} cases have a winner." if wins else "No clear winner."


def _about_lines(result: Result, name: Namer, test: Callable[[Point], bool], told: str) -> Iterator[_Doubt]:
    if not (points := [point for point in result.points if test(point)]):
        return
    lines = list(dict.fromkeys(point.line for point in points))
    names = (
        units.joined(list(map(name, lines)))
        if len(lines) <= _MOST_LINES_NAMED
        else f"{name(lines[0])} and {len(lines) - 1} more"
    )
    place = ""
    if len(lines) == 1 and len(points) < len(result.measured_cases):
        cases = [point.case for point in points]
        if len(place := places.stretch(result, cases)) > _LONGEST_PHRASE:
            place = places.counted(result, cases)
    brief = _sentence(names if len(names) <= _LONGEST_NAME else units.counted(len(lines), "line"), told)
    yield _Doubt(_sentence(names, told, place), brief)


def _doubts(result: Result, name: Namer) -> list[_Doubt]:
    found = [
        *_about_lines(result, name, lambda point: point.outcome == "wrong", "gave a wrong result"),
        *_about_lines(result, name, lambda point: point.has_failed, "failed"),
        *_about_lines(result, name, lambda point: point.outcome == "unsupported", "cannot run"),
    ]
    if result.run.state.status in ("stopped", "interrupted", "failed") and result.points:
        done, planned = len(result.measured_cases), len(result.cases)
        ended = f"The run ended after {done} of {planned} cases." if done < planned else "The run ended early."
        found.append(_Doubt(ended, "Ended early."))
    if remark := result.check_remark():
        found.append(_Doubt(f"Note: {remark}.", f"Note: {remark}."))
    if gists := list(dict.fromkeys(caution.gist for caution in warnings(result))):
        brief = f"Doubt: {gists[0]}{', and more' if gists[1:] else ''}."
        found.append(_Doubt(f"Doubt: {units.joined(gists)}.", brief))
    return found


def _candidates(result: Result) -> Iterator[list[str]]:
    """Failures and doubts are always there. The answer gives way to them, and long names give way to both."""
    leads = standings(result)
    namers: list[Namer] = [result.name, lambda line: _short_name(result, line)]
    doubts = [_doubts(result, name) for name in namers]
    answers = [list(_answers(result, leads, name)) for name in namers]
    for form in ("full", "brief"):
        for ways in zip(*answers, strict=True):
            for said in zip(*ways, strict=True):
                for answer, own in zip(said, doubts, strict=True):
                    yield [answer, *(getattr(doubt, form) for doubt in own)]
    bare = _bare_answer(result, leads)
    for form in ("full", "brief"):
        yield [bare, *(getattr(doubt, form) for doubt in doubts[-1])]
    for kept in range(len(doubts[-1]) - 1, -1, -1):
        yield [bare, *(doubt.brief for doubt in doubts[-1][:kept]), "More doubts below."]


def headline(result: Result) -> str:
    texts = (" ".join(" ".join(parts).split()) for parts in _candidates(result))
    return next(text for text in texts if len(text) <= MOST_CHARACTERS)
