"""Compares a result with its reference."""

import math
from typing import NamedTuple

import numpy as np

from ..experiment import Expect

# Of |expected| plus the mean magnitude of the reference, so that sums that cancel are judged by their terms.
# Each is a few rounding steps for the half types, and leaves room for another order of summation in the others.
TOLERANCES = {"bfloat16": 2e-2, "float16": 3e-3, "tf32": 3e-3, "float32": 5e-5, "complex64": 5e-5, "float64": 1e-11}
NARROW = TOLERANCES.keys() - {"float64"}
_CHUNK = 2**16
_ROUND_TOLERANCES = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 3e-2, 1e-1)


class Compared(NamedTuple):
    problem: str | None
    error: float | None
    """‖got - expected‖ / ‖expected‖"""


def tolerance_for(*dtypes: str) -> float:
    """The coarsest type involved decides."""
    return max(TOLERANCES.get(dtype, TOLERANCES["float64"]) for dtype in dtypes)


def poison(dtype: str) -> float:
    """What a preallocated output holds before a variant writes to it."""
    return -(2**31) + 12345 if dtype.startswith("int") else float("nan")


def _chunks(*arrays: np.ndarray) -> np.nditer:
    wide = np.result_type(np.float64, *arrays)
    flags: list = ["external_loop", "buffered", "zerosize_ok"]
    return np.nditer(arrays, flags, op_dtypes=[wide] * len(arrays), casting="unsafe", buffersize=_CHUNK)


def mean_magnitude(expected: np.ndarray) -> float:
    """Zeros are left out, or a mostly empty result, such as an embedding's gradient, would allow no rounding."""
    total, count = 0.0, 0
    for chunk in _chunks(expected):
        sizes = np.abs(chunk)
        if not math.isfinite(part := float(sizes.sum())):
            sizes = sizes[np.isfinite(chunk)]
            part = float(sizes.sum())
        total, count = total + part, count + int(np.count_nonzero(sizes != 0))
    return total / max(count, 1)


def _numeric(*arrays: np.ndarray) -> bool:
    return all(array.dtype.kind in "biufc" for array in arrays)


def _norm(sizes: np.ndarray) -> float:
    """Not through BLAS, whose threads would still be spinning when the timing starts."""
    norm = math.sqrt(np.einsum("i,i", sizes, sizes))
    # Squares overflow or vanish at the far ends of float64.
    return norm if 1e-150 < norm < 1e150 or not sizes.any() else float(np.hypot.reduce(sizes))


def _compare_chunk(
    have: np.ndarray, want: np.ndarray, tolerance: float, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions that differ, and the distances and the reference's sizes that count towards the error."""
    distances, sizes = np.abs(have - want), np.abs(want)
    if distances.max() < floor:  # Most right answers end here. No infinity or NaN does.
        return np.zeros(0, np.intp), distances, sizes
    differs = ~(distances <= tolerance * sizes + floor)
    if not np.isfinite(want).all():  # Where both hold the same infinity or NaN, that value is left out.
        same = ~np.isfinite(want) & ((have == want) | (np.isnan(have) & np.isnan(want)))
        differs = (differs | ~np.isfinite(want)) & ~same
        distances, sizes = distances[~same], sizes[~same]
    return np.flatnonzero(differs), distances, sizes


def compare_values(got: np.ndarray, expected: np.ndarray, tolerance: float, scale: float | None = None) -> Compared:
    """For arrays of one shape, in one pass. `scale` stands in for the reference's mean magnitude."""
    is_numeric = _numeric(got, expected)
    if np.array_equal(got, expected):
        return Compared(None, 0.0 if is_numeric else None)
    wrong, error = 0, None
    if is_numeric:
        floor = tolerance * (mean_magnitude(expected) if scale is None else scale)
        off = size = 0.0
        with np.errstate(all="ignore"):
            for have, want in _chunks(got, expected):
                differing, distances, sizes = _compare_chunk(have, want, tolerance, floor)
                if not wrong and differing.size:
                    example = have[differing[0]], want[differing[0]]
                wrong += differing.size
                off, size = math.hypot(off, _norm(distances)), math.hypot(size, _norm(sizes))
        # A reference of zeros has no size to measure by, so the error is then the difference itself.
        error = off / ((size if scale is None else scale * math.sqrt(expected.size)) or 1)
        error = min(error, 1e30) if math.isfinite(error) else None
    if not is_numeric or not {got.dtype.kind, expected.dtype.kind} & set("fc"):  # These must match exactly.
        differs = got != expected
        wrong, example = int(np.count_nonzero(differs)), (got[differs].flat[0], expected[differs].flat[0])
    if not wrong:
        return Compared(None, error)
    if got.size > 1 and got.dtype.kind in "iuf" and not got.any():
        return Compared("The result is all zeros, and the reference is not.", error)
    told = f"{wrong:,} of {got.size:,} values differ from the reference, such as {example[0]} for {example[1]}."
    return Compared(told, error)


def values_differ(got: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    return compare_values(got, expected, tolerance).problem


def compare(got: np.ndarray, expected: np.ndarray | Expect, tolerance: float) -> Compared:
    if got.shape != expected.shape:
        return Compared(f"The result has shape {got.shape}, and the reference has {expected.shape}.", None)
    if isinstance(expected, Expect):
        return Compared(None if expected.holds(got) else f"The result does not have {expected.description}.", None)
    return compare_values(got, expected, tolerance)


def admitting_tolerance(got: np.ndarray, expected: np.ndarray) -> float | None:
    """The least round tolerance that would let it pass, if a sensible one does."""
    if got.shape != expected.shape or not _numeric(got, expected):
        return None
    return next(
        (
            each
            for each in _ROUND_TOLERANCES
            if not values_differ(got, expected.astype(np.result_type(expected, np.float32), copy=False), each)
        ),
        None,
    )


def reordered(got: np.ndarray, expected: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Both sorted along the one axis that makes them agree, or else along the last."""
    if got.shape != expected.shape or not got.ndim:
        return got, expected
    for axis in range(got.ndim):
        pair = np.sort(got, axis), np.sort(expected, axis)
        if not values_differ(*pair, tolerance):
            break
    return pair
