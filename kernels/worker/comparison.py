"""A user's comparison at one case."""

import json
import random
import types
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..experiment import Inputs
from ..framework import Adapter
from ..model.messages import Job
from . import check, placement
from .clocks import Built
from .snippets import CompiledSnippet, compile_part
from .workload import Facts, Workload, WrongResult


class ComparisonWorkload(Workload):
    """The first variant's result travels to the other workers as a file."""

    depends_on_values = True

    def __init__(self, adapter: Adapter, job: Job) -> None:
        super().__init__(adapter, job)
        self._folder, self._checked = Path(job.scratch), job.subject["check"]
        self._snippets = {each["name"]: each for each in job.subject["variants"] if each["framework"] == self.framework}
        self._compiled: dict[str, CompiledSnippet] = {}
        self._code_folder = self._folder / f"{self.framework}-{adapter.device}"
        # Every worker draws for itself, so even the global generators must agree.
        random.seed(job.seed)
        np.random.seed(job.seed)  # noqa: NPY002
        names = {"np": np, "rng": np.random.default_rng(job.seed), **job.params}
        exec(compile_part(job.subject["inputs"], "inputs", self._code_folder), names)
        defined = {name: value for name, value in names.items() if name != "__builtins__"}
        self.originals = placement.map_arrays(lambda array: placement.in_dtype(array, self.job.dtype), defined)
        names.update(self.originals)  # Lets go of the arrays in their first dtype.

    def build(self, variant: str, inputs: Inputs) -> Built:
        if variant not in self._compiled:
            snippet, folder = self._snippets[variant], self._code_folder / str(list(self._snippets).index(variant))
            self._compiled[variant] = CompiledSnippet(snippet["setup"], snippet["code"], folder)
            self._poison_free_memory()
        modules = {name: module for name, module in self.adapter.names.items() if name != "xp"}
        once, loop = self._compiled[variant].bind({**modules, **inputs})
        assert isinstance(once, types.FunctionType)
        made_in_setup = [value for name, value in once.__globals__.items() if value is not inputs.get(name)]
        return Built(once, loop, placement.tensors_in(self.adapter, made_in_setup))

    def _poison_free_memory(self) -> None:
        """Otherwise `empty` could hand a variant the block that still holds the last one's answer."""
        for shape, dtype in self._about_reference().get("layouts", [])[:8]:
            if dtype in ("float16", "float32", "float64", "int32", "int64") and 0 < np.prod(shape) < 2**23:
                try:
                    blocks = [self.adapter.full(tuple(shape), check.poison(dtype), dtype) for _ in range(4)]
                except NotImplementedError:
                    continue
                del blocks

    def _about_reference(self) -> dict[str, Any]:
        path = self._folder / "reference.json"
        return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}

    def _fingerprint(self) -> int:
        arrays = (leaf for leaf in placement.leaves(self.originals) if isinstance(leaf, np.ndarray))
        return sum(zlib.crc32(array.flat[:64].tobytes()) for array in arrays if array.dtype != object)

    def verify(self, variant: str, result: Any, is_reference: bool) -> Facts:
        if not self._checked:
            return {"check": "off"}
        about = self._about_reference()
        if result is None:
            if about:
                raise WrongResult("The code gave no result. End it with a line that names the output, such as out.")
            return {}
        parts = list(placement.leaves([placement.to_host(self.adapter, result)]))
        dtypes = [self.adapter.dtype_name(t) for t in placement.leaves(result) if hasattr(t, "shape")]
        dtypes.append(self.job.dtype)
        if self.adapter.tf32:
            dtypes.append("tf32")
        facts: Facts = {"output_bytes": sum(part.nbytes for part in parts)}
        if is_reference:
            self._save_reference(parts, dtypes)
            facts["check"] = "reference"
        elif about:
            if about["inputs"] != self._fingerprint():
                raise RuntimeError("The inputs came out differently in two workers. Draw them from rng.")
            tolerance = check.tolerance_for(*dtypes, *about["dtypes"])
            with np.load(self._folder / "reference.npz") as saved:
                if problem := check.difference(parts, list(saved.values()), tolerance):
                    raise WrongResult(problem)
            if tolerance > check.tolerance_for(self.job.dtype):
                self.adapter.notes.append(f"Checked at a lower precision than {self.job.dtype}, which a result has.")
            facts["check"] = "passed"
        return facts

    def _save_reference(self, parts: list[np.ndarray], dtypes: list[str]) -> None:
        if any(part.size and part.dtype.kind == "f" and np.isnan(part).all() for part in parts):
            raise WrongResult("The result is all NaN, so nothing can be checked against it.")
        np.savez(self._folder / "reference.npz", *parts)
        layouts = [(part.shape, part.dtype.name) for part in parts]
        about = {"inputs": self._fingerprint(), "dtypes": dtypes, "layouts": layouts}
        (self._folder / "reference.json").write_text(json.dumps(about), encoding="utf-8")


workload = ComparisonWorkload
