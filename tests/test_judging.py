"""What each observation of the check means. No worker runs here."""

import math
from dataclasses import replace

import pytest

from kernels.common.findings import Found, ResultFacts
from kernels.worker.check.comparing import Match
from kernels.worker.check.judging import Refusal, Terms, judge
from kernels.worker.check.observations import (
    FirstDraw,
    FurtherInputs,
    LaterCall,
    LateWrite,
    NewValues,
    SecondDraw,
    SeveralSteps,
)
from kernels.worker.check.values import Grade
from kernels.worker.values.precision import precision_of

VARIANT = Terms("plain", precision_of("float32"))
CANDIDATE = replace(VARIANT, reference="the model", drop_in_inputs="x")
RIGHT = Match(Grade.OK, 1e-7, 0)
CLOSE = Match(Grade.APPROXIMATE, 0.004, 0.01, "It is a little off.")
FAR = Match(Grade.WRONG, 0.5, 0.7, "Its values differ.")
PASSED = Found(ResultFacts(check="passed", follows_inputs=True), error=1e-7)


def verdict(found, seen, terms):
    judged = judge(found, seen, terms)
    if isinstance(judged, Refusal):
        return "wrong" if judged.is_wrong else "not judged"
    is_doubted = judged.facts.fails_on or judged.facts.reuses_answer or judged.facts.unchecked
    return "approximate" if judged.approximate else "doubted" if is_doubted else "ok"


@pytest.mark.parametrize(
    ("seen", "of_a_variant", "of_a_candidate"),
    [
        (FirstDraw(RIGHT), "ok", "ok"),
        (FirstDraw(CLOSE), "approximate", "approximate"),
        (FirstDraw(FAR), "wrong", "wrong"),
        (FirstDraw(RIGHT._replace(unchecked={"result": "random"})), "doubted", "doubted"),
        (SecondDraw(RIGHT, follows=True), "ok", "ok"),
        (SecondDraw(FAR, follows=True), "wrong", "wrong"),
        (SecondDraw(RIGHT, repeats=True), "ok", "ok"),  # Its setup read the inputs.
        (SecondDraw(CLOSE, is_off=True, repeats=True), "wrong", "wrong"),
        (SecondDraw(CLOSE, is_off=True, follows=True), "approximate", "approximate"),
        (SecondDraw(RIGHT, follows=True, depends_on_earlier_values=True), "wrong", "wrong"),
        (SecondDraw(CLOSE, is_off=True, follows=True, is_wrong_when_scaled=True), "wrong", "wrong"),
        (FurtherInputs("negated", RIGHT), "ok", "ok"),
        (FurtherInputs("negated", CLOSE), "ok", "wrong"),
        (FurtherInputs("scaled up", CLOSE), "ok", "ok"),
        (FurtherInputs("scaled up", FAR), "doubted", "wrong"),
        (FurtherInputs("scaled far up", FAR._replace(figure=0.1)), "ok", "ok"),
        (FurtherInputs("negated", raised="It raised."), "ok", "wrong"),
        (FurtherInputs("last value", ignores_change=True), "doubted", "wrong"),
        (FurtherInputs("weights", FAR, has_unmatched_weights=True), "doubted", "doubted"),
        (FurtherInputs("weights", stops_the_model=True), "doubted", "doubted"),
        (SeveralSteps(RIGHT, (1e-7, 2e-7, 1e-7)), "ok", "ok"),
        (SeveralSteps(RIGHT, (1e-7, 0.3, 0.3)), "wrong", "wrong"),
        (SeveralSteps(RIGHT, (1e-7, 1e-7, math.nan)), "wrong", "wrong"),
        (SeveralSteps(RIGHT, (math.inf, math.inf, math.inf)), "wrong", "wrong"),
        (LaterCall(CLOSE), "approximate", "approximate"),
        (LaterCall(FAR), "wrong", "wrong"),
        (NewValues(), "ok", "ok"),
        (NewValues(repeats=True), "wrong", "wrong"),
        (NewValues(is_erratic=True), "wrong", "wrong"),
        (NewValues(leaves_state=True), "wrong", "wrong"),
        (NewValues(compiles_again=True), "not judged", "not judged"),
        (NewValues(reuses=True), "doubted", "wrong"),
        (LateWrite(), "wrong", "wrong"),
    ],
)
def test_what_an_observation_means(seen, of_a_variant, of_a_candidate):
    assert [verdict(PASSED, seen, terms) for terms in (VARIANT, CANDIDATE)] == [of_a_variant, of_a_candidate]
    assert Found(ResultFacts(check="passed", follows_inputs=True), error=1e-7) == PASSED, "It changes nothing."


def test_other_weights_excuse_other_values_but_not_another_form_or_zeros():
    matches = FAR, FAR._replace(is_of_its_form=True), FAR._replace(error=1)
    found = [verdict(Found(), FirstDraw(match, unmatched_weights="Why."), CANDIDATE) for match in matches]
    assert found == ["not judged", "wrong", "wrong"]


def test_an_approximation_keeps_the_tolerance_of_its_worst_answer():
    found = judge(Found(), FirstDraw(CLOSE), VARIANT)
    assert (found.facts.least_tolerance, found.approximate.endswith("tolerance = 0.011.")) == (0.011, True)
    assert judge(found, LaterCall(CLOSE._replace(figure=0.001)), VARIANT) == found
    assert judge(found, LaterCall(CLOSE._replace(figure=0.02)), VARIANT).facts.least_tolerance == 0.021


def test_an_approximation_may_get_worse_on_larger_inputs_but_must_read_every_value():
    rough = judge(Found(), FirstDraw(CLOSE), VARIANT)
    assert verdict(rough, SecondDraw(CLOSE, is_off=True, is_wrong_when_scaled=True), VARIANT) == "approximate"
    assert verdict(rough, FurtherInputs("last value", ignores_change=True), VARIANT) == "wrong"


def test_an_answer_that_never_followed_its_inputs_may_repeat():
    assert verdict(Found(ResultFacts(check="passed")), NewValues(repeats=True), VARIANT) == "ok"


def test_the_reference_must_repeat_itself_closely():
    assert verdict(PASSED, LaterCall(CLOSE), replace(VARIANT, is_reference=True)) == "wrong"
