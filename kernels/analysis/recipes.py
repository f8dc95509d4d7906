"""The answer of a model's run: what makes it faster at each case, and where its time goes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..common import units
from ..common.messages import AS_WRITTEN
from ..schema.records import Entrant, ExampleShapes, Layer
from . import examples, places, stats
from .point import Point
from .result import Result

REST = "the rest"


@dataclass(frozen=True)
class Recipe:
    point: Point
    entrant: Entrant
    ratio: stats.Estimate
    """Its time over that of the model as written."""
    saved_s: float
    """In each call."""
    examples: list[tuple[ExampleShapes | None, stats.Estimate]]
    """Each that it was timed on, with its ratio there. Earlier formats have one, and not its shapes."""

    @property
    def is_exact(self) -> bool:
        return not self.point.is_approximate

    @property
    def is_static(self) -> bool:
        return self.point.measured.any_shape is False

    @property
    def shapes(self) -> int:
        return len({example and example.shapes for example, _ in self.examples})

    @property
    def worst(self) -> tuple[ExampleShapes | None, stats.Estimate]:
        return max(self.examples, key=lambda each: each[1].value)

    @property
    def worst_error(self) -> float | None:
        errors = self.point.measured.error, self.point.measured.facts.worst_error
        return max((each for each in errors if each is not None), default=None)

    @property
    def pays_after_calls(self) -> int:
        return math.ceil(self.point.setup_s / self.saved_s)

    def as_json(self) -> dict[str, Any]:
        measured = self.point.measured
        return {
            "params": self.point.params,
            "exact": self.is_exact,
            "steps": self.entrant.steps,
            "code": self.entrant.source,
            "ratio": self.ratio.value,
            "ratio_ci": [self.ratio.low, self.ratio.high],
            "error": measured.error,
            "cosine": measured.facts.cosine,
            "top_class_agrees": measured.facts.top_agrees,
            "peak_bytes": measured.peak_bytes,
            "setup_s": self.point.setup_s,
            "pays_after_calls": self.pays_after_calls,
            "examples": {
                "count": len(self.examples),
                "shapes": self.shapes,
                "worst_ratio": self.worst[1].value,
                "worst_error": self.worst_error,
                "compiles": measured.compiles,
            },
            "any_shape": measured.any_shape,
        }


def as_written(result: Result, case: int) -> Point | None:
    return next((point for point in result.at(case) if point.line.variant == AS_WRITTEN), None)


def by_example(result: Result, point: Point, base: Point) -> list[tuple[ExampleShapes | None, stats.Estimate]]:
    record = result.examples.get(point.measured.case)
    items: list[ExampleShapes | None] = list(record.items) if record else [None]
    return list(zip(items, examples.ratios(point.measured, base.measured), strict=False))


def _confirmed(result: Result, case: int) -> list[Recipe]:
    """Those that were faster when they were timed again, the fastest first."""
    base, found = as_written(result, case), []
    if not (base and base.latency):
        return []
    for point in (each for each in result.ranked(case) if each.line.backend == base.line.backend):
        ratio, is_checked = result.ratio(point, base), point.check == "passed" and not point.doubts
        is_faster = stats.verdict(ratio, result.request.margin) == "faster"
        if point.entrant and point.entrant.steps and point.is_confirmed and is_checked and ratio and is_faster:
            saved_s = point.timing.value * (1 / ratio.value - 1)
            found.append(Recipe(point, point.entrant, ratio, saved_s, by_example(result, point, base)))
    return sorted(found, key=lambda recipe: recipe.ratio.value)


def recipes_at(result: Result, case: int) -> list[Recipe]:
    """The fastest exact one, beside a static one the fastest for any shape, and an approximate one that beats both."""
    found = _confirmed(result, case)
    exact = [recipe for recipe in found if recipe.is_exact]
    general = [recipe for recipe in exact if not recipe.is_static][:1] if exact and exact[0].is_static else []
    return exact[:1] + general + [recipe for recipe in found[:1] if not recipe.is_exact]


def recipes(result: Result) -> list[Recipe]:
    return [recipe for case in result.measured_cases for recipe in recipes_at(result, case)]


def _gain(result: Result, found: list[Recipe], is_brief: bool) -> str:
    names = list(dict.fromkeys(recipe.point.line.variant for recipe in found))
    gains = [units.factor(1 / pick(recipe.ratio.value for recipe in found)) for pick in (max, min)]
    steps = found[0].entrant.steps
    who = "The best recipe" if len(names) > 1 or (is_brief and len(steps) > 1) else units.quoted(names[0])
    place = places.stretch(result, [recipe.point.case for recipe in found])
    return f"{who} makes it {' to '.join(dict.fromkeys(gains))} faster {place}".strip()


def _so_far(result: Result) -> str:
    ahead = [
        p for p in result.timed if p.verdict == "faster" and p.ratio and p.check == "passed" and not p.is_approximate
    ]
    if not (best := min(ahead, key=lambda point: point.ratio or (1,), default=None)) or not best.ratio:
        return "So far, nothing exact beats it as written."
    name, gain = units.quoted(best.line.variant), units.change(best.ratio.value)
    return f"So far {name} makes it {gain}. That is not confirmed."


def _without_a_recipe(result: Result) -> str:
    tried = [point for point in result.timed if point.line.variant != AS_WRITTEN]
    if result.run.state.status != "done":
        return _so_far(result)
    if not tried:
        return "No speed-up could be timed."
    if any(point.doubts or point.check != "passed" for point in tried if point.verdict == "faster"):
        return "Nothing that could be checked beats it as written."
    is_open = any(point.verdict == "unresolved" and point.ratio and point.ratio.value < 0.9 for point in tried)
    return (
        "Nothing surely beats it as written, but some are too close to call."
        if is_open
        else "Nothing beats it as written."
    )


def answers(result: Result) -> list[str]:
    """The fullest first. Empty unless this run sought speed-ups."""
    if not result.request.seeks_speed_ups:
        return []
    failed = [point for case in result.measured_cases if (point := as_written(result, case)) and not point.latency]
    cases = [point.case for point in failed]
    trouble = f"The model failed as written {places.counted(result, cases)}".strip() + "." if failed else ""
    if not result.timed:
        return [trouble or "Nothing has been timed yet."]
    found, told = recipes(result), []
    exact, rough = ([recipe for recipe in found if recipe.is_exact == wanted] for wanted in (True, False))
    error = units.error(max((recipe.point.measured.error or 0 for recipe in rough), default=0))
    for is_brief in (False, True):
        parts = [f"{_gain(result, exact, is_brief)}, with the same results." if exact else ""]
        parts += [f"{_gain(result, rough, is_brief)}, with a relative error of {error}." if rough else ""]
        if rough and not exact:
            parts.insert(0, "Nothing exact surely beats it.")
        told.append(" ".join(filter(None, [*(parts if found else [_without_a_recipe(result)]), trouble])))
    shortest = f"{_gain(result, exact, True)}." if exact else "Only an approximate recipe beats it." if rough else ""
    return [*told, f"{shortest} {trouble}".strip() or "No recipe is confirmed."]


class Share(NamedTuple):
    layer: Layer
    share: float


def layers(result: Result, case: int) -> list[Share]:
    """The longest first. What the model itself does between its layers is the rest, as is a backward pass."""
    base = as_written(result, case)
    if not (base and base.profile and base.profile.layers and base.profile.whole_s):
        return []
    inner, total = (
        [each for each in base.profile.layers if each.name],
        sum(each.seconds for each in base.profile.layers),
    )
    total = max(total, base.profile.whole_s) if base.params.get("pass") != "forward" else total
    rest = Layer(name=REST, kind=REST, shapes=[], calls=1, seconds=max(0, total - sum(each.seconds for each in inner)))
    return [Share(each, each.seconds / total) for each in [*sorted(inner, key=lambda each: -each.seconds), rest]]


def layers_json(result: Result) -> list[dict[str, Any]]:
    return [
        {"params": result.cases[case], **layer.model_dump(exclude={"definition"}), "share": share}
        for case in result.measured_cases
        for layer, share in layers(result, case)
    ]
