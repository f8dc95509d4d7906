"""The two things that a worker can race, behind one interface: an experiment or a user's comparison."""

import itertools
import json
import random
import types
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .. import experiments
from ..draw import Draw
from ..experiment import Call, Expect, Inputs, Tensor, Variant, call_with
from ..framework import Adapter, Loop
from ..model.records import ResultFacts
from ..model.request import Request
from ..model.units import Params
from ..subjects.comparison_file import Comparison
from . import check, placement
from .snippets import CompiledSnippet, compile_part


class WrongResult(Exception):
    pass


@dataclass
class Built:
    once: Call
    loop: Loop
    outputs: list[Tensor] = field(default_factory=list)
    """What was allocated before the call."""


def looped(call: Call) -> Loop:
    def loop(calls: int) -> None:
        for _ in itertools.repeat(None, calls):
            call()

    return loop


class Workload(Protocol):
    originals: Inputs
    on_host: tuple[str, ...]

    def build(self, variant: str, inputs: Inputs) -> Built: ...

    def verify(self, variant: str, result: Any, is_reference: bool, facts: ResultFacts) -> None:
        """Fill in `facts`, or raise WrongResult."""

    def free_reference(self) -> None: ...


class ExperimentWorkload:
    def __init__(self, adapter: Adapter, framework: str, request: Request, params: Params) -> None:
        self._adapter, self._framework, self._params, self._dtype = adapter, framework, params, request.dtype
        self._experiment = experiments.lookup(request.experiment)
        self._reference: np.ndarray | Expect | None = None
        self.on_host = tuple(self._experiment.on_host)
        self.originals = call_with(self._experiment.inputs, {**params, "draw": Draw(request.seed, request.dtype)})

    def _variant(self, name: str) -> Variant:
        variant = self._experiment.find(name, self._framework)
        assert variant is not None
        return variant

    def build(self, variant: str, inputs: Inputs) -> Built:
        outputs = []

        def empty(shape: tuple[int, ...]) -> Tensor:
            outputs.append(self._adapter.full(tuple(shape), check.poison(self._dtype), self._dtype))
            return outputs[-1]

        harness = {"empty": empty, "device": self._adapter.device, "dtype": self._adapter.dtype(self._dtype)}
        call = call_with(self._variant(variant).build, {**self._params, **inputs, **self._adapter.names, **harness})
        return Built(call, looped(call), outputs)

    def _expected(self) -> np.ndarray | Expect:
        if self._reference is None:
            inputs = self.originals
            if not self._experiment.exact:
                wide: dict[str, type] = {"f": np.float64, "i": np.int64}
                inputs = placement.map_arrays(lambda a: a.astype(wide.get(a.dtype.kind, a.dtype), copy=False), inputs)
            reference = call_with(self._experiment.reference, {**self._params, **inputs})
            self._reference = reference if isinstance(reference, Expect) else np.asarray(reference)
        return self._reference

    def verify(self, variant: str, result: Any, is_reference: bool, facts: ResultFacts) -> None:
        got, expected = placement.to_host(self._adapter, result), self._expected()
        if self._experiment.readout:
            got = self._experiment.readout(got)
        precision = "tf32" if self._adapter.tf32 and self._dtype == "float32" else self._dtype
        tolerance = 0 if self._experiment.exact else check.tolerance_for(precision)
        problem = check.difference([got], [expected], tolerance)
        if isinstance(expected, Expect):
            self._adapter.notes.append(f"Checked: {expected.description}.")
        elif self._variant(variant).any_order:
            facts.order_kept = problem is None
            problem = problem and check.difference([np.sort(got)], [np.sort(expected)], tolerance)
            self._adapter.notes.append("Checked: the values, in any order.")
        if problem:
            raise WrongResult(problem)
        facts.check, facts.output_bytes = "properties" if isinstance(expected, Expect) else "passed", got.nbytes

    def free_reference(self) -> None:
        self._reference = None


