"""The answer in at most 140 characters. It says less than the table, and never anything else."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..model import units
from ..request import Line
from . import places, versions
from .cautions import gist, warnings
from .finding import grouped
from .point import Point
from .result import Result
from .standing import Standing, approximations_ahead, is_close, lead_of_the_front, standings

MOST_CHARACTERS = 140
_LONGEST_NAME = 25
_LONGEST_PHRASE = 32
_MOST_LINES_NAMED = 3

Namer = Callable[[Line], str]


class _Doubt(NamedTuple):
    full: str
    brief: str
    bare: str = ""
    """Where it is shorter still."""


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
        times = [result.contenders(each.case)[0].timing.value for each in group]
        taken = " to ".join(dict.fromkeys(map(units.duration, (min(times), max(times)))))
        if len(result.lines) == 1:
            return _sentence(names, "runs", place, (f", in {taken}" if place else f"in {taken}") if with_figure else "")
        is_exact = any(point.is_approximate for each in group for point in result.at(each.case))
        return _sentence(
            "Only", names, "is exact" if is_exact else "ran", place, f", in {taken}" if with_figure else ""
        )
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
    if result.timed and not leads:
        return "No exact result was timed."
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


def _approximations(result: Result, name: Namer) -> Iterator[_Doubt]:
    """One that is ahead is always named, since the chart shows it in front."""
    if ahead := approximations_ahead(result):
        best = max(ahead, key=ahead.__getitem__).line
        by = _margin([lead for point, lead in ahead.items() if point.line == best])
        told, others = f"{name(best)} is {by} faster, but approximate.", len(result.approximate_lines) - 1
        rest = f" {others} more {'is' if others == 1 else 'are'} approximate." if others else ""
        yield _Doubt(told + rest, told, f"{name(best)} is approximate.")
    else:
        is_one = len(result.approximate_lines) == 1
        for doubt in _about_lines(result, name, lambda p: p.is_approximate, f"{'is' if is_one else 'are'} approximate"):
            is_first = any(result.ranked(case)[0].is_approximate for case in {point.case for point in result.timed})
            yield doubt if is_first else _Doubt(doubt.full, "")


def _doubts(result: Result, name: Namer) -> list[_Doubt]:
    found = [
        *_approximations(result, name),
        *_about_lines(result, name, lambda point: point.outcome == "wrong", "gave a wrong result"),
        *_about_lines(result, name, lambda point: point.has_failed, "failed"),
        *_about_lines(result, name, lambda point: point.outcome == "unsupported", "cannot run"),
    ]
    if result.run.state.status in ("stopped", "interrupted", "failed") and result.points:
        done, planned = len(result.measured_cases), len(result.cases)
        ended = f"The run ended after {done} of {planned} cases." if done < planned else "The run ended early."
        found.append(_Doubt(ended, "Ended early."))
    if remark := result.check_remark():
        is_short = len(remark) <= _LONGEST_PHRASE or "unchecked" in remark
        found.append(_Doubt(f"Note: {remark}.", f"Note: {remark if is_short else 'a looser check'}."))
    if cautions := warnings(result):

        def opening(gists: list[str], count: int) -> str:
            shown = list(dict.fromkeys(gists[:count]))
            return f"Doubt: {units.joined(shown)}{', and more' if set(gists) - set(shown) else ''}."

        gists, of_lines = (
            [each.named_gist or gist(each) for each in cautions],
            sum(bool(each.named_gist) for each in cautions),
        )
        found.append(
            _Doubt(
                opening(gists, len(gists)),
                opening(gists, 2 if of_lines > 1 else 1),
                opening(list(map(gist, cautions)), 1),
            )
        )
    return found


def _candidates(result: Result) -> Iterator[list[str]]:
    """Failures and doubts are always there. The answer gives way to them, and long names give way to both."""
    leads = standings(result)
    namers: list[Namer] = [result.name, lambda line: _short_name(result, line)]
    doubts = [_doubts(result, name) for name in namers]
    answers = [list(_answers(result, leads, name)) for name in namers]
    forms: list[Callable[[_Doubt], str]] = [lambda d: d.full, lambda d: d.brief, lambda d: d.bare or d.brief]
    for form in forms:
        for ways in zip(*answers, strict=True):
            for said in zip(*ways, strict=True):
                for answer, own in zip(said, doubts, strict=True):
                    yield [answer, *map(form, own)]
    bare = _bare_answer(result, leads)
    for form in forms:
        yield [bare, *map(form, doubts[-1])]
    for kept in range(len(doubts[-1]) - 1, -1, -1):
        yield [bare, *map(forms[-1], doubts[-1][:kept]), "More doubts below."]


def headline(result: Result) -> str:
    texts = (" ".join(" ".join(parts).split()) for parts in _candidates(result))
    return next(text for text in texts if len(text) <= MOST_CHARACTERS)
