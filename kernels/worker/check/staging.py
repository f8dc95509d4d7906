"""A variant that is built on some values of the inputs, and the calls that the check makes of it."""

import contextlib
from collections.abc import Collection, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ...common.findings import ResultFacts
from ...experiment import Inputs
from ...frameworks.interface.framework import Adapter
from ..timing.clocks import Built, no_garbage_collection
from ..values import answers, placement, trees
from ..values.answers import Answer, Called, key_of
from ..workloads import failures
from ..workloads.workload import Workload
from . import state, trials, waiting
from .comparing import resembles

# Code may take turns among a few buffers. A slow call is tried for two of them, and a quick one for many.
_LEAST_LATER_CALLS, _MOST_LATER_CALLS, _KEPT_SECONDS = 2, 32, 0.05


class Script(NamedTuple):
    """What every variant goes through on one set of values. The reference decides it."""

    calls: int = 1
    has_state: bool = False
    kept: frozenset[str] = frozenset()
    """The weights and the inputs that are its state. Those inputs are not restored between calls."""
    evolves: bool = False
    """An answer depends on the calls before it."""
    own_state: frozenset[str] = frozenset()
    """What the reference's setup made and its calls add to, where it has no other state."""

    @property
    def remembers(self) -> bool:
        return self.evolves or self.has_state


class Staged:
    def __init__(self, workload: Workload, built: Built, inputs: Inputs, values: Inputs, facts: ResultFacts) -> None:
        """`values` are what the `inputs` held before the setup. `facts` are what the variant's first call showed."""
        self._workload, self._adapter, self.facts = workload, workload.adapter, facts
        self.built, self.inputs, self.values = built, inputs, values
        self._start = placement.snapshot(self._adapter, inputs) if facts.setup_changes_inputs else values
        self._holding = self._start
        self._outline = placement.outline(self._adapter, inputs) if facts.changes_inputs else None
        self.called, self.seconds = Called(None, []), 0.0
        """The last call."""

    def can_be_written(self) -> bool:
        """Not once its code has changed a list or reshaped a tensor, which no copy undoes."""
        if self._outline is not None and self._outline != placement.outline(self._adapter, self.inputs):
            return False
        return self._start is self.values or _shapes(self._start) == _shapes(self.values)

    def write(self, values: Inputs, kept: Collection[str] = ()) -> None:
        """New values in the same buffers."""
        self._adapter.wait()
        is_untouched = not self.facts.changes_inputs
        for name, value in values.items():
            tensors, held = trees.leaves(self.inputs.get(name)), trees.leaves(self._holding.get(name))
            owed = (
                {id(leaf) for path, leaf in trees.named_leaves(self.inputs.get(name), name) if path in kept}
                if kept
                else ()
            )
            for tensor, old, new in zip(tensors, held, trees.leaves(value), strict=False):
                is_due = not (is_untouched and new is old) and isinstance(new, np.ndarray) and id(tensor) not in owed
                if is_due and placement.is_writable(new):
                    placement.write(self._adapter, tensor, new)
        self._adapter.wait()
        self._holding = values

    def restore(self, kept: Collection[str] = ()) -> None:
        if self._holding is not self._start or self.facts.changes_inputs:
            self.write(self._start, kept)

    def let_go(self) -> None:
        """Of the last result, where it may be gigabytes."""
        if placement.is_large(self.values):
            self.called = Called(None, [])

    def call(self, number: int = 0, waits: bool = False) -> Called:
        """Through the loop that is timed, with the seed of this number of call.

        Unless it `waits`, `seconds` are on a GPU only those of the launch.
        """
        self.let_go()
        self._workload.on_step()
        self._workload.seed(number)
        with no_garbage_collection(), self.built.watching() as inside:
            if self.built.before:
                self.built.before()
            start = perf_counter()
            result = self.built.loop(1)
            if waits:
                self._adapter.wait()
            self.seconds = perf_counter() - start
        self.called = Called(self.result_of(result), self.built.gradients(), inside)
        return self.called

    def result_of(self, returned: Any) -> Any:
        """Code such as x.sort() gives its result in the one input that it changes."""
        changed = placement.changed_inputs(self._adapter, self.inputs, self._holding) if returned is None else []
        return changed[0] if len(changed) == 1 else returned

    def answer(self, number: int = 0) -> Answer:
        """Read with no wait for the whole device, so that work which was left running is missing from it."""
        self.call(number)
        return self.read()

    def read(self) -> Answer:
        """Of the last call."""
        adapter, answer = self._adapter, self._workload.read(self.called, self.values)
        if self._workload.is_model:
            answer.forms = answers.forms_of(adapter, self.called.result)
            held = self._holding.items()
            answer.changed_inputs = [
                name for name, was in held if placement.changed_inputs(adapter, self.inputs[name], was)
            ]
        return answer

    def answer_on(self, values: Inputs) -> Answer | None:
        """With other values in its buffers, which are then put back. They may not suit its setup, so it may raise."""
        self.write(values)
        try:
            self.call(waits=True)
            return self.read()
        except Exception as error:
            if failures.spoils_worker(error):
                raise
            return None
        finally:
            self.restore()

    def weight_keys(self) -> set[str]:
        """Of its own weights that were drawn or trained. Those among the inputs are the same for every variant."""
        arrays = (placement.on_host(self._adapter, tensor) for _, tensor in state.weights(self.built.names))
        return {key_of(array) for array in arrays if array.size > 1 and (array != array.flat[0]).any()}

    def watch(self) -> state.Watch:
        with_inputs, with_gradients = self.facts.changes_inputs, not self.built.before
        return state.Watch(self._adapter, self.inputs, self.built.names, with_inputs, with_gradients)

    def play(self, script: Script, is_reference: bool = False, first_number: int = 0) -> Answer:
        watch = self.watch() if script.has_state else None
        answer = self.answer(first_number)
        for number in range(1, script.calls):
            self.restore(script.kept)
            answer.results += self.answer(first_number + number).results
        if watch and is_reference:
            watch.add_owed_changes(answer, self.called.result, script.own_state)
        elif watch:
            watch.add_changes(answer, self.called.result)
        return answer


