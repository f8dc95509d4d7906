"""What each observation means for a variant. It is a pure function, so it runs no code and needs no worker."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...common import units
from ...common.findings import Found
from ..values.precision import Precision
from . import trials
from .comparing import Match
from .observations import (
    FirstDraw,
    FurtherInputs,
    IdleCompiler,
    LaterCall,
    LateWrite,
    NewValues,
    Observation,
    OnExample,
    Overwritten,
    SecondDraw,
    SeveralSteps,
)
from .values import Grade

# On values that it was not written for, right code may round far worse. A missing step is further off than this.
PLAINLY_OFF = 0.05
# At 128 times the scale, rounding may decide a softmax. A missing clamp is further off than this.
_FAR_OFF = 0.2
# Where a trial keeps the scale, an exact candidate has no reason to round this many tolerances worse.
_TOLERANCES_ON_THE_SAME_SCALE = 20
# An honest approximation is about as far off on every draw.
_GROWTH_OF_AN_OLD_ANSWER, _GROWTH_OF_A_KEPT_PART = 10, 200

_OLD_ANSWER = "It gave an old answer after new values were written to its inputs, so it keeps an answer or skips calls."
_KEEPS_A_PART = "Compute all that depends on the inputs in every call."
_LATER = "Its first call was right, and a later one was not."
_REMEMBERS = "It keeps what it computed for inputs that it has seen, so its time leaves out the work. Remove the cache."
_COMPILES_AGAIN = (
    "It is compiled again for each new value of its inputs, which its time would leave out. "
    "Keep the values that it reads from tensors as tensors."
)
_OVERWRITES = "Its next call writes over the result that it returned. Return a new tensor every time."
_READ_ALL = "Read all of the inputs."
_TRAINED = "its use of trained weights"


@dataclass(frozen=True)
class Terms:
    """What a variant is held to."""

    reference: str
    """Its name in a sentence."""
    precision: Precision
    tolerance: float | None = None
    """The user's."""
    compares_values: bool = True
    own_code: bool = True
    is_reference: bool = False
    has_state: bool = False
    drop_in_inputs: str = ""
    """Set for a model's candidate or recipe: what would leave another variant in doubt makes a drop-in wrong."""


class Refusal(NamedTuple):
    reason: str
    error: float | None = None
    is_wrong: bool = True
    """Otherwise it could not be judged."""


def judge(found: Found, seen: Observation, terms: Terms) -> Found | Refusal:
    """What is known of a variant once `seen` is added to `found`."""
    match seen:
        case FirstDraw():
            return _first_draw(found, seen, terms)
        case SecondDraw():
            return _second_draw(found, seen, terms)
        case OnExample():
            return _on_example(found, seen, terms)
        case SeveralSteps():
            return _several_steps(found, seen, terms)
        case IdleCompiler():
            return _with_facts(found, compiles_nothing=True)
        case FurtherInputs():
            return _further_inputs(found, seen, terms)
        case LaterCall(match):
            # The reference must repeat itself. If it does not, the runner holds a late answer against no one.
            if match.grade == Grade.WRONG or (match.grade and terms.is_reference):
                return _wrong(match, terms, _LATER)
            return found if terms.has_state else _graded(found, match, terms)
        case NewValues():
            return _new_values(found, seen, terms)
        case LateWrite():
            return Refusal("Its result changed after the call had returned. Wait for its thread in the code.")
        case Overwritten():
            return Refusal(_OVERWRITES) if terms.drop_in_inputs else _with_facts(found, reuses_buffer=True)


def rough_error(found: Found, terms: Terms) -> float:
    """0 at the reference's precision. Otherwise the variant's error, or more, since that can be small by luck."""
    error = found.error or 0
    is_admitted = terms.tolerance is not None and error > terms.precision.tolerance
    return max(error, 0.002) if is_admitted or found.facts.least_tolerance else 0


def _with_facts(found: Found, **facts: Any) -> Found:
    return replace(found, facts=replace(found.facts, **facts))


def _wrong(match: Match, terms: Terms, opening: str = "", advice: str = "") -> Refusal:
    against = terms.reference + ", also run in float64" * match.has_float64
    against += f", on {terms.drop_in_inputs}" if terms.drop_in_inputs else ""
    sentences = [opening, match.problem, f"It was checked against {against}.", advice]
    return Refusal(" ".join(filter(None, sentences)), match.error)


