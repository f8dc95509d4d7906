"""The answer of a model's run: what makes it faster at each case, and where its time goes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..common import units
from ..common.messages import AS_WRITTEN, OUTSIDE, runs_backward
from ..schema.records import Entrant, ExampleShapes, Layer
from . import examples, stats
from .point import Point
from .result import Result

REST = "the rest"


class Reach(NamedTuple):
    """What one step of a recipe changed."""

    layers: int
    of: int
    share: float | None
    """Of the model's time as written. None without a profile."""
    kinds: list[str]
    """Of the work that it aims at. Empty for all."""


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
    score_as_written: float | None
    is_recommended: bool
    """An approximate one is only if the user has said how much of their score it may cost."""
    is_faster: bool
    """Otherwise it is offered because it fits the memory limit, and the model does not."""
    touched: dict[str, Reach]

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
        """Each ratio is a median of its own, so by chance all of them could read better than the whole."""
        example, ratio = max(self.examples, key=lambda each: each[1].value)
        return example, max(ratio, self.ratio)

    @property
    def scores(self) -> str:
        """In words. Empty without a score."""
        own, written = self.point.measured.score, self.score_as_written
        return (
            "" if own is None or written is None else f"{units.score(own, written)} against {units.score(written, own)}"
        )

    @property
    def pays_after_calls(self) -> int | None:
        return math.ceil(self.point.setup_s / self.saved_s) if self.is_faster else None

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
                "worst_error": measured.error,
                "compiles": measured.compiles,
            },
            "any_shape": measured.any_shape,
            "score": measured.score,
            "score_as_written": self.score_as_written,
            "recommended": self.is_recommended,
            "touched": {step: reach._asdict() for step, reach in self.touched.items()},
        }


def as_written(result: Result, case: int) -> Point | None:
    return next((point for point in result.at(case) if point.line.variant == AS_WRITTEN), None)


def by_example(result: Result, point: Point, base: Point) -> list[tuple[ExampleShapes | None, stats.Estimate]]:
    record = result.examples.get(point.measured.case)
    items: list[ExampleShapes | None] = list(record.items) if record else [None]
    return list(zip(items, examples.ratios(point.measured, base.measured), strict=False))


def keeps_score(result: Result, point: Point) -> bool:
    base = result.model_for(point)
    return result.request.keeps_score(
        point.measured.score, base.measured.score if base else None, not point.is_approximate
    )


def is_admitted(result: Result, point: Point) -> bool:
    """Whether it passed the whole check, and is within the user's limits."""
    return point.check == "passed" and not point.doubts and point.fits and keeps_score(result, point)


def _share_of(model: Point | None, modules: list[str] | None) -> float | None:
    timed = model.profile.layers if model and model.profile else []
    total, names = sum(each.seconds for each in timed), set(modules or ())
    own = [each.seconds for each in timed if modules is None or (each.name in names and each.kind != OUTSIDE)]
    # A fused transformer layer runs the layers inside it without calling them.
    return sum(own) / total if total and (own or not modules) else None


def touched(result: Result, point: Point) -> dict[str, Reach]:
    """By step. Each step of a combination has also raced alone, where that was seen."""
    alone = {each.line: each for each in result.at(point.case)}
    found = {}
    for step in point.entrant.steps if point.entrant else ():
        single = alone.get(point.line._replace(variant=step))
        if single and single.entrant and single.measured.touched:
            seen = single.measured.touched
            share = _share_of(result.model_for(point), seen.modules)
            found[step] = Reach(seen.layers, seen.of, share, single.entrant.aims_at)
    return found


def _confirmed(result: Result, case: int) -> list[Recipe]:
    """Those that were faster when they were timed again, the fastest first."""
    base, found = as_written(result, case), []
    if not (base and base.latency):
        return []
    for point in (each for each in result.ranked(case) if each.line.backend == base.line.backend):
        ratio, entrant = result.ratio(point, base), point.entrant
        is_faster = stats.verdict(ratio, result.request.margin) == "faster"
        is_due = point.is_confirmed and is_admitted(result, point) and (is_faster or not base.fits)
        if entrant and entrant.steps and ratio and is_due:
            saved_s, examples = point.timing.value * (1 / ratio.value - 1), by_example(result, point, base)
            has_limit = result.request.max_score_drop is not None and point.measured.score is not None
            is_recommended = has_limit or not point.is_approximate
            facts = base.measured.score, is_recommended, is_faster, touched(result, point)
            found.append(Recipe(point, entrant, ratio, saved_s, examples, *facts))
    return sorted(found, key=lambda recipe: recipe.ratio.value)


def recipes_at(result: Result, case: int) -> list[Recipe]:
    """The fastest exact one, beside a static one the fastest for any shape, and an approximate one that beats both."""
    found = _confirmed(result, case)
    exact = [recipe for recipe in found if recipe.is_exact]
    general = [recipe for recipe in exact if not recipe.is_static][:1] if exact and exact[0].is_static else []
    return exact[:1] + general + [recipe for recipe in found[:1] if not recipe.is_exact]


def recipes(result: Result) -> list[Recipe]:
    return [recipe for case in result.measured_cases for recipe in recipes_at(result, case)]


class Share(NamedTuple):
    layer: Layer
    share: float


def layers(result: Result, case: int) -> list[Share]:
    """The longest first. The rest is the model's own code between its layers, the loss and autograd's own work."""
    base = as_written(result, case)
    if not (base and base.profile and base.profile.layers and base.profile.whole_s):
        return []
    inner, total = (
        [each for each in base.profile.layers if each.name],
        sum(each.seconds for each in base.profile.layers),
    )
    if runs_backward(base.params) and not any(each.backward_s for each in base.profile.layers):
        total = max(total, base.profile.whole_s)  # Format 3 has only the forward pass's layers.
    rest = Layer(name=REST, kind=REST, shapes=[], calls=1, seconds=max(0, total - sum(each.seconds for each in inner)))
    return [Share(each, each.seconds / total) for each in [*sorted(inner, key=lambda each: -each.seconds), rest]]


def layers_json(result: Result) -> list[dict[str, Any]]:
    return [
        {"params": result.cases[case], **layer.model_dump(exclude={"definition"}), "share": share}
        for case in result.measured_cases
        for layer, share in layers(result, case)
    ]
