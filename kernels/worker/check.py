"""Compares a result with its reference."""

import math
from collections.abc import Sequence

import numpy as np

from ..experiment import Expect

# Of |expected| plus the mean magnitude of the reference, so that sums that cancel are judged by their terms.
# Each is a few rounding steps for the half types, and leaves room for another order of summation in the others.
TOLERANCES = {"bfloat16": 2e-2, "float16": 3e-3, "tf32": 3e-3, "float32": 5e-5, "complex64": 5e-5, "float64": 1e-11}
NARROW = TOLERANCES.keys() - {"float64"}
_CHUNK = 2**16
_ROUND_TOLERANCES = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 3e-2, 1e-1)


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
    total, count = 0.0, 0
    for chunk in _chunks(expected):
        finite = np.isfinite(chunk)
        total += float(np.abs(chunk).sum(where=finite))
        count += int(finite.sum())
    return total / max(count, 1)


def values_differ(got: np.ndarray, expected: np.ndarray, tolerance: float, scale: float | None = None) -> str | None:
    """`scale` stands in for the reference's mean magnitude."""
    if np.array_equal(got, expected):
        return None
    if not {got.dtype.kind, expected.dtype.kind} & set("fc") or not {got.dtype.kind, expected.dtype.kind} <= set(
        "biufc"
    ):
        differs = got != expected
        wrong, example = int(np.count_nonzero(differs)), (got[differs].flat[0], expected[differs].flat[0])
    else:
        floor = tolerance * (mean_magnitude(expected) if scale is None else scale)
        wrong = 0
        for have, want in _chunks(got, expected):
            with np.errstate(invalid="ignore", over="ignore"):
                close = np.abs(have - want) <= tolerance * np.abs(want) + floor
            if close.all() and np.isfinite(want).all():
                continue
            differs = ~((close & np.isfinite(want)) | (have == want) | (np.isnan(have) & np.isnan(want)))
            if not wrong and differs.any():
                example = have[differs][0], want[differs][0]
            wrong += int(differs.sum())
    if not wrong:
        return None
    if got.size > 1 and got.dtype.kind in "iuf" and not got.any():
        return "The result is all zeros, and the reference is not."
    return f"{wrong:,} of {got.size:,} values differ from the reference, such as {example[0]} for {example[1]}."


def difference(got: Sequence[np.ndarray], expected: Sequence[np.ndarray | Expect], tolerance: float) -> str | None:
    """What is wrong with a result, or None."""
    if len(got) != len(expected):
        return f"The result has {len(got)} parts, and the reference has {len(expected)}."
    for have, want in zip(got, expected, strict=True):
        if have.shape != want.shape:
            return f"The result has shape {have.shape}, and the reference has {want.shape}."
        if isinstance(want, Expect):
            if not want.holds(have):
                return f"The result does not have {want.description}."
        elif problem := values_differ(have, want, tolerance):
            return problem
    return None


def _numeric(*arrays: np.ndarray) -> bool:
    return all(array.dtype.kind in "biufc" for array in arrays)


def relative_error(got: np.ndarray, expected: np.ndarray, scale: float | None = None) -> float | None:
    """‖got - expected‖ / ‖expected‖. Where both hold the same infinity or NaN, that value is left out."""
    if got.shape != expected.shape or not _numeric(got, expected):
        return None
    if np.array_equal(got, expected):
        return 0.0
    off = size = 0.0
    with np.errstate(all="ignore"):
        for have, want in _chunks(got, expected):
            norms = np.linalg.norm(have - want), np.linalg.norm(want)
            if not (np.isfinite(norms).all() and all(norms)):  # Also where squares overflow or vanish.
                kept = ~(((have == want) & np.isinf(want)) | (np.isnan(have) & np.isnan(want)))
                norms = tuple(np.hypot.reduce(np.abs(part[kept]), initial=0) for part in (have - want, want))
            off, size = math.hypot(off, norms[0]), math.hypot(size, norms[1])
    # A reference of zeros has no size to measure by, so the error is then the difference itself.
    error = off / ((size if scale is None else scale * math.sqrt(expected.size)) or 1)
    return min(error, 1e30) if math.isfinite(error) else None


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
