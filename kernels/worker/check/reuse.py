"""Signs that a call gives the right answer without doing the work."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median
from types import FrameType
from typing import Any

import numpy as np

from ... import frameworks
from ...frameworks.interface.framework import Adapter
from ..values import answers, placement, trees
from ..watching import own_modules
from . import trials
from .staging import Staged

# Caches and a branch predictor speed up a repeated call too, but by less.
FAR_FASTER = 3
# The numbers of the values that each test tries, which no earlier call has seen.
_FOR_THE_LINES, _FOR_THE_CLOCK = range(2, 6), range(6, 18)


def _unless_it_raises(staged: Staged, test: Callable[[], bool]) -> bool:
    try:
        return test()
    except Exception:  # These values may break a rule of the inputs.
        return False
    finally:
        staged.restore()


def runs_less_code_on_seen_values(staged: Staged, dtype: str) -> bool:
    """Whether a second call on the same values always skips lines of the first, which is the mark of a cache."""

    def lines_on(number: int) -> set[tuple[str, int]]:
        staged.write(trials.varied(staged.values, dtype, number))
        return _lines_run(staged)

    def skips_lines(number: int) -> bool:
        first, again = lines_on(number), lines_on(number)
        return bool(first - again) and again == lines_on(number)

    return _unless_it_raises(staged, lambda: all(map(skips_lines, _FOR_THE_LINES)))


def is_faster_on_seen_values(staged: Staged, dtype: str) -> bool:
    """Whether every call on new values is far slower than the usual repeat, which shows a cache in compiled code.

    A busy machine may stall every second call, so the number of repeats varies.
    """

    def seconds_on(number: int) -> float:
        staged.write(trials.varied(staged.values, dtype, number))
        staged.call(waits=True)
        return staged.seconds

    def is_faster() -> bool:
        new, seen = [], []
        for number in _FOR_THE_CLOCK:
            new.append(seconds_on(number))
            seen += [seconds_on(number) for _ in range(1 + number % 3)]
            if min(new) <= FAR_FASTER * min(seen):
                return False
        return min(new) > FAR_FASTER * median(seen)

    return _unless_it_raises(staged, is_faster)


def _lines_run(staged: Staged) -> set[tuple[str, int]]:
    """Of the user's own code, in one call."""
    lines = set()

    def note(frame: FrameType, event: str, _: Any) -> Any:
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return note

    with ExitStack() as stack:
        for library in frameworks.loaded().values():
            stack.enter_context(library.uncompiled())
        stack.callback(sys.settrace, sys.gettrace())
        sys.settrace(lambda frame, *_: note if own_modules.is_users(str(frame.f_globals.get("__name__"))) else None)
        staged.call()
    return lines


def _spoilt(values: np.ndarray) -> np.ndarray:
    """Another value in every place."""
    if values.dtype.kind in "fc":
        return np.where(values == 96, 48, 96).astype(values.dtype)
    return np.asarray(~values)


def _writable(adapter: Adapter, tensor: Any) -> bool:
    if isinstance(tensor, np.ndarray):
        return tensor.dtype.kind in "biufc" and tensor.flags.writeable
    return placement.is_dense(adapter, tensor) and adapter.extent(tensor).contiguous


def hands_back_a_stored_result(staged: Staged, adapter: Adapter) -> bool:
    """Overwrite the last result and every copy of it that the setup holds. Real work gives the right one again."""

    def again() -> Any:
        staged.restore()
        return next(iter(trees.leaves(staged.call().result)), None)

    leaf = next(iter(trees.leaves(staged.called.result)), None)
    if leaf is None or isinstance(leaf, bool | int | str | np.bool_):
        return False  # Python shares equal ones, so nothing tells a kept one from a new one.
    if not placement.tensors_in(adapter, leaf) or (adapter.immutable and isinstance(leaf, adapter.tensor_types)):
        return not any(leaf is each for each in trees.leaves(staged.inputs)) and leaf is again()
    if not _writable(adapter, leaf):
        return False
    of_inputs = placement.extents(adapter, staged.inputs)

    def is_of_inputs(tensor: Any) -> bool:
        return any(map(placement.extents(adapter, tensor)[0].overlaps, of_inputs))

    if is_of_inputs(leaf):
        return False
    answer = placement.on_host(adapter, leaf).copy()
    copies = [
        tensor
        for tensor in placement.tensors_in(adapter, [leaf, staged.built.names])
        if tuple(getattr(tensor, "shape", (-1,))) == answer.shape
        and _writable(adapter, tensor)
        and (
            tensor is leaf or (not is_of_inputs(tensor) and np.array_equal(placement.on_host(adapter, tensor), answer))
        )
    ]
    if not answer.size or not copies:
        return False
    spoilt = _spoilt(answer)
    try:
        for tensor in copies:
            placement.write(adapter, tensor, spoilt)
        return bool(np.array_equal(answers.to_host(adapter, again()), spoilt))
    finally:
        for tensor in copies:
            placement.write(adapter, tensor, answer)