def _shapes(values: Inputs) -> list[tuple[int, ...]]:
    return [array.shape for array in placement.arrays_in(values)]


def _move_weights(workload: Workload, names: Inputs) -> None:
    for _, tensor in state.weights(names):
        if (moved := trials.moved_weight(placement.on_host(workload.adapter, tensor))) is not None:
            placement.write(workload.adapter, tensor, moved)


def stage(
    workload: Workload,
    variant: str,
    trial: str,
    values: Inputs,
    facts: ResultFacts,
    afresh: bool = False,
    label: str = "",
) -> Staged:
    """In buffers of its own. With `afresh`, nothing that it closes over has been called before."""
    inputs = workload.own(workload.placed(values), values)
    moves_weights = trial == trials.WEIGHTS and not workload.is_model  # A model is built with its weights moved.
    if moves_weights:  # Before the setup, which may fold them.
        _move_weights(workload, inputs)
    built = workload.prepare(variant, inputs, trial.removeprefix(trials.FIRST) + label, afresh or moves_weights)
    if moves_weights:
        _move_weights(workload, built.names)
    built = waiting.waited_for(workload.adapter, built) if facts.returns_early else built
    return Staged(workload, built, inputs, values, facts)


def returns_a_buffer_again(staged: Staged, adapter: Adapter) -> bool:
    """Hold the last call's result and call again. No allocator hands out memory that is held, so only its code can."""
    kept, of_inputs = staged.called, placement.extents(adapter, staged.inputs)
    held = [at for at in placement.extents(adapter, kept.result) if at.end > at.start]
    held, end = [at for at in held if not any(map(at.overlaps, of_inputs))], perf_counter() + _KEPT_SECONDS
    for number in range(_MOST_LATER_CALLS if held else 0):
        if not staged.can_be_written() or (number >= _LEAST_LATER_CALLS and perf_counter() > end):
            break
        staged.restore()
        if any(at.overlaps(other) for at in placement.extents(adapter, staged.call().result) for other in held):
            return True
    staged.called = kept
    return False


def overwrites_its_result(workload: Workload, variant: str, facts: ResultFacts) -> bool:
    """Keep a result, call on the same and on other values, and see whether that result is still its own."""
    values, label = workload.originals, "kept"
    staged = stage(workload, variant, trials.FIRST, values, facts, afresh=True, label=label)
    answer = staged.answer()
    if returns_a_buffer_again(staged, workload.adapter):
        return True
    if placement.is_large(values):  # A second set of buffers would take more memory than any other trial.
        return False
    try:
        stage(workload, variant, trials.FIRST, trials.varied(values, workload.job.dtype), facts, label=label).call()
    except Exception as error:  # These values may break a rule of the inputs.
        if failures.spoils_worker(error):
            raise
    return not resembles(staged.read(), answer)


@contextlib.contextmanager
def stage_in_float64(
    workload: Workload, variant: str, trial: str, values: Inputs, facts: ResultFacts
) -> Iterator[Staged]:
    placed = workload.own(workload.placed(values), values)
    with workload.in_float64(variant, placed, trial.removeprefix(trials.FIRST)) as (built, inputs):
        yield Staged(workload, built, inputs, values, facts)
