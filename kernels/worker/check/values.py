"""Grades one array against what the reference gave for it."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...common import units
from ..values.placement import are_equal
from ..values.precision import DOUBLE, Precision
from . import scale

# An approximation is off by about 5% of the norm at most, and nowhere by half of a value's scale.
_MOST_ERROR, _FAR_OFF = 0.055, 0.5
# After a result in lower precision, a gradient or an optimiser's step is much rougher than the result itself.
_MOST_ROUGH_ERROR = 0.3
# Rounding touches most values and none much more than the rest. A slip in an index touches few.
_STANDS_OUT, _FEW, _MANY_TOLERANCES = 12, 0.1, 50
# A variant may be this many times as far from float64 as the reference, or as the reference on nudged inputs.
_TIMES_THE_REFERENCE, _TIMES_THE_NUDGE = 3, 2
# The reference's own runs may be this far apart before they settle nothing. One ReLU moves a small net's gradients so.
_UNSTABLE, _UNSTABLE_DERIVED = 0.05, 0.12
_MOST_BY_NUDGES = 0.1
# Zeros, or twice the values, are this far off even when order and signs are ignored.
_UNLIKE = 0.75
_HANDFUL = 8


class Grade(IntEnum):
    OK = 0
    APPROXIMATE = 1
    WRONG = 2


class Known(NamedTuple):
    """The reference's runs."""

    native: np.ndarray
    exact: np.ndarray | None = None
    """In float64."""
    nudged: Sequence[np.ndarray] = ()
    """On inputs that were moved by a few rounding steps."""
    reseeded: Sequence[np.ndarray] = ()

    @property
    def truth(self) -> np.ndarray:
        return self.native if self.exact is None else self.exact


class Limits(NamedTuple):
    precision: Precision
    own_tolerance: float | None = None
    """The user's, which holds for integers too."""
    is_exact: bool = False
    """Values are only moved, so nothing is approximate."""
    is_derived: bool = False
    """A gradient or a change of state, in which one flipped ReLU shows in many places."""
    is_rough: bool = False
    """It is derived from a result in lower precision, so only its norm is judged."""
    of_zeros: float = 0
    by_jumps: float = 0
    """How far rounding alone may move the norm of a gradient, by flipping a ReLU or a maximum."""

    @property
    def tolerance(self) -> float:
        return 0 if self.is_exact else self.precision.tolerance if self.own_tolerance is None else self.own_tolerance


class Finding(NamedTuple):
    grade: Grade
    error: float | None = None
    """‖got - expected‖ / ‖expected‖"""
    figure: float = math.inf
    """What was set against the tolerance, where it was beyond that."""
    problem: str = ""
    unchecked: str = ""
    """unstable or random, where the reference's own runs disagree. Only the spread of its values was compared."""


def _place(position: int, shape: tuple[int, ...]) -> str:
    return f" at {[int(each) for each in np.unravel_index(position, shape)]}" if shape else ""


def _rms(sizes: np.ndarray) -> float:
    return scale.norm(sizes) / math.sqrt(sizes.size or 1)


def _wide(values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values, np.float64), copy=False).ravel()


def _has_like_values(got: np.ndarray, runs: Sequence[np.ndarray], tolerance: float) -> bool:
    """Whatever their order and signs, it has values like those of one of the runs, as far as they are alike."""
    if np.isfinite(got).sum() < min(np.isfinite(run).sum() for run in runs):
        return False
    mine, *theirs = (np.sort(scale.finite_sizes(_wide(each))) for each in (got, *runs))

    def apart(one: np.ndarray, other: np.ndarray) -> float:
        return _rms(one - other) / (_rms(other) or 1)

    allowed = 5 * max(apart(each, theirs[0]) for each in theirs) + _MANY_TOLERANCES * tolerance
    return min(apart(mine, each) for each in theirs) <= (allowed if got.size <= 4 else min(allowed, _UNLIKE))


def _unchecked(got: np.ndarray, runs: Sequence[np.ndarray], why: str, limits: Limits, failed: Finding) -> Finding:
    is_alike = _has_like_values(got, runs, limits.precision.tolerance)
    return Finding(Grade.OK, unchecked=why) if is_alike else failed._replace(grade=Grade.WRONG)