class ComparisonWorkload:
    """The first variant's result travels to the other workers as a file."""

    on_host: tuple[str, ...] = ()

    def __init__(
        self, adapter: Adapter, framework: str, request: Request, comparison: Comparison, params: Params, folder: Path
    ) -> None:
        self._adapter, self._params, self._folder, self._checked = adapter, params, folder, comparison.check
        self._dtype = request.dtype_at(params)
        self._snippets = {snippet.name: snippet for snippet in comparison.variants if snippet.framework == framework}
        self._compiled: dict[str, CompiledSnippet] = {}
        self._code_folder = folder / f"{framework}-{adapter.device}"
        # Every worker draws for itself, so even the global generators must agree.
        random.seed(request.seed)
        np.random.seed(request.seed)  # noqa: NPY002
        names = {"np": np, "rng": np.random.default_rng(request.seed), **params}
        exec(compile_part(comparison.inputs, "inputs", self._code_folder), names)
        defined = {name: value for name, value in names.items() if name != "__builtins__"}
        self.originals = placement.map_arrays(lambda array: placement.in_dtype(array, self._dtype), defined)
        names.update(self.originals)  # Lets go of the arrays in their first dtype.

    def build(self, variant: str, inputs: Inputs) -> Built:
        if variant not in self._compiled:
            snippet, folder = self._snippets[variant], self._code_folder / str(list(self._snippets).index(variant))
            self._compiled[variant] = CompiledSnippet(snippet.setup, snippet.code, folder)
            self._poison_free_memory()
        modules = {name: module for name, module in self._adapter.names.items() if name != "xp"}
        once, loop = self._compiled[variant].bind({**modules, **inputs})
        assert isinstance(once, types.FunctionType)
        made_in_setup = [value for name, value in once.__globals__.items() if value is not inputs.get(name)]
        return Built(once, loop, placement.tensors_in(self._adapter, made_in_setup))

    def _poison_free_memory(self) -> None:
        """Otherwise `empty` could hand a variant the block that still holds the last one's answer."""
        for shape, dtype in self._about_reference().get("layouts", [])[:8]:
            if dtype in ("float16", "float32", "float64", "int32", "int64") and 0 < np.prod(shape) < 2**23:
                try:
                    blocks = [self._adapter.full(tuple(shape), check.poison(dtype), dtype) for _ in range(4)]
                except NotImplementedError:
                    continue
                del blocks

    def _about_reference(self) -> dict[str, Any]:
        path = self._folder / "reference.json"
        return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}

    def _fingerprint(self) -> int:
        arrays = (leaf for leaf in placement.leaves(self.originals) if isinstance(leaf, np.ndarray))
        return sum(zlib.crc32(array.flat[:64].tobytes()) for array in arrays if array.dtype != object)

    def verify(self, variant: str, result: Any, is_reference: bool, facts: ResultFacts) -> None:
        if not self._checked:
            facts.check = "off"
            return
        about = self._about_reference()
        if result is None:
            if about:
                raise WrongResult("The code gave no result. End it with a line that names the output, such as out.")
            return
        parts = list(placement.leaves([placement.to_host(self._adapter, result)]))
        dtypes = [self._adapter.dtype_name(t) for t in placement.leaves(result) if hasattr(t, "shape")]
        dtypes = list({*dtypes, self._dtype, *["tf32"] * bool(self._adapter.tf32)})
        facts.output_bytes = sum(part.nbytes for part in parts)
        if is_reference:
            self._save_reference(parts, dtypes, facts)
        elif about:
            if about["inputs"] != self._fingerprint():
                raise RuntimeError("The inputs came out differently in two workers. Draw them from rng.")
            tolerance = check.tolerance_for(*dtypes, *about["dtypes"])
            with np.load(self._folder / "reference.npz") as saved:
                if problem := check.difference(parts, list(saved.values()), tolerance):
                    raise WrongResult(problem)
            if tolerance > check.tolerance_for(self._dtype):
                self._adapter.notes.append(f"Checked at a lower precision than {self._dtype}, which a result has.")
            facts.check = "passed"

    def _save_reference(self, parts: list[np.ndarray], dtypes: list[str], facts: ResultFacts) -> None:
        if any(part.size and part.dtype.kind == "f" and np.isnan(part).all() for part in parts):
            raise WrongResult("The result is all NaN, so nothing can be checked against it.")
        np.savez(self._folder / "reference.npz", *parts)
        layouts = [(part.shape, part.dtype.name) for part in parts]
        about = {"inputs": self._fingerprint(), "dtypes": dtypes, "layouts": layouts}
        (self._folder / "reference.json").write_text(json.dumps(about), encoding="utf-8")
        facts.check = "reference"

    def free_reference(self) -> None:
        """It is on disk."""


def open_workload(adapter: Adapter, framework: str, request: Request, params: Params, folder: Path) -> Workload:
    if request.comparison:
        return ComparisonWorkload(adapter, framework, request, request.comparison, params, folder)
    return ExperimentWorkload(adapter, framework, request, params)
