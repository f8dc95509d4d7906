"""The values that a variant is tried on, beyond the inputs as they were drawn."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...draw import cast
from ...experiment import Inputs
from ..values import placement, trees
from ..values.precision import precision_of
from ..workloads.workload import STEPS as STEPS
from ..workloads.workload import WEIGHTS as WEIGHTS

FIRST, SECOND = "first draw", "second draw"
FAR_UP, SCATTERED, LABELS = "scaled far up", "scattered values", "labels"
_EXAMPLE = "example "


def example(number: int) -> str:
    """The trial on one of a model's examples."""
    return f"{_EXAMPLE}{number}"


def example_in(trial: str) -> int | None:
    return int(trial.removeprefix(_EXAMPLE)) if trial.startswith(_EXAMPLE) else None


class Further(NamedTuple):
    """Inputs that the user did not ask for, made from the first draw."""

    when: str
    """Completes "It agrees on the inputs as drawn, but not"."""
    factor: float | None = None
    """A power of two, so that nothing is rounded."""
    is_spike: bool = False
    only_for_drop_ins: bool = False
    """A model's inputs are often small, and its result is often one mean."""


FURTHER = {
    # A dropped relu or abs.
    "negated": Further("when they are negated (those after the first get both signs)"),
    # A dropped clamp, and a dropped epsilon.
    "scaled up": Further("when they are multiplied by 8", factor=8),
    "scaled down": Further("when they are divided by 512", factor=2**-9),
    FAR_UP: Further("when they are multiplied by 128", factor=2**7, only_for_drop_ins=True),
    # A dropped bias or norm.
    WEIGHTS: Further("once the weights and running statistics that start as ones or zeros have other values"),
    # A loss that never reads its targets.
    LABELS: Further("when only their integers, such as labels, are drawn anew"),
    # A reduction that reads only some of the values.
    "first value": Further("when the first value of each is large", is_spike=True),
    "last value": Further("when the last value of each is large", is_spike=True),
    SCATTERED: Further("when a few values of each are large", is_spike=True, only_for_drop_ins=True),
}
# At another scale, rounding alone may decide a gradient.
WITH_GRADIENTS = ("negated", WEIGHTS)
# Of a long list of arrays, so many are enough to change the answer.
_MOST_WRITTEN = 64
_SCATTERED = 12


