"""What tuning found for a line over all its cases, in sentences."""

from collections.abc import Iterator

from ..common import units
from ..common.units import Params
from ..schema.request import Line
from . import places
from .result import Result
from .tuned import Tuned

Key = tuple[tuple[str, units.Value], ...]


def lines(result: Result) -> list[Line]:
    return list(dict.fromkeys(point.line for point in result.points if point.tuned))


def searches(result: Result, line: Line) -> dict[int, Tuned]:
    """By case, those that chose something."""
    return {each.case: each.tuned for each in result.points if each.line == line and each.tuned and each.tuned.best}


def without_any(result: Result, line: Line) -> list[int]:
    """The cases at which no configuration works, or none applies."""
    return [
        each.case
        for each in result.points
        if each.line == line
        and not line.backend.why_untimed
        and (each.tuned.board.is_finished and not each.tuned.best if each.tuned else each.outcome == "unsupported")
    ]


def _behind(tuned: Tuned) -> dict[Key, float]:
    return {tuple(tuned.values(number).items()): max(1, tuned.behind(number)) for number in tuned.seconds}


def one_for_all(found: dict[int, Tuned]) -> tuple[Params, float, list[int]] | None:
    """The configuration whose worst loss is least, that loss, and the cases at which it is surely behind."""
    behind = {case: _behind(each) for case, each in found.items()}
    if not (shared := [key for key in next(iter(behind.values()), {}) if all(key in each for each in behind.values())]):
        return None
    chosen = dict(min(shared, key=lambda key: sorted((each[key] for each in behind.values()), reverse=True)))
    losing = [case for case, each in found.items() if chosen not in [each.best, *map(each.values, each.tied)]]
    return chosen, max(behind[case][tuple(chosen.items())] for case in losing or found), losing


def _gains(found: dict[int, Tuned]) -> dict[int, float]:
    return {case: each.gain.value for case, each in found.items() if each.gain}


def in_brief(result: Result) -> str:
    """For a headline, of the line that gained most."""
    searched = [line for line in lines(result) if searches(result, line)]
    gains = {line: max(_gains(searches(result, line)).values(), default=1) for line in searched}
    if not gains or not (found := searches(result, line := max(gains, key=gains.__getitem__))):
        return ""
    bests = {units.settings(each.best or {}) for each in found.values()}
    stopped = [each for each in found.values() if not each.board.is_finished and not result.run.state.active]
    if stopped:
        return f"The best {units.quoted(line.variant)} so far has {units.settings(stopped[-1].best or {})}."
    if gains[line] == 1 and result.request.max_memory and len(bests) == 1:
        return f"The best {units.quoted(line.variant)} that fits has {bests.pop()}."
    if gains[line] == 1:
        return "Tuning found no sure gain." if all(each.board.is_finished for each in found.values()) else ""
    by = f"{'up to ' * (len(found) > 1)}{units.factor(gains[line])} faster"
    return f"Tuning made {units.quoted(line.variant)} {by}" + (f", with {bests.pop()}." if len(bests) == 1 else ".")


def disagrees_with_itself(result: Result) -> bool:
    """Whether the reference's own configurations do. Nothing then says which of them are right."""
    own = (point.tuned for point in result.points if point.line == result.reference and point.tuned)
    return any(each.outcome == "wrong" for tuned in own for each in tuned.failed)


def first_that(result: Result) -> str:
    return "that fits" if result.request.max_memory else "that works"


def account(result: Result, line: Line) -> Iterator[str]:
    found, name, noun = searches(result, line), result.name(line), result.case_noun
    if line.backend.why_untimed:
        yield f"Every configuration of {name} was checked, and none can be timed here."
    if not all(each.board.is_finished for each in found.values()):
        yield f"The search for {name} was stopped, so its last choice is only the best so far."
    if gains := _gains(found):
        by = " to ".join(dict.fromkeys(units.factor(pick(gains.values())) for pick in (min, max)))
        first = (
            f"first configuration {first_that(result)}"
            if any(each.first for each in found.values())
            else "first configuration"
        )
        yield f"Tuning made {name} {by} faster than its {first} {places.stretch(result, list(gains))}".strip() + "."
    elif any(each.board.is_finished for each in found.values()):
        which = f" {first_that(result)}" if result.request.max_memory else ""
        yield f"No configuration of {name} is surely faster than its first{which}."
    searched = (point.tuned for point in result.points if point.line == line and point.tuned)
    over = dict.fromkeys(units.settings(each.values(number)) for each in searched for number in each.over_the_limit)
    if over:
        limit = units.memory(result.request.max_memory or 0)
        yield f"The memory limit of {limit} rules out {units.counted(len(over), 'configuration')}."
    if lacking := without_any(result, line) if found else []:
        yield f"It has no configuration {first_that(result)} {places.stretch(result, lacking)}."
    everywhere = f"the other {noun}s" if lacking else f"all {noun}s"
    if len(found) == 1:
        best = units.settings(next(iter(found.values())).best or {})
        yield f"{'Elsewhere the' if lacking else 'The'} best is {best}."
    elif found and not (shared := one_for_all(found)):
        yield f"No one configuration works at {everywhere}."
    elif found and shared:
        values, loss, cases = shared
        lost = f"would take up to about {units.factor(loss)} as long {places.stretch(result, cases)}" if cases else ""
        if not cases and loss > 1 + result.request.margin:
            lost = f"seems to take up to {units.factor(loss)} as long as the best, which is too close to call"
        yield f"The best one for {everywhere}, {units.settings(values)}, {lost or 'loses nothing measurable'}."