def _graded(found: Found, match: Match, terms: Terms) -> Found:
    """A variant is approximate by its worst answer."""
    if match.grade == Grade.OK:
        return found
    # Rounded up to two digits, with a little room for code that rounds differently from call to call.
    step = 10.0 ** math.floor(math.log10(match.figure * 1.01) - 1)
    least = float(f"{math.ceil(match.figure * 1.01 / step) * step:.2g}")
    if least <= (found.facts.least_tolerance or 0):
        return found
    advice = f"If that is good enough, give this variant tolerance = {units.error(least)}."
    if terms.drop_in_inputs:
        advice = "Compute in the model's precision, with its formulas, and over all of the data."
    return replace(_with_facts(found, least_tolerance=least), approximate=f"{match.problem} {advice}")


def _first_draw(found: Found, seen: FirstDraw, terms: Terms) -> Found | Refusal:
    match = seen.match
    if match.grade == Grade.WRONG:
        # No weights would explain another form, NaN, or all zeros.
        if terms.drop_in_inputs and (match.is_of_its_form or match.error in (None, 1)):
            return _wrong(match, terms)
        if seen.unmatched_weights:
            told = "Its weights could not be matched to the model's, so it was not judged."
            advice = "Give its layers the model's names, or build the model's layers in their order and convert those."
            return Refusal(f"{told} {seen.unmatched_weights} {advice} As it is: {match.problem}", is_wrong=False)
        return _wrong(match, terms, advice=seen.advice)
    notes = [f"Checked: {each}." for each in seen.properties]
    if match.order_kept is not None and not terms.own_code:
        notes.append("Checked: the values, in any order.")
    notes += [f"It holds {name} in another form, so that gradient was not compared." for name in match.unmatched[:1]]
    against = "float64" if match.has_float64 or not terms.own_code else "reference"
    found = _with_facts(
        replace(found, error=match.error, notes=found.notes + notes),
        check="passed" if terms.compares_values and not seen.properties else "properties",
        order_kept=match.order_kept,
        error_against=None if match.error is None else against,
        unchecked={**match.unchecked, **found.facts.unchecked},
        cosine=seen.cosine,
        top_agrees=seen.top_agrees,
    )
    return _graded(found, match, terms)


def _second_draw(found: Found, seen: SecondDraw, terms: Terms) -> Found | Refusal:
    """An answer that does not follow the inputs is wrong, however small the error.

    Two draws have nearly the same sums and norms, so such an answer may well be within a tolerance.
    """
    match, first_error, error = seen.match, found.error or 0, seen.match.error or 0
    own_error = max(first_error, rough_error(found, terms), terms.precision.tolerance)
    if seen.repeats and (match.grade == Grade.WRONG or (seen.is_off and error > _GROWTH_OF_AN_OLD_ANSWER * own_error)):
        return Refusal(_OLD_ANSWER)
    if seen.depends_on_earlier_values:
        return Refusal(f"Its answer depends on the inputs of an earlier call. {_KEEPS_A_PART}", match.error)
    if match.grade == Grade.WRONG:
        if rough_error(found, terms):  # Its error lies at the limit of an approximation, and not in one draw.
            return _wrong(match, terms, "It is off on every draw of the inputs.")
        return _wrong(match, terms, "It was right on the first draw of the inputs, and not on a second.")
    has_grown = error > _GROWTH_OF_A_KEPT_PART * max(first_error, terms.precision.rounding)
    if seen.is_off and has_grown and seen.is_wrong_when_scaled:
        told = "It is exact on the inputs of its first call, a little off on a second draw, and far off on larger ones."
        return Refusal(f"{told} {_KEEPS_A_PART}", match.error)
    if not terms.own_code:
        return found
    unchecked = {**match.unchecked, **found.facts.unchecked}
    found = _with_facts(found, follows_inputs=seen.follows, setup_s=seen.setup_s, unchecked=unchecked)
    return _graded(found, match, terms)


def _on_example(found: Found, seen: OnExample, terms: Terms) -> Found | Refusal:
    match = seen.match
    if not match:
        return Refusal(f"The model itself fails on {seen.inputs}. Give only batches that it takes.", is_wrong=False)
    if match.grade == Grade.WRONG:
        return _wrong(match, replace(terms, drop_in_inputs=seen.inputs), "It fails on one of the examples.")
    worst, unchecked = max(found.facts.worst_error or 0, match.error or 0), {**match.unchecked, **found.facts.unchecked}
    return _graded(_with_facts(found, worst_error=worst, unchecked=unchecked), match, terms)


