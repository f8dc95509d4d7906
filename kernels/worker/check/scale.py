"""The scale that each value's error is measured by: its own size, plus the typical size of values like it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_SAMPLE, _CHUNK = 2**13, 2**16
# Chance leaves no such gap above this many values. A mask's fill does.
_GAP, _LEAST_BELOW = 4, 8
# A group this far below the next, and below 1, stands for zero: a masked softmax, or an epsilon under a root.
_NEGLIGIBLE = 1e-6
# A long tail raises the mean, but not beyond this many medians.
_MOST_MEDIANS = 30


class Levels(NamedTuple):
    """Values of far different size are judged apart."""

    cuts: np.ndarray
    """The sizes at which each group but the first begins."""
    typical: np.ndarray

    def group_of(self, sizes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, sizes, "right")


def _sorted_sizes(values: np.ndarray) -> np.ndarray:
    """Of a sample. Zeros are left out, or a mostly empty result would allow no rounding."""

    def counted(some: np.ndarray) -> np.ndarray:
        return some[(some != 0) & np.isfinite(some)]

    sample = counted(values.flat[:: values.size // _SAMPLE | 1])
    if sample.size < _SAMPLE // 64 and values.size >= 2 * _SAMPLE:
        sample = counted(values)
        sample = sample[:: sample.size // _SAMPLE | 1]
    return np.sort(np.abs(sample.astype(np.result_type(sample, np.float64))))


def levels_of(values: np.ndarray, of_zeros: float = 0) -> Levels:
    """`of_zeros` is the typical size where there are no other values."""
    if not (sizes := _sorted_sizes(values)).size:
        return Levels(np.zeros(0), np.array([of_zeros]))
    starts = np.flatnonzero(sizes[1:] / _GAP > sizes[:-1]) + 1
    groups = np.split(sizes, starts[starts >= max(_LEAST_BELOW, sizes.size // 100)])
    cuts = [group[0] / 2 for group in groups[1:]]
    typical = [min((group / group.size).sum(), _MOST_MEDIANS * group[group.size // 2]) for group in groups]
    for number in reversed(range(len(groups) - 1)):
        if typical[number] < _NEGLIGIBLE * min(typical[number + 1], 1):
            typical[number] = min(typical[number + 1], 1)
    lowest = groups[0]
    middle, upper = lowest[lowest.size // 2], lowest[lowest.size * 3 // 4]
    if lowest.size > 2 and middle > 0.9 * upper and typical[0] > 1:  # Mostly a fill, which is no scale for the rest.
        cuts, typical = [middle / 8, *cuts], [1, *typical]
    # Above the sample there may be a few huge values.
    return Levels(np.array([*cuts, 64 * sizes[-1]]), np.array([*typical, typical[-1]]))


def _chunks(*arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    wide = [np.result_type(np.float64, *arrays)] * len(arrays)
    flags: list = ["external_loop", "buffered", "zerosize_ok"]
    return iter(np.nditer(arrays, flags, op_dtypes=wide, casting="unsafe", buffersize=_CHUNK))


def norm(sizes: np.ndarray) -> float:
    """Not through BLAS, whose threads would still be spinning when the timing starts."""
    total = math.sqrt(np.einsum("i,i", sizes, sizes))
    # Squares overflow or vanish at the far ends of float64.
    return total if 1e-150 < total < 1e150 or not sizes.any() else float(np.hypot.reduce(sizes))


def distances(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """0 where both hold the same infinity or NaN, and infinite where only one does."""
    found = np.abs(got - expected)
    if (odd := ~np.isfinite(found)).any():
        found[odd] = np.where((got == expected) | (np.isnan(got) & np.isnan(expected)), 0, math.inf)[odd]
    return found


def finite_sizes(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values)
    return sizes if math.isfinite(sizes.max(initial=0)) else np.where(np.isfinite(sizes), sizes, 0)


def scales_of(values: np.ndarray) -> np.ndarray:
    levels, sizes = levels_of(values), finite_sizes(values)
    return np.asarray(sizes + levels.typical[levels.group_of(sizes)])


class Measure(NamedTuple):
    agrees: bool
    """Every value is within the tolerance of its scale."""
    off: float
    size: float
    """The norms of the difference and of what was expected."""

    @property
    def error(self) -> float | None:
        """A reference of zeros has no size to measure by, so the error is then the difference itself."""
        return min(error, 1e30) if math.isfinite(error := self.off / (self.size or 1)) else None


@np.errstate(all="ignore")
def measure(got: np.ndarray, expected: np.ndarray, tolerance: float, of_zeros: float = 0) -> Measure:
    """For numeric arrays of one shape, in one pass and in little memory."""
    levels, agrees, off, size = levels_of(expected, of_zeros), True, 0.0, 0.0
    least = tolerance * levels.typical.min()
    for have, want in _chunks(got, expected):
        apart, sizes = np.abs(have - want), np.abs(want)
        if not (most := apart.max()) <= least:  # Most right answers are spared this. No infinity or NaN is.
            if not math.isfinite(most):
                apart, sizes = distances(have, want), finite_sizes(want)
            if agrees and not (apart <= tolerance * sizes + least).all():
                agrees = bool((apart <= tolerance * (sizes + levels.typical[levels.group_of(sizes)])).all())
        off, size = math.hypot(off, norm(apart)), math.hypot(size, norm(sizes))
    return Measure(agrees, off, size)
