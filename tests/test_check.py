"""How one array, or one answer, is graded."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kernels.draw import Draw, cast
from kernels.experiment import Expect
from kernels.frameworks.interface.framework import array_extent
from kernels.worker.check import scale, trials, values
from kernels.worker.check.comparing import Expected, Rules, compare, remedy
from kernels.worker.check.values import Grade, Known, Limits
from kernels.worker.values.answers import Answer
from kernels.worker.values.precision import precision_of

RNG = np.random.default_rng(0)
EXPECTED, NOISE = RNG.standard_normal((2, 200_000))
FLOAT32 = precision_of("float32")


def graded(got, expected, tolerance=None, dtype="float32", **runs):
    return values.grade(np.asarray(got), Known(np.asarray(expected), **runs), Limits(precision_of(dtype), tolerance))


def answer(*parts):
    return Answer([{f"[{number}]": part for number, part in enumerate(parts)}])


def judged(got, expected, **rules):
    return compare(answer(*got), Expected(answer(*expected)), Rules(FLOAT32, **rules))


def spoiled(index, value, base=EXPECTED):
    got = base.astype(np.float32)
    got[index] = value
    return got


@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
def test_rounding_is_ok_a_hundredth_approximate_and_a_tenth_wrong_at_any_scale(size):
    expected = EXPECTED * size
    found = [graded((expected * factor).astype(np.float32), expected).grade for factor in (1, 1.01, 1.1)]
    assert found == [Grade.OK, Grade.APPROXIMATE, Grade.WRONG]


@pytest.mark.parametrize(
    ("got", "told"),
    [
        (np.zeros_like(EXPECTED), "all zeros"),
        (spoiled(-1, np.nan), "1 of 200,000"),
        (spoiled(0, np.inf), "1 of 200,000"),
        (spoiled(slice(100_000, None), np.nan), "100,000 of"),
        (spoiled(7, EXPECTED[7] + 0.02), "1 of 200,000 values differ from those expected, the worst at [7]"),
        (spoiled(7, EXPECTED[7] + 1, cast(EXPECTED, "bfloat16")), "the worst at [7]"),
        (EXPECTED[::-1], "differ"),
        (EXPECTED[:-1], "shape"),
        (EXPECTED[None], "shape"),
    ],
)
def test_a_result_that_is_far_off_anywhere_is_wrong_and_says_how(got, told):
    found = judged([got], [EXPECTED])
    assert (found.grade, told in found.problem) == (Grade.WRONG, True)


@pytest.mark.parametrize("fill", [-30, -100, -1e4, -1e9, -1e30, np.finfo(np.float32).min, -np.inf, 1e9])
@pytest.mark.parametrize("masked", [0.001, 0.5, 0.9999])
@pytest.mark.parametrize("added", [False, True])
def test_no_fill_of_a_mask_hides_the_values_beside_it(fill, masked, added):
    is_masked = np.random.default_rng(1).random(EXPECTED.shape) < masked

    def scores(real):
        return np.where(is_masked, fill + real * added, real).astype(np.float32)

    assert graded(scores(EXPECTED + 1e-6 * NOISE), scores(EXPECTED)).grade == Grade.OK
    assert {graded(scores(EXPECTED * factor), scores(EXPECTED)).grade for factor in (0, 1.5, 8)} == {Grade.WRONG}


@pytest.mark.parametrize("size", [3, 9, 100, 10_000])
@given(seed=st.integers(0, 10_000))
def test_rounding_of_the_terms_is_ok_in_values_that_are_small_by_chance(size, seed):
    expected, noise = np.random.default_rng(seed).standard_normal((2, size))
    assert graded(expected + 3e-7 * noise, expected).grade == Grade.OK


@given(st.floats(1e-4, 0.04), st.integers(0, 100))
def test_the_figure_in_a_reason_is_the_least_tolerance_that_admits_it(share, seed):
    expected, noise = np.random.default_rng(seed).standard_normal((2, 500))
    found = graded(got := expected + share * noise, expected)
    assert found.grade == Grade.APPROXIMATE
    assert graded(got, expected, found.figure * 1.001).grade == Grade.OK
    assert graded(got, expected, found.figure * 0.999).grade == Grade.APPROXIMATE


def test_a_variant_may_be_about_as_far_from_float64_as_the_reference_is():
    native = EXPECTED + 0.004 * NOISE
    found = [graded(EXPECTED + share * NOISE[::-1], native, exact=EXPECTED).grade for share in (0.006, 0.03, 0.2)]
    assert found == [Grade.OK, Grade.APPROXIMATE, Grade.WRONG]


def test_a_jump_under_a_nudge_excuses_that_value_and_no_other():
    nudged = [spoiled(7, 5)]
    assert graded(spoiled(7, 5), EXPECTED, exact=EXPECTED, nudged=nudged).grade == Grade.OK
    assert graded(spoiled(8, 5), EXPECTED, exact=EXPECTED, nudged=nudged).grade == Grade.WRONG


def test_what_cancels_to_zero_is_judged_by_its_rounding():
    runs = {"exact": 1e-17 * NOISE[:8]}
    twin = graded(3e-8 * NOISE[8:16], 1e-8 * EXPECTED[:8], **runs)
    assert (twin.grade, twin.unchecked, twin.error < 1e-6) == (Grade.OK, "", True)
    assert graded(1e-8 * EXPECTED[:8], 1e-8 * EXPECTED[:8], **runs).error < 1e-6
    assert graded(0.1 * NOISE[8:16], 1e-8 * EXPECTED[:8], **runs).grade == Grade.WRONG


def test_where_the_reference_disagrees_with_itself_only_like_values_pass_and_none_as_checked():
    like, unlike = (graded(got, EXPECTED, exact=NOISE) for got in (NOISE[::-1], NOISE * 3))
    assert (like.grade, like.unchecked, unlike.grade) == (Grade.OK, "unstable", Grade.WRONG)


def test_an_infinity_in_the_reference_does_not_excuse_other_values():
    expected = [np.inf, np.nan, 1.0]
    found = [graded(got, expected).grade for got in (expected, [np.inf, np.nan, 2.0], [5.0, np.nan, 1.0])]
    assert found == [Grade.OK, Grade.WRONG, Grade.WRONG]


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_the_error_is_the_ratio_of_norms_at_any_scale(size):
    expected = np.array([3, 4, np.inf, np.nan]) * size
    assert scale.measure(expected + np.array([0, 1, 0, 0]) * size, expected, 0).error == pytest.approx(0.2)
    assert scale.measure(np.array([np.nan, 4, np.inf, np.nan]), expected, 0).error is None


def test_integers_must_match_exactly_and_the_reason_counts_them():
    assert graded([2**60 + 1], [2**60]).grade == Grade.WRONG
    found = graded([[5, 6, 7], [9, 1, 0]], [[5, 6, 7], [8, 1, 3]])
    assert (found.problem, found.error) == (
        "2 of 6 values differ from those expected, the first at [1, 0]: 9 instead of 8.",
        None,
    )


def test_a_nudge_that_reorders_a_sort_excuses_no_wrong_index():
    order = np.arange(1000)
    assert graded(np.roll(order, 1), order, exact=order, nudged=[order[::-1]]).grade == Grade.WRONG


def test_a_property_stands_in_for_values():
    positive = Expect((2,), "positive values", lambda values: bool((values > 0).all()))
    assert judged([np.ones(2)], [positive]).grade == Grade.OK
    assert "positive values" in judged([np.zeros(2)], [positive]).problem


def test_any_order_keeps_together_what_belongs_together():
    scores, indices, boxes = EXPECTED[:50], RNG.permutation(50), NOISE[:200].reshape(50, 4)
    one, other = RNG.permutation(50), RNG.permutation(50)
    mixed = np.stack([boxes[one, 0], *boxes[other, 1:].T], 1)

    def grade(*got, parts=3):
        return judged(got, [boxes, scores, indices][:parts], mode="any-order").grade

    assert grade(boxes[one], scores[one], indices[one]) == grade(boxes[one], parts=1) == Grade.OK
    assert (
        grade(boxes[one], scores[one], indices[other]) == grade(boxes[other], scores[one], indices[one]) == Grade.WRONG
    )
    assert grade(mixed, parts=1) == Grade.WRONG


def test_any_order_survives_values_that_nearly_tie():
    close = 1 + 1e-7 * EXPECTED[:1000]
    got = [(close + 1e-7 * NOISE[:1000])[::-1], np.arange(1000)[::-1]]
    assert judged(got, [close, np.arange(1000)], mode="any-order").grade == Grade.OK


@pytest.mark.parametrize(("got", "is_advised"), [(EXPECTED[::-1], True), (NOISE, False), (-EXPECTED, False)])
def test_another_order_is_advised_only_where_it_would_admit_the_result(got, is_advised):
    assert ("any-order" in remedy(answer(got), Expected(answer(EXPECTED)), Rules(FLOAT32))) == is_advised


def test_other_signs_are_a_doubt_in_a_basis_and_wrong_elsewhere():
    plain, signs = EXPECTED[:64].reshape(8, 8), np.array([1, -1] * 4)
    basis = np.linalg.qr(plain)[0]
    found = judged([basis * signs], [basis])
    assert (found.grade, found.unchecked) == (Grade.OK, {"result[0]": "signs"})
    assert judged([plain * signs], [plain]).grade == Grade.WRONG


@pytest.mark.parametrize("trial", [*trials.FURTHER, "nudged"])
def test_further_inputs_keep_their_layout_and_their_rules(trial):
    square = EXPECTED[:36].reshape(6, 6)
    drawn = {"x": square[:, ::2], "symmetric": square @ square.T, "sorted": np.sort(NOISE[:9]), "mask": np.tri(4)}
    made = trials.nudged(drawn, "float64", 1e-6, 0) if trial == "nudged" else trials.probe(trial, drawn, "float64")
    assert made["x"].strides == drawn["x"].strides
    assert np.array_equal(made["x"], drawn["x"]) == (trial == trials.WEIGHTS)
    assert np.array_equal(made["symmetric"], made["symmetric"].T)
    assert np.linalg.eigvalsh(made["symmetric"]).min() > 0
    assert np.array_equal(made["sorted"], np.sort(made["sorted"]))
    assert made["mask"] is drawn["mask"]


def test_bfloat16_is_rounded_as_torch_rounds_it():
    values = EXPECTED.astype(np.float32)
    assert np.array_equal(cast(values, "bfloat16"), torch.from_numpy(values).bfloat16().float().numpy())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int32"])
@pytest.mark.parametrize("keep", [0, 0.25, 1])
def test_a_threshold_keeps_the_share_asked_for(dtype, keep):
    draw = Draw(0, dtype)
    assert (draw.uniform(100_000) > draw.threshold(keep)).mean() == pytest.approx(keep, abs=0.01 if 0 < keep < 1 else 0)


def test_a_mostly_empty_reference_allows_the_rounding_of_its_other_values():
    expected = np.zeros(10_000)
    expected[:3] = 1, -1, 0.001
    assert graded(expected + 1e-3 * (expected != 0), expected, dtype="float16").grade == Grade.OK
    assert graded(expected + 0.01, expected, dtype="float16").grade == Grade.WRONG


@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:3], np.s_[1, 2, ...], np.s_[:, 1], np.s_[::-1, ::2], np.s_[:0]])
def test_an_extent_covers_the_bytes_that_a_view_reaches(index):
    view = np.zeros((4, 6), np.float32)[index]
    extent = array_extent(view)
    assert (extent.start, extent.end) == np.lib.array_utils.byte_bounds(view)
