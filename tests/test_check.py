import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kernels.draw import Draw, cast
from kernels.experiment import Expect
from kernels.framework import array_extent
from kernels.worker.check import compare, tolerance_for, values_differ

EXPECTED = np.random.default_rng(0).standard_normal(200_000)
FLOAT32 = tolerance_for("float32")


def difference(got, expected, tolerance):
    return compare(*got, *expected, tolerance).problem


def spoiled(index, value):
    got = EXPECTED.astype(np.float32)
    got[index] = value
    return got


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_rounding_passes_and_an_error_of_a_thousandth_fails_at_any_scale(scale):
    assert difference([(EXPECTED * scale).astype(np.float32)], [EXPECTED * scale], FLOAT32) is None
    assert "differ" in difference([EXPECTED * scale * 1.001], [EXPECTED * scale], FLOAT32)


@pytest.mark.parametrize(
    ("got", "told"),
    [
        (np.zeros_like(EXPECTED), "all zeros"),
        (spoiled(-1, np.nan), "1 of 200,000"),
        (spoiled(0, np.inf), "1 of 200,000"),
        (spoiled(slice(100_000, None), np.nan), "100,000 of"),
        (EXPECTED[::-1], "differ"),
        (EXPECTED[:-1], "shape"),
        (EXPECTED[None], "shape"),
    ],
)
def test_a_bad_result_fails_and_says_how(got, told):
    assert told in difference([got], [EXPECTED], FLOAT32)


def test_an_infinity_in_the_reference_does_not_excuse_other_values():
    expected = np.array([np.inf, np.nan, 1.0])
    assert difference([expected.copy()], [expected], FLOAT32) is None
    assert difference([np.array([np.inf, np.nan, 2.0])], [expected], FLOAT32)
    assert difference([np.array([5.0, np.nan, 1.0])], [expected], FLOAT32)


VALUES = st.sampled_from([0, 1e-3, -1, 1, 300, np.inf, -np.inf, np.nan])
SLIPS = st.sampled_from([0, 0, 0, 1e-7, 3e-5, -2e-4, 0.02, np.inf, np.nan])


@given(st.lists(st.tuples(VALUES, SLIPS), min_size=1, max_size=5), st.sampled_from([0, FLOAT32, 0.03]))
def test_the_check_is_numpys_closeness_with_a_floor_from_the_mean_magnitude(pairs, tolerance):
    expected, got = np.array([(value, value + slip) for value, slip in pairs], float).T
    sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
    floor = tolerance * sizes.sum() / max(sizes.size, 1)
    assert (not values_differ(got, expected, tolerance)) == np.allclose(got, expected, tolerance, floor, equal_nan=True)


def test_integers_must_match_exactly_even_beyond_float_precision():
    assert difference([np.array([2**60 + 1])], [np.array([2**60])], FLOAT32)


def test_a_property_stands_in_for_values():
    positive = Expect((2,), "positive values", lambda values: bool((values > 0).all()))
    assert difference([np.ones(2)], [positive], 0) is None
    assert "positive values" in difference([np.zeros(2)], [positive], 0)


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
    assert not values_differ(expected + 1e-3 * (expected != 0), expected, 3e-3)
    assert values_differ(expected + 0.01, expected, 3e-3)


@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:3], np.s_[1, 2, ...], np.s_[:, 1], np.s_[::-1, ::2], np.s_[:0]])
def test_an_extent_covers_the_bytes_that_a_view_reaches(index):
    view = np.zeros((4, 6), np.float32)[index]
    extent = array_extent(view)
    assert (extent.start, extent.end) == np.lib.array_utils.byte_bounds(view)
