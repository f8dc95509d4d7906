"""A model's speed-ups enter one by one, and then in combinations of those that helped."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator

from ...analysis.tournament import Board
from ...common.model_facts import ModelFacts
from ...schema.backend import Backend
from ...schema.records import Entrant
from ...schema.request import Line
from ...subjects import speedups
from ...subjects.recipe import SpeedUp, for_parts, recipe
from ..case import Case

# A model that slows down this much on fewer threads uses them well, so no compiler is tried on fewer.
_NEEDS_THREADS = 1.4
_FAILED = ("error", "unsupported", "crashed")


def _entrant(steps: list[SpeedUp], backend: Backend, model: ModelFacts) -> Entrant:
    names = [step.name for step in steps]
    name = " + ".join(names)
    return Entrant(
        line=Line(name, backend),
        variant=name,
        steps=names,
        source=recipe(steps, model),
        own_process=any(step.changes_process for step in steps),
        is_static=any(step.is_static for step in steps),
        expected_setup_s=max(step.seconds for step in steps),
        aims_at=[] if steps[1:] else list(steps[0].aims_at),
        shows_in_layers=any(step.changes_weights or step.wraps for step in steps),
    )


def _best_of_each_group(steps: Iterable[SpeedUp]) -> dict[str, SpeedUp]:
    best: dict[str, SpeedUp] = {}
    for step in steps:
        best.setdefault(step.group or step.name, step)
    return best


def combinations(right: list[SpeedUp], helped: Collection[str], exact: Collection[str]) -> list[set[str]]:
    """The best speed-up of each group, together. `right` has those that passed the check, the fastest first."""
    helping = [step for step in right if step.name in helped]
    plain = [step for step in helping if step.name in exact and not step.is_lossy]
    fields = [plain, helping, [step for step in plain if not step.is_static]]
    for step in right:
        partners = _best_of_each_group(each for each in right if each.name in step.helps_with).values()
        fields += [[step, each, *helping] for each in partners if not (step.name in helped and each.name in helped)]
    found = []
    for best in map(_best_of_each_group, fields):
        runtime, engine = best.pop("runtime", None), best.pop("engine", None)
        names = {step.name for step in best.values()}
        found += [names, names | {engine.name}] if engine else [names]
        if runtime and "threads" in best:  # It replaces torch, so no other speed-up reaches it.
            found.append({best["threads"].name, runtime.name})
    return [names for number, names in enumerate(found) if len(names) > 1 and names not in found[:number]]


def rounds(case: Case, lines: list[Line], model: ModelFacts | None, board: Board) -> Iterator[list[Entrant]]:
    if not model:
        return
    model = dataclasses.replace(model, has_memory_limit=bool(case.request.max_memory))
    offered, home = speedups.offered(model.threads), case.staying[0].backend
    steps = {line: offered[line.variant] for line in lines}
    are_named = not offered.keys() <= set(case.request.variants)  # Otherwise the plan has filled them all in.
    places = {name: place for place, name in enumerate(offered)}
    for line in lines:
        reason = speedups.why_not(steps[line], model, are_named)
        if reason:
            case.opening.append(case.left_out(line, "unsupported", reason))
            del steps[line]
    # Quick before slow and exact before lossy, so that an answer shows soon.
    order = sorted(steps, key=lambda line: (steps[line].seconds, steps[line].is_lossy))
    yield [_entrant([steps[line]], line.backend, model) for line in order]

    for line in (each for each in order if steps[each].tries_parts):
        last = line
        for step in (for_parts(steps[line], parts) for parts in model.parts.smaller):
            if board.placings[last].outcome in _FAILED and not speedups.why_not(step, model):
                last = Line(step.name, line.backend)
                steps[last], places[step.name] = step, places[line.variant]
                yield [_entrant([step], line.backend, model)]

    timed = {line: board.ratio(line) for line in steps if line.backend == home}
    ratios = {line: ratio for line, ratio in timed.items() if ratio and not board.placings[line].is_doubted}
    ratios = {line: ratio for line, ratio in ratios.items() if board.keeps_score(line)}
    helped = {line.variant for line, ratio in ratios.items() if ratio < 1 / (1 + board.margin)}
    savers = [line for line in ratios if steps[line].saves_memory and not board.fits(case.staying[0])]
    if savers:  # Another of its group is of no use if that is over the limit.
        helped -= {
            line.variant for line in ratios if steps[line].group == steps[savers[0]].group and not board.fits(line)
        }
        helped.add(savers[0].variant)
    exact = {line.variant for line in ratios if board.placings[line].outcome == "ok"}
    # A step that rounds nothing and is still off may have threads that race, as ONNX Runtime's scatter has.
    if all(line.variant in exact or steps[line].is_lossy for line in ratios):
        ratios = {
            line: each for line, each in ratios.items() if steps[line].group != "threads" or each < _NEEDS_THREADS
        }
    combined = combinations([steps[line] for line in sorted(ratios, key=ratios.__getitem__)], helped, exact)
    in_order = sorted({step.name: step for step in steps.values()}.values(), key=lambda step: places[step.name])
    yield [_entrant([step for step in in_order if step.name in names], home, model) for names in combined]
