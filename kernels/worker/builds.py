"""The variants as they are timed on one set of inputs, with the buffers of those."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..common.findings import ResultFacts
from ..common.messages import Clock
from ..experiment import Inputs
from .check import waiting
from .timing.clocks import Built, time_calls
from .timing.faults import FaultCount
from .timing.heap import SIZES, heap
from .values import placement, trees
from .workloads.workload import Workload

# Under this size the last block's inputs are held, which forces new addresses.
_HOLD_OLD_BYTES = 2**25


@dataclass
class Ready:
    built: Built
    inputs: Inputs
    restore: Callable[[], None] | None = None


class Builds:
    def __init__(self, workload: Workload, values: Inputs, label: str = "") -> None:
        """`label` names the values, unless they are the workload's originals."""
        self._workload, self._adapter, self._values, self._label = workload, workload.adapter, values, label
        self.input_sizes = [array.nbytes for array in placement.arrays_in(values)]
        self.result_sizes: set[int] = set()
        self.ready: dict[str, Ready] = {}
        self._own_buffers: dict[str, list[tuple[int, Any]]] = {}
        """What each setup last allocated, with its size. It is held, or the next setup would get the same holes."""
        self._shared: Inputs = {}
        self._old_inputs: Inputs = {}

    def release(self) -> None:
        self._old_inputs = self._shared if sum(self.input_sizes) < _HOLD_OLD_BYTES else {}
        self._shared, self.ready = {}, {}

    def place(self) -> None:
        self._expect(self.input_sizes)
        self._shared = self._placed()

    def discard(self, variant: str) -> None:
        self.ready.pop(variant, None)
        self._own_buffers.pop(variant, None)

    def _placed(self) -> Inputs:
        return self._workload.placed(self._values)

    def _expect(self, sizes: list[int]) -> None:
        if self._adapter.device == "cpu":
            heap.expect(sizes)

    def build(self, variant: str, facts: ResultFacts) -> None:
        """`facts` are what its first call showed: that it changes its inputs, or returns early."""
        private = facts.changes_inputs or facts.setup_changes_inputs
        self._expect([size for size, _ in self._own_buffers.get(variant, [])] + self.input_sizes)
        inputs = self._workload.own(self._placed() if private else self._shared, self._values)
        built = self._workload.prepare(variant, inputs, self._label)
        buffers = zip(placement.extents(self._adapter, built.outputs), built.outputs, strict=True)
        self._own_buffers[variant] = [(at.end - at.start, each) for at, each in buffers if at.end - at.start in SIZES]
        self.result_sizes.add(facts.output_bytes)
        self._expect([*self.result_sizes, *set(self.input_sizes)])
        ready = Ready(waiting.waited_for(self._adapter, built) if facts.returns_early else built, inputs)
        if facts.changes_inputs:
            ready.restore = self._restorer(variant, inputs, facts)
        self.ready[variant] = ready

    def _restorer(self, variant: str, inputs: Inputs, facts: ResultFacts) -> Callable[[], None]:
        """Puts the inputs back as the setup left them."""
        adapter, dtype = self._adapter, self._workload.job.dtype
        if facts.setup_changes_inputs:
            pairs = placement.pairs_of_arrays(inputs, placement.snapshot(adapter, inputs))
            copies = [
                placement.copier(
                    adapter,
                    array if isinstance(target, type(array)) else placement.place(adapter, array, dtype),
                    target,
                )
                for target, array in pairs
            ]
        else:
            sources = (getattr(leaf, "tensor", leaf) for leaf in trees.leaves(self._shared))
            targets = zip(sources, trees.leaves(inputs), trees.leaves(self._values), strict=True)
            copies = [
                placement.copier(adapter, source, target)
                for source, target, drawn in targets
                if placement.is_array(drawn)
            ]

        untouched = placement.outline(adapter, inputs)

        def restore() -> None:
            if placement.outline(adapter, inputs) == untouched:
                for copy in copies:
                    copy()
            else:  # A list was changed or a tensor reshaped, which no copy undoes.
                # A snippet reads its inputs from one namespace, so the call being timed sees the new ones.
                self.build(variant, facts)

        return restore

    def time(self, variant: str, calls: int, clock: Clock, faults: FaultCount | None = None) -> float:
        before_each: list[Callable[[], object]] = []
        ready = self.ready[variant]
        if ready.restore:

            def restore() -> None:
                if again := self.ready[variant].restore:
                    again()

            # A user's call may depend on the values, as a sort does. On a GPU, though, a wait after
            # every short call would cost more than the call.
            if self._workload.own_code and (self._adapter.device == "cpu" or calls == 1):
                before_each.append(restore)
            else:
                restore()
        if ready.built.before:
            before_each.append(ready.built.before)
        if self._workload.job.cache == "cold":
            before_each.append(self._adapter.flush_cache)
        return time_calls(self._adapter, ready.built, calls, clock, before_each, faults)
