"""Inside a worker: one case's buffers, and its variants ready to be timed."""

import random
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from ..framework import Adapter
from ..model.messages import Clock, Job
from . import placement
from .clocks import Built, looped, time_calls
from .workload import Facts, open_workload

# Says which turn is running, so that a crash or a hang is put down to the right variant.
TURN_FILE = "turn"
# Under this size the old buffers are held while new ones are drawn, which forces new addresses.
_HOLD_OLD_BYTES = 2**25
# Launches that may be queued without a wait. CUDA's queue holds about a thousand kernels.
_MOST_GPU_CALLS = {"batch": 1000, "each": 1000, "device": 32}


class Bench:
    def __init__(self, adapter: Adapter, job: Job) -> None:
        self._adapter, self._job, self._dtype = adapter, job, job.dtype
        adapter.dtype(self._dtype)  # Refuses a dtype that the backend lacks.
        self.workload = open_workload(adapter, job)
        self._input_bytes = sum(getattr(leaf, "nbytes", 0) for leaf in placement.leaves(self.workload.originals))
        self._shared: dict[str, Any] = {}
        self._built: dict[str, Built] = {}
        self._restorers: dict[str, Callable[[], None]] = {}
        self._first_results: dict[str, Any] = {}
        self._folder, self._spacer = Path(job.scratch), b""

    def _copy_of_inputs(self) -> dict[str, Any]:
        def on_device(array: Any) -> Any:
            return placement.place(self._adapter, array, self._dtype)

        return {
            name: placement.map_arrays(lambda a: a.copy(), value)
            if name in self.workload.on_host
            else placement.map_arrays(on_device, value)
            for name, value in self.workload.originals.items()
        }

    def place(self) -> None:
        """Draw new buffers with the same values. Every variant must then be built again."""
        held = (self._shared, self._built) if self._input_bytes < _HOLD_OLD_BYTES else None
        self._shared, self._built, self._restorers = {}, {}, {}
        self._spacer = bytes(random.SystemRandom().randrange(512, 2**16))
        self._shared = self._copy_of_inputs()
        del held

    def build(self, variant: str, private: bool = False) -> None:
        """`private` gives a variant that changes its inputs copies of its own."""
        inputs = self._copy_of_inputs() if private else self._shared
        if private:
            self._restorers[variant] = self._restorer(variant, inputs)
        self._built[variant] = self._make(variant, inputs)

    def _make(self, variant: str, inputs: dict[str, Any]) -> Built:
        try:
            built = self.workload.build(variant, inputs)
        finally:
            self._adapter.restore_settings()
        if compiled := self._adapter.compiled(built.once):
            return Built(compiled, looped(compiled), built.outputs)
        return built

    def _restorer(self, variant: str, inputs: dict[str, Any]) -> Callable[[], None]:
        adapter = self._adapter
        sources, targets = (placement.tensors_in(adapter, each) for each in (self._shared, inputs))
        pairs = zip(sources, targets, strict=True)
        copies = [adapter.copier(*pair) for pair in pairs if isinstance(pair[0], adapter.tensor_types)]

        def outline() -> list[object]:
            parts = placement.leaves(inputs)
            return [(id(part), getattr(part, "shape", None)) for part in parts] + [placement.extents(adapter, inputs)]

        untouched = outline()

        def restore() -> None:
            if outline() == untouched:
                for copy in copies:
                    copy()
            else:  # A list was changed or a tensor reshaped, which no copy undoes.
                # A snippet reads its inputs from one namespace, so the call being timed sees the new ones.
                self.build(variant, private=True)

        return restore

    def first_call(self, variant: str) -> float:
        with self._adapter.first_call():
            self._adapter.wait()
            start = perf_counter()
            self._first_results[variant] = self._built[variant].once()
            self._adapter.wait()
            return perf_counter() - start

    def check(self, variant: str, is_reference: bool) -> dict[str, Any]:
        adapter, result = self._adapter, self._first_results.pop(variant)
        changed = placement.changed_inputs(adapter, self._shared, self.workload.originals)
        if result is None and len(changed) == 1:
            result = changed[0]  # Such as x.sort().
        facts: Facts = {"changes_inputs": bool(changed), "input_bytes": self._input_bytes}
        facts |= self.workload.verify(variant, result, is_reference)
        if results := placement.extents(adapter, result)[:16]:
            inputs, outputs = (
                placement.extents(adapter, each) for each in (self._shared, self._built[variant].outputs)
            )
            shares_input = any(mine.overlaps(other) for mine in results for other in inputs)
            facts["shares_input"] = shares_input
            facts["preallocated"] = not shares_input and any(results[0].overlaps(other) for other in outputs)
            facts["contiguous"] = all(mine.contiguous for mine in results)
        return facts

    def free_reference(self) -> None:
        self.workload.free_reference()
        self._first_results.clear()

    def rehearse(self, variant: str) -> None:
        self._time(variant, 1, "batch")

    def batches(self, turns: list[tuple[str, int, int]]) -> list[tuple[int, float, float]]:
        """A turn is a variant, its calls, and a lead-in that brings back the caches and threads others displaced."""
        timed = []
        with (self._folder / TURN_FILE).open("r+b", buffering=0) as marker:
            for position, (variant, calls, lead_in) in enumerate(turns):
                marker.seek(0)
                marker.write(b"%d" % position)
                start = perf_counter()
                if lead_in:
                    self._time(variant, lead_in, "batch")
                seconds = self._time(variant, calls, self._job.clock)
                timed.append((calls, max(seconds, 1e-9), perf_counter() - start))
        return timed

    def _time(self, variant: str, calls: int, clock: Clock) -> float:
        before_each: list[Callable[[], object]] = []
        if variant in self._restorers:

            def restore() -> None:
                self._restorers[variant]()

            # A user's call may depend on the values, as a sort does. On a GPU, though, a wait after
            # every short call would cost more than the call.
            if self.workload.depends_on_values and (self._adapter.device == "cpu" or calls == 1):
                before_each.append(restore)
            else:
                restore()
        if self._job.cache == "cold":
            before_each.append(self._adapter.flush_cache)
        return time_calls(self._adapter, self._built[variant], calls, clock, before_each)

    def warm_up(self, variant: str, batch_seconds: float) -> tuple[int, float]:
        """Run until times settle. Returns the calls per batch, and the wall time that one call takes up."""
        most = 10**6 if self._adapter.device == "cpu" else _MOST_GPU_CALLS[self._job.clock]
        clock = "batch" if self._job.clock == "device" else self._job.clock
        calls, previous, began = 1, 0.0, perf_counter()
        while True:
            start = perf_counter()
            self._time(variant, calls, clock)
            per_call = (perf_counter() - start) / calls
            best = min(per_call, previous or per_call)
            calls = max(1, min(most, round(batch_seconds / best)))
            if abs(per_call - previous) < 0.1 * per_call or perf_counter() - began > 0.1:
                return calls, best
            previous = per_call

    def profile(self, variant: str) -> dict[str, Any]:
        return self._adapter.profile(self._built[variant].once)