def _map_floats(change: Callable[[np.ndarray], np.ndarray], values: Inputs, dtype: str) -> Inputs:
    """Masks and labels that are held as floats stay as they are. Each array keeps its layout and its class."""

    def changed(array: np.ndarray) -> np.ndarray:
        sample = array.flat[:: array.size // 64 | 1]
        if array.dtype.kind not in "fc" or (np.array_equal(sample, sample.round()) and (array == array.round()).all()):
            return array
        return _like(array, change(array), dtype)

    with np.errstate(all="ignore"):
        return {name: placement.map_arrays(changed, value) for name, value in values.items()}


def _like(array: np.ndarray, values: np.ndarray, dtype: str) -> np.ndarray:
    if values is array or not placement.is_writable(array):
        return array
    made = placement.empty_like(array)
    made[...] = cast(np.asarray(values), dtype) if dtype == "bfloat16" and array.dtype.kind == "f" else values
    return made


def _is_symmetric(array: np.ndarray) -> bool:
    is_square = array.ndim > 1 and array.shape[-1] == array.shape[-2] > 1
    return is_square and all(
        np.allclose(array[..., :rows, :], array[..., :rows].swapaxes(-1, -2).conj()) for rows in (1, None)
    )


def _is_sorted(array: np.ndarray) -> bool:
    return array.ndim > 0 and array.shape[-1] > 4 and bool((array[..., 1:] >= array[..., :-1]).all())


def _negated(values: Inputs, dtype: str) -> Inputs:
    """Two negated factors have the product that they had, so arrays after the first get both signs instead."""
    seen: list[np.ndarray] = []

    def negate(array: np.ndarray) -> np.ndarray:
        if _is_sorted(array) or _is_symmetric(array):  # Code may rely on the order, or on the eigenvalues' signs.
            return array
        seen.append(array)
        is_of_one_sign = array.dtype.kind == "f" and array.size > 1 and not array.min() < 0 < array.max()
        return np.where(array == 0, 0, array - array.mean()) if seen[1:] and is_of_one_sign else -array

    return _map_floats(negate, values, dtype)


def moved_weight(array: np.ndarray) -> np.ndarray | None:
    """For ones or zeros: positive values that depend on the size alone, so every copy of a weight gets the same."""
    if array.dtype.kind != "f" or not array.size or array.flat[0] not in (0, 1) or (array != array.flat[0]).any():
        return None
    start = int(array.flat[0])
    steps = np.random.default_rng([start, array.size]).integers(8, 64, array.shape)
    return (start / 2 + steps / 64).astype(array.dtype)


def _with_a_spike(trial: str, values: Inputs, dtype: str) -> Inputs:
    """The first, the last or a few values of each array are too large for a sum to hide. What is sorted stays so."""
    # They differ from array to array, or they would cancel in a difference.
    heights = itertools.cycle(min(4096, 0.25 / precision_of(dtype).tolerance) * share for share in (1, 0.5, 0.75))

    def spike(array: np.ndarray) -> np.ndarray:
        if array.size < 2:
            return array
        made, is_first, peak = array.copy(), trial == "first value", np.abs(array).max() * next(heights)
        if trial != SCATTERED:
            made.flat[0 if is_first else -1] = -peak if is_first and _is_sorted(array) else peak
        elif not _is_sorted(array):
            places = np.random.default_rng(0).integers(array.size, size=_SCATTERED)
            if _is_symmetric(array):  # On the diagonal, they keep it symmetric and its eigenvalues positive.
                places = places // array.shape[-1] * array.shape[-1] + places // array.shape[-1] % array.shape[-1]
            made.flat[places] = peak * np.geomspace(1, 0.3, _SCATTERED)
        return made

    return _map_floats(spike, values, dtype)


def probe(name: str, values: Inputs, dtype: str) -> Inputs:
    factor = FURTHER[name].factor
    if factor:
        return _map_floats(lambda array: array * factor, values, dtype)
    if FURTHER[name].is_spike:
        return _with_a_spike(name, values, dtype)
    if name == WEIGHTS:

        def move(array: np.ndarray) -> np.ndarray:
            moved = moved_weight(array) if array.ndim == 1 else None
            return array if moved is None else _like(array, moved, dtype)

        return {name: placement.map_arrays(move, value) for name, value in values.items()}
    return _negated(values, dtype)


def with_other_integers(values: Inputs, other: Inputs) -> Inputs:
    """Those of another draw, which keep whatever rules they have. Without floats that would only be that draw."""
    mine, theirs = placement.arrays_in(values), placement.arrays_in(other)
    if [(each.shape, each.dtype) for each in mine] != [(each.shape, each.dtype) for each in theirs]:
        return values
    pairs = ((one, two) for one, two in zip(mine, theirs, strict=True) if one.dtype.kind in "biu")
    taken = {id(one): two for one, two in pairs if not placement.are_equal(one, two)}
    has_floats = any(each.dtype.kind in "fc" for each in mine)
    return placement.map_arrays(lambda one: taken.get(id(one), one), values) if has_floats else values


def nudged(values: Inputs, dtype: str, share: float, number: int) -> Inputs:
    """Each number that is odd undoes the one before, so a value at an edge falls to both sides.

    A value's nudge comes from its own bits, so equal values stay equal, and symmetric matrices symmetric.
    """

    def nudge(array: np.ndarray) -> np.ndarray:
        bits = np.abs(array).astype(np.float64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (bits ^ bits >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9 + 2 * 0x94D049BB1331 * (number // 2))
        noise = (mixed >> np.uint64(40)) / 2**22 - 2
        return np.where(np.isfinite(array), array * (1 + (-1) ** number * share * noise), array)

    return _map_floats(nudge, values, dtype)


def varied(values: Inputs, dtype: str, number: int = 1) -> Inputs:
    """Other values, for a call whose answer is not compared. Indices move only if nothing else can."""
    if any(array.dtype.kind in "fc" for array in placement.arrays_in(values)):
        kinds, change = "fc", lambda array: np.flip(array) * (1 - number / 32)
    else:
        kinds, change = "biu", lambda array: np.roll(array, number)
    return placement.map_arrays(
        lambda array: _like(array, change(array), dtype) if array.dtype.kind in kinds else array, values
    )


def far_from(values: Inputs, dtype: str) -> Inputs:
    """Values with quite another mean and norm, for a call whose answer is not compared."""
    return _map_floats(lambda array: 3 * array + np.abs(array).max(), values, dtype)


def stand_in(values: Inputs, other: Inputs, dtype: str) -> Inputs:
    """What can be written over `values` in their buffers: another draw's arrays if they fit and differ."""
    mine, theirs = (list(trees.leaves(each)) for each in (values, other))

    def fits(one: object, two: object) -> bool:
        if isinstance(one, np.ndarray):
            return isinstance(two, np.ndarray) and (one.shape, one.dtype) == (two.shape, two.dtype)
        return not isinstance(one, int | np.integer) or (isinstance(two, int | np.integer) and one == two)

    if len(mine) == len(theirs) and all(map(fits, mine, theirs)):
        pairs = [(one, two) for one, two in zip(mine, theirs, strict=True) if isinstance(one, np.ndarray)]
        taken = {
            id(one): two for one, two in pairs[:: len(pairs) // _MOST_WRITTEN + 1] if not placement.are_equal(one, two)
        }
        if taken:
            return {
                name: placement.map_arrays(lambda one: taken.get(id(one), one), each) for name, each in values.items()
            }
    return varied(values, dtype)
