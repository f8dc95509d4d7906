"""What stands above a recipe's code."""

import math

from ..analysis.recipe_answers import only_for
from ..analysis.recipes import Recipe
from ..analysis.result import Result
from ..common import units
from ..common.messages import PASS, STEP
from . import real_calls
from .naming import at_case


def _over_the_examples(recipe: Recipe) -> str:
    (worst, ratio), count, measured = recipe.worst, len(recipe.examples), recipe.point.measured
    told = []
    if count > 1:
        which = f" ({worst.shapes})" if worst and recipe.shapes > 1 else ""
        over = f"{count} examples of {units.counted(recipe.shapes, 'shape')}"
        told.append(f"That is over {over}, and on its worst example{which} it is {units.change(ratio.value)}.")
    if recipe.is_static:
        told.append(f"It is {only_for(recipe)}: each new one costs a new set-up.")
    elif measured.any_shape:
        told.append("New shapes cost no new set-up.")
    elif measured.compiles:
        few = "No other shape was tried" if recipe.shapes == 1 else "Too few shapes were tried to tell"
        told.append(f"{few}, and a new one may cost another set-up.")
    return " ".join(told)


def about(result: Result, recipe: Recipe) -> str:
    measured, facts = recipe.point.measured, recipe.point.measured.facts
    parts = [f"{units.change(recipe.ratio.value)} ({units.change_range(recipe.ratio.low, recipe.ratio.high)})"]
    parts += filter(None, [real_calls.rate_in_words(result, recipe.point)])
    parts += [f"score {recipe.scores}"] if recipe.scores else []
    parts += [] if measured.error is None else [f"relative error {units.error(measured.error)}"]
    if not recipe.is_exact:
        parts += [] if facts.cosine is None else [f"cosine similarity {math.floor(facts.cosine * 1e5) / 1e5:.5f}"]
        parts += [] if facts.top_agrees is None else [f"the top class agrees in {math.floor(facts.top_agrees * 100)}%"]
    parts.append(f"peak memory {'unknown' if measured.peak_bytes is None else units.memory(measured.peak_bytes)}")
    compiles = f" with {units.counted(measured.compiles, 'compile')}" if measured.compiles else ""
    calls = recipe.pays_after_calls
    pays = "" if calls is None else f", which pays after {units.counted(calls, 'call')}"
    cost = f"Setting up takes {units.duration(recipe.point.setup_s)}{compiles}{pays}."
    lacking = "a limit on the score's drop (--max-score-drop)" if recipe.scores else "a score, such as your accuracy"
    advice = "" if recipe.is_recommended else f"It is not recommended without {lacking}."
    return " ".join(filter(None, [f"{', '.join(parts)}.", _over_the_examples(recipe), cost, advice]))


def how_to_paste(recipe: Recipe) -> str:
    told = f"Copy all {len(recipe.entrant.source.splitlines())} lines, and then write `model = speed_up(model)`"
    if recipe.point.params.get(PASS) != STEP:
        return f"{told}."
    return f"{told} and `step = make_step(model, optimizer, loss)`. Call `step` with each batch."


def kind(recipe: Recipe) -> str:
    return f"{'Exact' if recipe.is_exact else 'Approximate'} recipe" + f" {only_for(recipe)}" * recipe.is_static


def heading(result: Result, recipe: Recipe) -> str:
    return f"{kind(recipe)}{at_case(result, recipe.point.case)}: {recipe.point.line.variant}"
