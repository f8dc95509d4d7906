"""A comparison at one case, in a script."""

import contextlib
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import numpy as np

from ..worker.answers import Answer, is_scipy_sparse
from ..worker.check import NARROW, tolerance_for
from ..worker.clocks import Built
from ..worker.exchange import Exchange
from ..worker.placement import in_dtype
from ..worker.reference import Reference, Rules
from ..worker.snippets import CompiledSnippet, compile_part
from ..worker.trees import map_leaves
from ..worker.workload import call
from .case import Case, Fields, Opened, seed_generators, to_array


def _widened_leaf(backend: Opened, value: Any) -> Any:
    if (isinstance(value, np.ndarray) or is_scipy_sparse(value)) and value.dtype.kind in "fc":
        return value.astype(np.result_type(value.dtype, np.float64))
    return backend.hook("widen", value)


class ComparisonCase(Case):
    def __init__(self, run: Fields, params: Fields, folder: Path) -> None:
        super().__init__(run, params, folder)
        self._exchange = Exchange(folder)
        self._placed: list[tuple[Any, np.ndarray]] = []

    def _place(self, backend: Opened, value: Any) -> Any:
        if is_scipy_sparse(value):
            return (
                value.astype(self.dtype) if value.dtype.kind == "f" and self.dtype in ("float32", "float64") else value
            )
        is_tensor = type(value).__name__ == "Tensor" and "sparse" not in str(getattr(value, "layout", ""))
        array = to_array(value) if is_tensor else value
        if not isinstance(array, np.ndarray):
            return backend.hook("adopt", value)
        array = in_dtype(array, self.dtype)
        if array.size > 1 and array.squeeze().copy("K").strides != array.squeeze().strides:
            print(f"  Not repeated here: the strides {array.strides} of an input.")
        tensor: Any = backend.place(array) if array.dtype.kind in "biufc" else array
        if getattr(value, "requires_grad", False) and "autograd" in backend.names:
            tensor.requires_grad_()
        self._placed.append((tensor, array))
        return tensor

    def _inputs(self, backend: Opened, folder: Path) -> Fields:
        """Each variant gets its own, so that none can affect another."""
        names = {"__name__": "__inputs__", "np": np, "rng": np.random.default_rng(self.seed), **self.params}
        seed_generators(self.seed)
        exec(compile_part(self.run["inputs"], "inputs", folder), names)
        self._placed = []
        return {
            name: value if name in self.run["on_host"] else map_leaves(lambda leaf: self._place(backend, leaf), value)
            for name, value in names.items()
            if name not in ("__name__", "__builtins__")
        }

    def _build(self, line: Fields, backend: Opened, in_float64: bool = False) -> Built:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        passes = self.passes(backend, self.run["grad"], self.run["check"] == "any-order")
        inputs = self._inputs(backend, folder)
        passes.track({name: () if name in self.run["on_host"] else value for name, value in inputs.items()})
        modules = {name: each for name, each in backend.names.items() if isinstance(each, types.ModuleType)}
        offered = {"device": backend.names["device"], **modules, **inputs}
        snippet = CompiledSnippet(line["setup"], line["code"], folder)
        seed_generators(self.seed + 1)
        snippet.set_up(offered)
        made = {name: value for name, value in snippet.names().items() if value is not offered.get(name)}
        if in_float64:
            seen = {name: value for name, value in snippet.names().items() if name not in self.run["on_host"]}
            snippet.rebind(map_leaves(lambda leaf: _widened_leaf(backend, leaf), seen))
        built = Built(*snippet.functions(), names=made)
        seed_generators(self.seed + 2)
        return passes.wrap("", built if in_float64 else self.compiled(backend, built), inputs)

    def prepare(self, line: Fields, backend: Opened) -> Built:
        imported = len(sys.modules)
        built = self._build(line, backend)
        # An import may have drawn numbers, or brought a generator to seed.
        return built if len(sys.modules) == imported else self._build(line, backend)

    def _rules(self, *dtypes: str) -> Rules:
        mode = self.run["check"] if isinstance(self.run["check"], str) else "values"
        if self.run["tolerance"] is not None:
            return Rules(self.run["tolerance"], mode, integers_too=True)
        return Rules(tolerance_for(self.dtype, *dtypes), mode)

    def _become_reference(self, line: Fields, backend: Opened, built: Built, answer: Answer, changes: bool) -> None:
        reference, rules = Reference(answer), self._rules(*answer.dtypes)
        repeats = changes or not reference.judge(self.answer(backend, call(built)), rules).problem
        if repeats and rules.mode != "shape" and NARROW & {self.dtype, *answer.dtypes}:
            with contextlib.suppress(Exception):  # Not all code runs in float64.
                wide = self.answer(backend, call(self._build(line, backend, in_float64=True)))
                # Widening parts tensors that shared memory, so a write through one may not have reached the other.
                lost_a_write = (changes or line["preallocated"]) and Reference(wide).judge(answer, rules).problem
                if reference.accepts_as_exact(wide) and not lost_a_write:
                    reference.exact = wide
        self._exchange.put("reference", reference)

    def verdict(self, line: Fields, backend: Opened, built: Built, is_first_call: bool) -> str:
        called = call(built)
        changed = []
        if is_first_call:
            changed = [
                each for each, was in self._placed if not np.array_equal(to_array(each), was, was.dtype.kind in "fc")
            ]
            line["changes_inputs"] = bool(changed)
        if called.result is None and len(changed) == 1:
            called = called._replace(result=changed[0])
        if not self.run["check"] or (called.result is None and line["is_reference"]):
            return "unchecked"
        answer = self.answer(backend, called)
        if line["is_reference"] and is_first_call:
            self._become_reference(line, backend, built, answer, bool(changed))
            return "agrees: it is the reference"
        if not (reference := self._exchange.get("reference")):
            return "unchecked"
        judged = reference.judge(answer, self._rules(*answer.dtypes, *reference.native.dtypes))
        return f"DIFFERS. {judged.problem}" if judged.problem else "agrees"


case_type = ComparisonCase
