"""An experiment at one case, in a script."""

from pathlib import Path
from typing import Any

import numpy as np

from ..experiment import Expect, call_with
from ..worker.answers import Called, is_plain_numbers
from ..worker.check import compare, poison, tolerance_for
from ..worker.clocks import Built, looped
from ..worker.placement import map_arrays
from ..worker.reference import Reference, Rules
from ..worker.snippets import compile_part
from ..worker.trees import children
from ..worker.workload import call
from .case import Case, Fields, Opened, to_array


def _as_lists(result: Any) -> Any:
    if (inner := children(result)) is None or is_plain_numbers(result):
        return to_array(result)
    return [_as_lists(item) for _, item in inner]


class ExperimentCase(Case):
    def __init__(self, run: Fields, params: Fields, folder: Path) -> None:
        super().__init__(run, params, folder)
        self._defined: Fields = {"__name__": "__experiment__", "Expect": Expect}
        exec(compile_part(run["source"], "experiment", folder), self._defined)
        self._drawn = call_with(
            self._defined["inputs"], params | {"draw": self._defined["Draw"](self.seed, self.dtype)}
        )
        self._gradients: Reference | None = None
        self._expected = None
        if "reference" in self._defined:
            wide = {"f": np.float64, "i": np.int64} if not run["exact"] else {}
            inputs = map_arrays(lambda array: array.astype(wide.get(array.dtype.kind, array.dtype)), self._drawn)
            expected = call_with(self._defined["reference"], params | inputs)
            self._expected = expected if isinstance(expected, Expect) else np.asarray(expected)

    def _build(self, line: Fields, backend: Opened, in_float64: bool = False) -> Built:
        def place(array: np.ndarray) -> Any:
            return backend.hook("widen", backend.place(array)) if in_float64 else backend.place(array)

        def empty(shape: tuple[int, ...]) -> Any:
            return place(np.full(shape, poison(self.dtype), self.dtype.replace("bfloat16", "float32")))

        on_device = {
            name: map_arrays(place, each) for name, each in self._drawn.items() if name not in self.run["on_host"]
        }
        passes = self.passes(backend)
        passes.track(on_device)
        offered = {"as_input": lambda tensor: tensor, **self.params, **self._drawn, **on_device, **backend.names}
        once = call_with(self._defined[line["function"]], offered | {"empty": empty})
        built = Built(once, looped(once))
        return passes.wrap("", built if in_float64 else self.compiled(backend, built), on_device)

    def prepare(self, line: Fields, backend: Opened) -> Built:
        return self._build(line, backend)

    def _gradient_problem(self, line: Fields, backend: Opened, called: Called, tolerance: float) -> str | None:
        """Against those of the first line, in float64."""
        answer = self.answer(backend, called._replace(result=None))
        if self._gradients is None:
            wide = call(self._build(line, backend, in_float64=backend.names["device"] != "mps"))
            self._gradients = Reference(self.answer(backend, wide._replace(result=None)))
        return self._gradients.judge(answer, Rules(tolerance)).problem

    def verdict(self, line: Fields, backend: Opened, built: Built, is_first_call: bool) -> str:
        called = call(built)
        backend.wait()
        got = self._defined.get("readout", lambda whole: whole)(_as_lists(called.result))
        if self._expected is None:  # The run did not store its reference.
            self._expected = got.copy()
        tolerance = tolerance_for("tf32" if self.run["tf32"] and self.dtype == "float32" else self.dtype)
        pair = (np.sort(got), np.sort(self._expected)) if line["any_order"] else (got, self._expected)  # type: ignore[arg-type]
        problem = compare(pair[0], pair[1], 0 if self.run["exact"] else tolerance).problem
        if called.gradients and not problem:
            problem = self._gradient_problem(line, backend, called, tolerance)
        return f"DIFFERS. {problem}" if problem else "agrees"


case_type = ExperimentCase