def _whole_numbers(got: np.ndarray, known: Known, limits: Limits) -> Finding:
    """They must be equal, except at a near tie that the reference's own runs decide differently."""
    differs = (got != known.truth) & (got != known.native)
    if not (count := int(np.count_nonzero(differs))):
        return Finding(Grade.OK, 0.0 if got.dtype.kind in "biu" else None)
    first = int(np.flatnonzero(differs)[0])
    problem = (
        f"{count:,} of {got.size:,} values differ from those expected, the first{_place(first, got.shape)}: "
        f"{got.flat[first]} instead of {known.truth.flat[first]}."
    )
    failed = Finding(Grade.WRONG, problem=problem)
    if got.dtype.kind not in "biu" or limits.is_exact:
        return failed
    by_rounding = np.count_nonzero(known.native != known.truth)
    by_nudges = np.logical_or.reduce([np.zeros_like(differs), *(run != known.native for run in known.nudged)])
    is_touchy = np.count_nonzero(by_nudges) > max(2, _UNSTABLE * got.size)
    if by_rounding > max(2, _UNSTABLE * got.size) or (is_touchy and known.exact is None):
        return _unchecked(got, [known.truth, known.native, *known.nudged], "unstable", limits, failed)
    unexplained = count if is_touchy else np.count_nonzero(differs & ~by_nudges)
    return Finding(Grade.OK, 0.0) if unexplained <= _TIMES_THE_REFERENCE * by_rounding else failed


class _Group:
    """Values of like size, with how far the variant and the reference's own runs are from the truth there."""

    def __init__(
        self,
        sizes: np.ndarray,
        typical: float,
        off: np.ndarray,
        own: np.ndarray,
        moved: list[np.ndarray],
        limits: Limits,
    ) -> None:
        self._limits, precision = limits, limits.precision
        self._unstable = _UNSTABLE_DERIVED if limits.is_derived else _UNSTABLE
        size, by_nudges = _rms(sizes), max(map(_rms, moved), default=0)
        noise, plain_size = max(_rms(own), by_nudges), size
        if size < 1e-4 * noise or size < min(10 * noise, precision.tolerance, 1e-5):
            # It cancels to zero. Its rounding tells how large the terms were.
            size = plain_size = typical = max(noise / precision.rounding, min(size / DOUBLE.rounding, 1))
        elif sizes.size <= _HANDFUL:  # A sum may be small by chance, and so few values give no typical size.
            typical = max(typical, min(by_nudges / precision.nudge, typical * (1 + 7 / sizes.size**2)))
            size = max(size, typical)
        size, self._scale = size or typical or 1, np.maximum(sizes + typical, 1e-300)
        self.off, self._filled = off / self._scale, int(np.count_nonzero(sizes + off)) or 1
        self.error, self._own_error, self._nudged_error = _rms(off) / size, _rms(own) / size, by_nudges / size
        self.plain_error, self._own, self._moved = _rms(off) / (plain_size or size), own, moved

    def is_unstable(self, has_exact: bool) -> bool:
        return (self._own_error if has_exact else self._nudged_error) > self._unstable

    def is_as_close_as_the_reference(self) -> bool:
        limits, error = self._limits, _TIMES_THE_REFERENCE * self._own_error
        if limits.tolerance < limits.precision.tolerance:
            return False
        # Adam divides by a gradient's size, so a few of its steps round far worse than the rest.
        least = min(_MANY_TOLERANCES * limits.precision.tolerance, 0.0025) if limits.is_derived else 0
        allowed = max(limits.tolerance, least, _TIMES_THE_REFERENCE * (self._own / self._scale).max())
        # Where a nudge reorders the values, as in a sort by keys, it says nothing of rounding.
        if self._moved and self._nudged_error <= self._unstable:
            moved = np.maximum.reduce(self._moved) / self._scale
            usual = moved.max() if limits.is_derived else np.quantile(moved, 0.99, method="lower")
            allowed = max(allowed, _TIMES_THE_REFERENCE * usual) + _TIMES_THE_NUDGE * moved
            error = max(error, min(_TIMES_THE_NUDGE * self._nudged_error, _MOST_BY_NUDGES))
        return self.error <= max(error, limits.tolerance) and bool((self.off <= allowed).all())

    def is_a_little_off_everywhere(self) -> bool:
        limits, worst = self._limits, self.off.max()
        if limits.is_exact or limits.is_rough:
            return limits.is_rough and self.error <= _MOST_ROUGH_ERROR
        usual = limits.precision.tolerance
        stands_out = worst > max(0.05, 10 * usual, _STANDS_OUT * scale.norm(self.off) / math.sqrt(self._filled))
        in_few = worst > _MANY_TOLERANCES * usual and np.count_nonzero(self.off > usual) < _FEW * self._filled
        return self.error <= _MOST_ERROR and worst <= _FAR_OFF and not stands_out and not in_few


def _without_odd(apart: np.ndarray) -> np.ndarray:
    return np.where(apart < math.inf, apart, 0)


def _shown(value: np.number) -> str:
    return f"{value:.6g}"