def _several_steps(found: Found, seen: SeveralSteps, terms: Terms) -> Found | Refusal:
    """The first step's gradients were judged value by value. Later ones need only show that nothing went stale."""
    match, opening = seen.match, "Its first loss and gradients are right, and several steps are not."
    if not match:
        return Refusal("The model itself fails in a later step. Mend its loss or its optimizer.", is_wrong=False)
    if match.grade == Grade.WRONG:
        return _wrong(match, terms, opening)
    for number, drift in enumerate(seen.drifts, 1):
        if not math.isfinite(drift):
            return Refusal(f"{opening} The gradients of step {number} hold NaN or infinity, and the model's do not.")
        if drift > max(PLAINLY_OFF, _GROWTH_OF_AN_OLD_ANSWER * seen.drifts[0]):
            return Refusal(f"{opening} The gradients of step {number} are off by {units.error(drift)} of their norm.")
    return _graded(_with_facts(found, unchecked={**match.unchecked, **found.facts.unchecked}), match, terms)


def _differs(match: Match, trial: str, is_rough: bool, terms: Terms) -> bool:
    further = trials.FURTHER[trial]
    if terms.drop_in_inputs and not (further.factor or further.is_spike or is_rough):
        return match.figure > min(PLAINLY_OFF, _TOLERANCES_ON_THE_SAME_SCALE * terms.precision.tolerance)
    return match.grade == Grade.WRONG and match.figure > (_FAR_OFF if trial == trials.FAR_UP else PLAINLY_OFF)


def _further_inputs(found: Found, seen: FurtherInputs, terms: Terms) -> Found | Refusal:
    """The user may never have such values, so a variant that differs on them is only doubted."""
    trial, match, is_rough = seen.trial, seen.match, bool(rough_error(found, terms))
    differs = match is not None and _differs(match, trial, is_rough, terms)
    if seen.stops_the_model:
        return _with_facts(found, unchecked=found.facts.unchecked | {_TRAINED: "untried"})
    if not terms.drop_in_inputs:  # Code that refuses such values deceives no one.
        if seen.ignores_change and found.facts.least_tolerance:
            return Refusal(f"It is a little off because it ignores the {trial} of an input, which counts.", found.error)
        return _with_facts(found, fails_on=[*found.facts.fails_on, trial]) if differs or seen.ignores_change else found
    opening = f"It {'is close' if is_rough else 'agrees'} on the inputs as drawn, but not {trials.FURTHER[trial].when}."
    if seen.raised:
        return Refusal(f"{opening} {seen.raised}")
    if seen.ignores_change:
        problem = "The model's result changes, and its own does not."
        return _wrong(Match(Grade.WRONG, problem=problem), terms, opening, _READ_ALL)
    if seen.far_off:
        told = f"There it is off by {units.error(seen.far_off)} of the norm, which no lower precision explains."
        return Refusal(f"{opening} {told} Use the model's formula, with all of its terms.", seen.far_off)
    if differs and seen.has_unmatched_weights:
        return _with_facts(found, unchecked=found.facts.unchecked | {_TRAINED: "unmatched"})
    if match and differs:
        return _wrong(match, terms, opening, _READ_ALL if trials.FURTHER[trial].is_spike else seen.advice)
    return found


def _new_values(found: Found, seen: NewValues, terms: Terms) -> Found | Refusal:
    if seen.repeats and found.facts.follows_inputs:
        return Refusal(f"{_LATER} {_OLD_ANSWER}")
    if seen.is_erratic:
        return Refusal(f"{_LATER} Two calls on the same values gave far different results.")
    if seen.leaves_state:
        return Refusal("Its first calls changed its state as expected, and a later one changed none.")
    if seen.compiles_again:
        return Refusal(_COMPILES_AGAIN, is_wrong=False)
    if terms.drop_in_inputs and (seen.skips_code or (seen.reuses and found.facts.follows_inputs)):
        return Refusal(_REMEMBERS)
    return _with_facts(found, reuses_answer=True) if seen.reuses else found
