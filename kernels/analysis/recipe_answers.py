"""The answer of a search for speed-ups, in sentences."""

from ..common import units
from ..common.messages import AS_WRITTEN
from . import memory_limit, places, stats
from .point import Point
from .recipes import Recipe, as_written, is_admitted, keeps_score, recipes_at
from .result import Result

_WORTH_ANOTHER_RUN = 1.1


def only_for(recipe: Recipe) -> str:
    return "for this shape only" if recipe.shapes == 1 else "for these shapes only"


def _gain(result: Result, found: list[Recipe], is_brief: bool) -> str:
    names = list(dict.fromkeys(recipe.point.line.variant for recipe in found))
    gains = [units.factor(1 / pick(recipe.ratio.value for recipe in found)) for pick in (max, min)]
    steps = found[0].entrant.steps
    who = "The best recipe" if len(names) > 1 or (is_brief and len(steps) > 1) else units.quoted(names[0])
    place = places.stretch(result, [recipe.point.case for recipe in found])
    limits = [only_for(recipe) for recipe in found if recipe.is_static][:1]
    does = f"makes it {' to '.join(dict.fromkeys(gains))} faster"
    if not all(recipe.is_faster for recipe in found):
        worst = max(recipe.ratio for recipe in found)
        is_slower = stats.verdict(worst, result.request.margin) == "slower"
        speed = f"{'up to ' * bool(found[1:])}{units.change(worst.value)}" if is_slower else "not surely faster"
        does = f"fits it in {memory_limit.limit(result)} and is {speed}"
    return ", ".join([f"{who} {does} {place}".strip(), *limits])


def _losses(result: Result, found: list[Recipe]) -> str:
    """A gain over all examples may hide a loss on some."""
    losses = [
        each.worst[1].value
        for each in found
        if each.is_faster and stats.verdict(each.worst[1], result.request.margin) == "slower"
    ]
    return f"On its worst example it is {units.change(max(losses))}." if losses else ""


def _approximate(result: Result, rough: list[Recipe], is_brief: bool) -> str:
    if not rough:
        return ""
    lowest = min(rough, key=lambda recipe: recipe.point.measured.score or 0)
    if not lowest.scores:
        rivals = (each for each in recipes_at(result, lowest.point.case) if each.is_exact)
        is_ahead = all(lowest.ratio.high < each.ratio.low for each in rivals)
        does = ("is faster" if is_ahead else "may be faster") if lowest.is_faster else "fits the memory limit"
        return f"An approximate recipe {does}. Add `score(model)` to judge its accuracy."
    caveat = "" if lowest.is_recommended else ", but is approximate"
    return f"{_gain(result, rough, is_brief)}{caveat}, with a score of {lowest.scores}."


def _so_far(result: Result) -> str:
    ahead = [p for p in result.timed if p.verdict == "faster" and not p.is_approximate and is_admitted(result, p)]
    best = min(ahead, key=lambda point: point.ratio or (1,), default=None)
    if not (best and best.ratio):
        return "So far, nothing exact beats it as written."
    name, gain = units.quoted(best.line.variant), units.change(best.ratio.value)
    return f"So far {name} makes it {gain}. That is not confirmed."


def _still_open(result: Result, tried: list[Point]) -> str:
    """About the speed-up whose range leaves room for the largest gain."""
    gains = {each: 1 / each.ratio.low for each in tried if each.ratio and is_admitted(result, each)}
    best = max(gains, key=gains.__getitem__, default=None)
    if not best or gains[best] <= 1 + result.request.margin:
        return ""
    name, gain = units.quoted(best.line.variant), units.factor(gains[best])
    if gains[best] < _WORTH_ANOTHER_RUN:
        return f"Nothing surely beats it as written. At best, {name} is {gain} faster."
    return (
        f"The run could not tell whether {name} helps. It may be up to {gain} faster: run again with a larger budget."
    )


def _without_a_recipe(result: Result) -> str:
    tried = [point for point in result.timed if point.line.variant != AS_WRITTEN]
    faster = [point for point in tried if point.verdict == "faster"]
    if result.run.state.status != "done":
        return _so_far(result)
    if not tried:
        return "No speed-up could be timed."
    if not any(point.fits for point in result.timed):
        return ""  # The doubts say that nothing fits.
    if not all(point.fits for point in faster) or not any(p.fits for p in result.timed if p not in tried):
        return "Nothing that fits the memory limit beats it as written."
    if not all(keeps_score(result, point) for point in faster):
        return "Nothing that keeps its score beats it as written."
    if any(point.doubts or point.check != "passed" for point in faster):
        return "Nothing that could be checked beats it as written."
    return _still_open(result, tried) or "Nothing beats it as written."


def answers(result: Result) -> list[str]:
    """The fullest first. Empty unless this run sought speed-ups."""
    if not result.request.seeks_speed_ups:
        return []
    failed = [point for case in result.measured_cases if (point := as_written(result, case)) and not point.latency]
    cases = [point.case for point in failed]
    trouble = f"The model failed as written {places.counted(result, cases)}".strip() + "." if failed else ""
    if not result.timed or len(failed) == len(result.measured_cases):
        return [trouble or "Nothing has been timed yet."]
    by_case = [recipes_at(result, case) for case in result.measured_cases]
    exact = [found[0] for found in by_case if found and found[0].is_exact]
    rough = [found[-1] for found in by_case if found and not found[-1].is_exact]
    general = [recipe for found in by_case for recipe in found[1:] if recipe.is_exact]
    if not (exact or rough):
        return [f"{_without_a_recipe(result)} {trouble}".strip(), trouble or "No recipe is confirmed."]
    told, losses = [], _losses(result, exact or rough)
    for is_brief in (False, True):
        parts = [
            f"{_gain(result, exact, is_brief)}, with the same results." if exact else "No exact speed-up surely helps."
        ]
        parts += [
            losses * bool(exact),
            f"For any shape, {_lower(_gain(result, general, is_brief))}." if general else "",
        ]
        told.append([*parts, _approximate(result, rough, is_brief), losses * (not exact), trouble])
    shortest = f"{_gain(result, exact, True)}." if exact else "Only an approximate recipe beats it."
    recommended = _approximate(result, [recipe for recipe in rough if recipe.is_recommended], is_brief=True)
    told += [
        [shortest * bool(exact or not recommended), recommended, losses, trouble],
        [shortest, losses, trouble],
        [shortest, trouble],
    ]
    return [" ".join(filter(None, parts)) for parts in told]


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
