"""Signs that a call gives the right answer without doing the work."""

import sys
from contextlib import ExitStack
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
_TRIES = 4


def does_less_on_seen_values(staged: Staged, dtype: str, by_its_code: bool) -> bool:
    """Whether a second call on the same values always does less than the first, which is the mark of a cache.

    The lines of code that it runs show a cache that saves little. The clock shows one in compiled code.
    """

    def lines_on(values: dict[str, Any]) -> set[tuple[str, int]]:
        staged.write(values)
        return _lines_run(staged)

    def seconds_on(values: dict[str, Any]) -> float:
        staged.write(values)
        staged.call()
        return staged.seconds

    def does_less(number: int) -> bool:
        values = trials.varied(staged.values, dtype, 2 + number + _TRIES * by_its_code)
        if not by_its_code:
            return seconds_on(values) > FAR_FASTER * seconds_on(values)
        first, again = lines_on(values), lines_on(values)
        return bool(first - again) and again == lines_on(values)

    try:
        return all(map(does_less, range(_TRIES)))
    except Exception:  # These values may break a rule of the inputs.
        return False
    finally:
        staged.restore()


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
