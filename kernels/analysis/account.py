"""What happened in a run, in sentences: who wins where and by how much, and what to doubt.

The finding is the whole account. The headline is as much of it as fits in a line.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ..common import units
from ..schema.request import Line
from . import environments, leaderboard, memory_limit, places, recipe_answers, tuning, versions
from .cautions import Caution, gist, warnings
from .crossovers import Crossover, crossovers
from .growth import memory_growth
from .means import mean_speed_ups
from .point import Point
from .result import Result
from .standing import TOO_CLOSE, Standing, approximations_ahead, is_close, lead_of_the_front, lead_over, standings

LONGEST_NAME = 25
_LONGEST_PHRASE = 32
_MOST_NAMED = 3

Namer = Callable[[Line], str]
Figure = Literal["range", "largest", "none"]
Group = list[Standing]
"""Cases with the same outcome and the same lines in front."""


class Doubt(NamedTuple):
    full: str
    brief: str
    bare: str = ""
    """Where it is shorter still."""


def groups(result: Result) -> list[Group]:
    """The wins first."""
    found: dict[object, Group] = {}
    for each in standings(result):
        found.setdefault((each.kind, each.front), []).append(each)
    return sorted(found.values(), key=lambda group: group[0].kind != "win")


def _sentence(*parts: str) -> str:
    return "".join(part if part[0] == "," else f" {part}" for part in parts if part).strip() + "."


def _factors(leads: list[float], figure: Figure = "largest") -> str:
    least, most = units.factor(min(leads)), units.factor(max(leads))
    return most if least == most else f"{least} to {most}" if figure == "range" else f"up to {most}"


def _win(result: Result, group: Group, name: Namer, place: str, figure: Figure) -> str:
    winner, rivals = name(group[0].leader), {line for each in group for line in each.beaten}
    by = _factors([min(each.beaten.values()) for each in group], figure)
    if figure == "none":
        return _sentence(winner, "is fastest", place)
    if len(rivals) == 1:
        return _sentence(winner, f"is {by} faster than {name(*rivals)}", place)
    return _sentence(winner, "is fastest", place, f", {by} ahead of the next")


def _alone(result: Result, group: Group, name: Namer, place: str) -> str:
    times = [result.contenders(each.case)[0].timing.value for each in group]
    taken = " to ".join(dict.fromkeys(map(units.duration, (min(times), max(times)))))
    if len(result.lines) == 1:
        return _sentence(name(group[0].leader), f"takes {taken}", place)
    points = [point for each in group for point in result.at(each.case)]
    if not all(point.fits for point in points):
        fits = f"{'is exact and ' * any(point.is_approximate for point in points)}fits in {memory_limit.limit(result)}"
        return _sentence(f"Only {name(group[0].leader)}", fits, place, f", and takes {taken}")
    is_exact = any(point.is_approximate for point in points)
    return _sentence(f"Only {name(group[0].leader)}", "is exact" if is_exact else "ran", place, f", in {taken}")


def told(result: Result, group: Group, name: Namer, place: str, figure: Figure) -> str:
    kind, front = group[0].kind, group[0].front
    if kind == "win":
        return _win(result, group, name, place, figure)
    if kind == "alone":
        return _alone(result, group, name, place)
    is_named = len(front) <= _MOST_NAMED or figure == "range"
    names = units.joined(list(map(name, front))) if is_named else f"The {len(front)} fastest variants"
    leads = [lead_of_the_front(result, each) or 0 for each in group]
    ahead = (
        f", {'both' if len(front) == 2 else 'all'} {_factors(leads, figure)} ahead of the rest" if all(leads) else ""
    )
    if kind == "tie":
        verb = "tie for fastest" if any(each.beaten for each in group) else "tie"
    else:
        verb = f"are {TOO_CLOSE}" + ("" if all(is_close(result, each) for each in group) else " in this much noise")
    return _sentence(names, verb, place, "" if figure == "none" else ahead)


def without_an_answer(result: Result) -> str:
    if result.timed and not any(point.fits for point in result.timed):
        return ""  # The doubts say that nothing fits.
    if result.timed:
        return f"No exact result {'fits the memory limit' if result.request.max_memory else 'was timed'}."
    return "Nothing has been timed yet." if result.run.state.active else "Nothing was timed."


def _about_lines(result: Result, name: Namer, test: Callable[[Point], bool], what: str) -> Iterator[Doubt]:
    if not (points := [point for point in result.points if test(point)]):
        return
    lines = sorted({point.line for point in points}, key=result.lines.index)
    names = (
        units.joined(list(map(name, lines)))
        if len(lines) <= _MOST_NAMED
        else f"{name(lines[0])} and {len(lines) - 1} more"
    )
    cases, place = sorted({point.case for point in points}), ""
    is_partial = len(points) < len(lines) * len(result.measured_cases)
    if is_partial and len(points) < len(lines) * len(cases):  # They did not all meet it at the same cases.
        place = f"at some {result.case_noun}s"
    elif is_partial and len(place := places.stretch(result, cases)) > _LONGEST_PHRASE:
        place = places.counted(result, cases)
    briefly = names if len(names) <= LONGEST_NAME else units.counted(len(lines), "variant")
    # One failure is a failure. But a line that cannot run or fit somewhere may well have won elsewhere.
    somewhere = (
        f"at some {result.case_noun}s"
        if is_partial and (points[0].outcome == "unsupported" or not points[0].fits)
        else ""
    )
    yield Doubt(_sentence(names, what, place), _sentence(briefly, what, somewhere))


def _behind(result: Result) -> list[float]:
    """How far the approximations are behind the leader, if they all are."""
    pairs = [(result.contenders(point.case), point) for point in result.timed if point.is_approximate]
    leads = [lead_over(result, exact[0], point) if exact else None for exact, point in pairs]
    return list(filter(None, leads)) if all(leads) else []


def _approximations(result: Result, name: Namer) -> Iterator[Doubt]:
    """One that is ahead is always named, since the chart shows it in front."""
    if ahead := approximations_ahead(result):
        best = max(ahead, key=ahead.__getitem__).line
        by = _factors([lead for point, lead in ahead.items() if point.line == best])
        brief, others = f"{name(best)} is {by} faster, but approximate.", len(result.approximate_lines) - 1
        rest = f" {others} more {'is' if others == 1 else 'are'} approximate." if others else ""
        yield Doubt(brief + rest, brief, f"{name(best)} is approximate.")
    elif len(result.lines) == 2 and len(result.approximate_lines) == 1 and (behind := _behind(result)):
        told = f"{name(*result.approximate_lines)} is approximate, and {_factors(behind, 'range')} slower."
        yield Doubt(told, told, f"{name(*result.approximate_lines)} is approximate.")
    else:
        is_one = len(result.approximate_lines) == 1
        for doubt in _about_lines(result, name, lambda p: p.is_approximate, f"{'is' if is_one else 'are'} approximate"):
            is_first = any(result.ranked(case)[0].is_approximate for case in {point.case for point in result.timed})
            yield doubt if is_first else Doubt(doubt.full, "")


def _over_the_limit(result: Result, name: Namer) -> Iterator[Doubt]:
    told = memory_limit.nothing_fits(result, name)
    if told:
        yield Doubt(told, told, told.partition(". ")[0].rstrip(".") + ".")
    for is_known, what in ((True, f"over {memory_limit.limit(result)}"), (False, "not known to fit")):
        # Among a model's many recipes, only the model itself is worth the room.
        out = [
            point
            for point in result.timed
            if not point.fits
            and (point.measured.peak_bytes is not None) == is_known
            and any(other.fits for other in result.ranked(point.case))
            and not (result.request.seeks_speed_ups and point.entrant)
        ]
        verb = "is" if len({point.line for point in out}) == 1 else "are"
        yield from _about_lines(result, name, out.__contains__, f"{verb} {what}")


def _warned(cautions: list[Caution]) -> Iterator[Doubt]:
    def first(gists: list[str], count: int) -> str:
        shown = list(dict.fromkeys(gists[:count]))
        return f"But {', and '.join(shown)}." + (" See the warnings." if set(gists) - set(shown) else "")

    if cautions:
        gists = [each.named_gist or gist(each) for each in cautions]
        of_lines = sum(bool(each.named_gist) for each in cautions)
        yield Doubt(first(gists, len(gists)), first(gists, 2 if of_lines > 1 else 1), first([*map(gist, cautions)], 1))


def doubts(result: Result, name: Namer, cautions: list[Caution]) -> list[Doubt]:
    found = [
        *_approximations(result, name),
        *_about_lines(result, name, lambda point: point.outcome == "wrong", "gave a wrong result"),
        *_about_lines(result, name, lambda point: point.has_failed, "failed"),
        *_about_lines(result, name, lambda p: p.outcome == "unsupported" and not p.was_only_checked, "cannot run"),
        *_about_lines(result, name, lambda point: point.was_only_checked, "could be checked but not timed"),
    ]
    if result.request.seeks_speed_ups:  # Some of its speed-ups always fail or do not apply, which changes no answer.
        found = []
    elif result.candidates and (tally := leaderboard.tally(result)):
        ahead = list(_approximations(result, name)) if approximations_ahead(result) else []
        by_name = " ".join(doubt.full for doubt in found[len(ahead) :])
        found = [*ahead, Doubt(by_name if len(by_name) <= 2 * _LONGEST_PHRASE else tally, tally)]
    if gained := tuning.in_brief(result):
        found.insert(0, Doubt(gained, ""))
    found[:0] = _over_the_limit(result, name)
    ran = (point for point in result.points if point.latency or point.outcome == "unsupported")
    if failed := {(p.line, *each.values.values()) for p in ran if p.tuned for each in p.tuned.failed}:
        found.append(Doubt(f"{units.counted(len(failed), 'configuration')} failed.", ""))
    if result.ending() and result.points:
        done, planned = len(result.measured_cases), len(result.cases)
        ended = (
            f"The run ended after {done} of {planned} {result.case_noun}s."
            if done < planned
            else "The run ended early."
        )
        found.append(Doubt(ended, "It ended early."))
    if remark := result.check_remark():
        is_short = len(remark) <= _LONGEST_PHRASE or "unchecked" in remark
        found.append(Doubt(f"Note: {remark}.", f"Note: {remark if is_short else 'a looser check'}."))
    return [*found, *_warned(cautions)]


def _change(result: Result, crossover: Crossover) -> str:
    def value(case: int) -> str:
        return units.axis_value(result.cases[case][crossover.axis])

    first, last = crossover.tie or (0, 0)
    tie = f" (the two tie from {value(first)} to {value(last)})" if first < last else ""
    return f"between {value(crossover.low)} and {value(crossover.high)}{tie}"


def _every_lead(result: Result) -> Iterator[str]:
    def place(group: Group) -> str:
        return places.where(result, sorted(each.case for each in group))

    all_groups = groups(result)
    unresolved = [group for group in all_groups if group[0].kind == "unresolved"]
    pooled = unresolved if len(unresolved) > _MOST_NAMED else []
    yield from (told(result, group, result.name, place(group), "range") for group in all_groups if group not in pooled)
    if pooled:
        yield _sentence(f"The lead is {TOO_CLOSE}", place([each for group in pooled for each in group]))
    changes = [_change(result, each) for each in crossovers(result)]
    if changes:
        yield f"The lead changes {units.joined(changes)}."


def _on_average(result: Result) -> str:
    def marked(line: Line) -> str:
        return result.name(line) + (", which is approximate," if line in result.approximate_lines else "")

    means = [mean for mean in mean_speed_ups(result) if not mean.within and mean.cases > 1][:_MOST_NAMED]
    if not means or not result.baseline:
        return ""
    speeds = units.joined([f"{marked(mean.line)} has {units.factor_range(*mean.speed_up)}" for mean in means])
    return f"On average (geometric mean of {means[0].cases}), {speeds} the speed of {result.baseline_name()}."


def finding(result: Result) -> str:
    sentences = [
        *(each.told for each in environments.alike(result)),
        *versions.answers(result)[:1],
        *(
            [*recipe_answers.answers(result), *leaderboard.answers(result)][:1]
            or list(_every_lead(result))
            or [without_an_answer(result)]
        ),
        leaderboard.behind(result, result.timed[-1].case) if result.candidates and result.timed else "",
        _on_average(result),
        memory_growth(result),
        *(doubt.full for doubt in doubts(result, result.name, warnings(result))),
    ]
    return " ".join(filter(None, sentences))