@np.errstate(all="ignore")
def _floats(got: np.ndarray, known: Known, limits: Limits) -> Finding:
    """For an array that is beyond the tolerance somewhere."""
    have, truth, native = _wide(got), _wide(known.truth), _wide(known.native)
    off, sizes = scale.distances(have, truth), scale.finite_sizes(truth)
    if (odd := off == math.inf).any():
        off[odd] = scale.distances(have[odd], native[odd])  # The reference may overflow where float64 does not.
    if (broken := np.flatnonzero(off == math.inf)).size:
        example = f"{_place(broken[0], got.shape)}: {_shown(have[broken[0]])} instead of {_shown(truth[broken[0]])}"
        told = f"{broken.size:,} of {got.size:,} values are NaN or infinite on one side only, the first{example}."
        return Finding(Grade.WRONG, problem=told)
    own = _without_odd(scale.distances(native, truth))
    moved = [_without_odd(scale.distances(_wide(run), native)) for run in known.nudged]
    levels, found, is_unstable = scale.levels_of(known.truth, limits.of_zeros), [], False
    numbers, beyond, error = levels.group_of(sizes), 0, 0.0
    for number in np.flatnonzero(np.bincount(numbers)):
        at = np.flatnonzero(numbers == number)
        group = _Group(sizes[at], levels.typical[number], off[at], own[at], [each[at] for each in moved], limits)
        figure = group.error if limits.is_rough and limits.own_tolerance is not None else group.off.max()
        error = max(error, group.plain_error)
        if figure <= limits.tolerance:
            continue
        beyond += int(np.count_nonzero(group.off > limits.tolerance))
        if group.is_unstable(known.exact is not None):
            is_unstable = True
        elif group.is_as_close_as_the_reference():
            continue
        grade = Grade.APPROXIMATE if group.is_a_little_off_everywhere() else Grade.WRONG
        found.append((grade, group.error if limits.is_rough else figure, at[group.off.argmax()]))
    if not found:
        return Finding(Grade.OK, error)
    grade, figure, worst = max(found)
    values = f"{_shown(have[worst])} instead of {_shown(truth[worst])}"
    against = f"where the tolerance is {units.error(limits.tolerance)}"
    size = f"That is off by {units.error(figure)} of its scale, {against}." if figure < 1e6 else ""
    if limits.is_rough:
        problem = f"The values are off by {units.error(figure)} of their norm, {against}."
    elif got.size == 1:
        problem = f"The value is {values}. {size}"
    elif not got.any():
        problem = "The values are all zeros, and should not be."
    elif grade == Grade.APPROXIMATE:
        problem = f"The values are off by up to {units.error(figure)} of their scale, {against}."
    else:
        place = _place(worst, got.shape)
        problem = f"{beyond:,} of {got.size:,} values differ from those expected, the worst{place}: {values}. {size}"
    failed = Finding(grade, min(error, 1e30), min(figure, 1e30), problem.strip())
    if is_unstable:
        return _unchecked(got, [known.truth, known.native, *known.nudged], "unstable", limits, failed)
    return failed


def _error(measured: scale.Measure, known: Known, limits: Limits) -> float | None:
    if known.exact is not None and (measured.error or 0) > 1e4:
        noise = scale.measure(known.native, known.exact, 0).off
        if measured.size < 1e-4 * noise:  # It cancels to zero, so its rounding gives its size.
            return measured.off / noise * limits.precision.rounding
    return measured.error


def grade(got: np.ndarray, known: Known, limits: Limits) -> Finding:
    """For arrays of one shape. It passes if it agrees with either run, and its error is against the exact one."""
    kinds = {got.dtype.kind, known.native.dtype.kind}
    if not kinds <= set("biufc") or not (kinds & set("fc") or ("b" not in kinds and limits.own_tolerance)):
        found = _whole_numbers(got, known, limits)
    elif np.array_equal(got, known.truth):
        return Finding(Grade.OK, 0.0)
    else:
        measured = scale.measure(got, known.truth, limits.tolerance, limits.of_zeros)
        is_like_native = known.exact is not None and not measured.agrees and agree(got, known.native, limits.tolerance)
        is_within_jumps = bool(limits.by_jumps) and measured.error is not None and measured.error <= limits.by_jumps
        if measured.agrees or is_like_native or is_within_jumps:
            return Finding(Grade.OK, _error(measured, known, limits))
        found = _floats(got, known, limits)
    if found.grade == Grade.OK or not kinds <= set("biufc"):
        return found
    by_chance = max((scale.measure(run, known.native, 0).error or 0 for run in known.reseeded), default=0)
    if by_chance > (scale.measure(got, known.native, 0).error or 0) / 4:
        return _unchecked(got, [known.native, *known.reseeded], "random", limits, found)
    return found


def agree(one: np.ndarray, other: np.ndarray, tolerance: float) -> bool:
    if one.shape != other.shape:
        return False
    kinds = {one.dtype.kind, other.dtype.kind}
    is_inexact = bool(tolerance and kinds <= set("biufc") and kinds & set("fc"))
    return are_equal(one, other) or (is_inexact and scale.measure(one, other, tolerance).agrees)
