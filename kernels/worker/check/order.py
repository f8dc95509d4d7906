"""Brings results whose order does not matter into one order, without parting the values that belong together."""

import functools
from collections.abc import Callable

import numpy as np

from . import scale

Arrays = dict[str, np.ndarray]
Ordering = Callable[[Arrays], Arrays]
TOGETHER = "the values that belong together in "


def _blended(part: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Values near 1. Whole numbers are scattered, so that neighbouring indices give far different ones."""
    if model.dtype.kind not in "fc":
        return np.sin(part * 12.9898)
    return np.tanh(np.nan_to_num(part.real + part.imag) / (scale.levels_of(model).typical[0] or 1) / 4, dtype=float)


def _sorted(model: Arrays, axis: int, by_rows: bool, parts: Arrays) -> Arrays:
    """Each part sorted alone, and a blend of what belongs together sorted too.

    One sort of them all would put two nearly equal values in either order, and their partners with them.
    """
    found = {name: np.sort(parts[name], axis) if each.ndim > axis else parts[name] for name, each in model.items()}
    blends: dict[object, list[tuple[str, np.ndarray]]] = {}
    for name in (name for name, each in model.items() if each.ndim > axis and each.dtype.kind in "biufc"):
        blend = _blended(parts[name], model[name])
        blends.setdefault(by_rows or blend.shape, []).append(
            (name, blend.reshape(len(blend), -1) if by_rows else blend)
        )
    for members in blends.values():
        names, arrays = zip(*members, strict=True)
        columns = np.concatenate(arrays, 1) if by_rows else np.stack(arrays, -1)
        if columns.shape[-1] > 1:
            weights = np.random.default_rng(0).uniform(1, 2, columns.shape[-1])
            found[TOGETHER + " and ".join(names)] = np.sort((columns * weights).sum(-1), axis)
    return found


def _moves_whole_rows(family: Arrays) -> bool:
    """Along the first axis. Each column moves alone only in a sort, or beside indices that say where it came from."""
    first, *rest = family.values()
    if any(each.shape != first.shape for each in rest):
        return True
    has_indices = bool(rest) and any(each.dtype.kind in "iu" for each in family.values())
    rising = np.sort(first, 0)
    return first.ndim > 1 and not (has_indices or np.array_equal(first, rising) or np.array_equal(first, rising[::-1]))


def _unlikeness(ordering: Ordering, got: Arrays, expected: Arrays) -> float:
    mine, theirs = ordering(got), ordering(expected)
    errors = (
        scale.measure(mine[name], part, 0).error if part.dtype.kind in "biufc" else float((mine[name] != part).any())
        for name, part in theirs.items()
    )
    return sum(1 if error is None else error for error in errors)


def best_ordering(got: Arrays, expected: Arrays) -> Ordering:
    """Parts of one length belong together, and are reordered along the one axis that brings them closest."""
    families: dict[int, Arrays] = {}
    for name, part in expected.items():
        if part.ndim and part.size:
            families.setdefault(len(part), {})[name] = part
    chosen = []
    for family in families.values():
        axes = range(max(part.ndim for part in family.values()))
        ways = [functools.partial(_sorted, family, axis, not axis and _moves_whole_rows(family)) for axis in axes]
        chosen.append(min(ways, key=lambda way: _unlikeness(way, got, expected)) if len(ways) > 1 else ways[0])
    return lambda parts: functools.reduce(lambda found, way: found | way(parts), chosen, parts)
